fn main() -> std::process::ExitCode {
    ipu_demo::register();
    ipu::opt_main()
}
