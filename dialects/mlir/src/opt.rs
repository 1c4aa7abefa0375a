//! The body of `ipu-opt`.

use crate::{ffi, pass};
use std::{env, ffi::OsString, process::ExitCode};

/// Runs `mlir-opt` with our dialects and the [registered](crate::register) passes.
///
/// Exits with 3 when a pass finds that the model does not fit, and with 1 for
/// any other failure.
// Inlined so that only the binaries that call it link upstream's dialects.
#[inline(always)]
pub fn opt_main() -> ExitCode {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    // Node names reach the package, so output without them is not enough to go
    // on from. A later `--mlir-print-debuginfo=false` overrides this.
    arguments.insert(arguments.len().min(1), "--mlir-print-debuginfo".into());
    if ffi::opt_main(arguments) {
        ExitCode::SUCCESS
    } else if pass::any_did_not_fit() {
        ExitCode::from(3)
    } else {
        ExitCode::FAILURE
    }
}
