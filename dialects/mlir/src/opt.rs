//! The body of `ipu-opt`.

use crate::ffi::{self, Tool};
use crate::opt_files;
use crate::pass;
use std::{env, ffi::OsString, process::ExitCode};

const VERSION: &str = concat!("ipu-opt ", env!("CARGO_PKG_VERSION"));

const OVERVIEW: &str = "\
mlir-opt with the IPU dialects and passes

Examples:
  ipu-opt model.mlir --ipu-pipeline=\"tiles=64 precision=f16\" -o placed.mlir
  ipu-opt model.mlir --ipu-rewrite --ipu-precision --mlir-print-ir-after-all
  ipu-opt linalg.mlir --convert-linalg-to-nn=weights=model.weights -o model.mlir
  ipu-opt model.mlir --ipu-pipeline --mlir-pass-pipeline-crash-reproducer=failure.mlir
  ipu-opt failure.mlir --run-reproducer
  ipu-opt --list-rewrites     lists the rewrite rules
  ipu-opt --lsp               is a language server, on stdin and stdout

Exit codes: 0 done, 3 the model does not fit, 1 any other failure.
";

/// Runs `mlir-opt` with our dialects and the [registered](crate::register) passes or,
/// given `--lsp`, MLIR's language server with the same dialects.
///
/// Exits with 3 when a pass finds that the model does not fit, and with 1 for
/// any other failure.
// Inlined so that only the binaries that call it link upstream's dialects.
#[inline(always)]
pub fn opt_main() -> ExitCode {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    if let Some(flag) = arguments.iter().position(|argument| argument == "--lsp") {
        arguments.remove(flag);
        return exit_code(ffi::tool_main(Tool::LanguageServer, arguments));
    }
    // Node names reach the package, so output without them is not enough to go
    // on from. A later `--mlir-print-debuginfo=false` overrides this.
    arguments.insert(arguments.len().min(1), "--mlir-print-debuginfo".into());
    ipu_files::guard_inputs();
    let outcome = opt_files::prepare(&mut arguments).and_then(|outputs| {
        let is_done = ffi::tool_main(Tool::Opt { version: VERSION, overview: OVERVIEW }, arguments);
        outputs.commit(is_done).map(|()| is_done)
    });
    outcome.inspect_err(|why| eprintln!("error: {why}")).map_or(ExitCode::FAILURE, exit_code)
}

fn exit_code(is_done: bool) -> ExitCode {
    if is_done {
        ExitCode::SUCCESS
    } else if pass::any_did_not_fit() {
        ExitCode::from(3)
    } else {
        ExitCode::FAILURE
    }
}
