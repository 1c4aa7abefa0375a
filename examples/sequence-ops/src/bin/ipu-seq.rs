fn main() -> std::process::ExitCode {
    ipu::main(&ipu_seq::compiler())
}
