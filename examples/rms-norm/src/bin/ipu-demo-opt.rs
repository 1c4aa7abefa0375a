fn main() -> std::process::ExitCode {
    ipu::opt_main(&ipu_demo::compiler())
}
