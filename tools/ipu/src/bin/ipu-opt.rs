//! `mlir-opt` with the IPU dialects and passes.

use std::io::{self, Write};
use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args_os().any(|argument| argument == "--list-rewrites") {
        let written = io::stdout().write_all(ipu_pipeline::list_rewrites().as_bytes());
        return written.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    ipu_mlir::register(&ipu_pipeline::PIPELINE);
    ipu_mlir::opt_main()
}
