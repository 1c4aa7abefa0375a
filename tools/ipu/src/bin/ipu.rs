fn main() -> std::process::ExitCode {
    ipu::main()
}
