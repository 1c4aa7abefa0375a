//! `mlir-opt` with our dialects and passes.

fn main() -> std::process::ExitCode {
    ipu::opt_main(&ipu::Compiler::new())
}
