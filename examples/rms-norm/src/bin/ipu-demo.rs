fn main() -> std::process::ExitCode {
    ipu_demo::register();
    ipu::main()
}
