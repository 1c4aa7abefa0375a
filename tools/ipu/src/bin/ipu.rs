//! The command for whole jobs, from a model to a result.

fn main() -> std::process::ExitCode {
    ipu::main(&ipu::Compiler::new())
}
