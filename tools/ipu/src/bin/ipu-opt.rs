//! `mlir-opt` with the IPU dialects and passes.

fn main() -> std::process::ExitCode {
    ipu_mlir::register(&ipu_pipeline::PIPELINE);
    ipu_mlir::opt_main()
}
