//! The body of `ipu-opt`.

use crate::ffi::{self, Tool};
use crate::host::Host;
use crate::{Check, Pass, Pipeline, Registry, opt_files};
use std::sync::{PoisonError, atomic::Ordering};
use std::{ffi::OsString, process::ExitCode};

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

/// What `ipu-opt` is made of.
pub struct Opt {
    /// Upstream's dialects are there too.
    pub registry: Registry,
    /// Each of its passes can also be run alone.
    pub pipeline: Pipeline,
    /// Those that are in no pipeline.
    pub passes: Vec<Pass>,
    /// The verifier applies it to each function.
    pub check: Check,
}

/// Runs `mlir-opt` or, given `--lsp`, MLIR's language server. MLIR keeps one command line for
/// a process, so this is for a `main`.
///
/// Exits with 3 when a pass finds that the model does not fit, and with 1 for
/// any other failure.
// Inlined so that only the binaries that call it link upstream's dialects.
#[inline(always)]
pub fn opt_main(
    Opt { registry, pipeline, passes, check }: Opt,
    mut arguments: Vec<OsString>,
) -> ExitCode {
    let mut host = Host { registry, check: Some(check), ..Host::default() };
    if take_flag(&mut arguments, "lsp") {
        return exit_code(ffi::tool_main(Tool::LanguageServer, &host, arguments), &host);
    }
    ffi::register_passes(pipeline, passes);
    // MLIR's own counters are compiled out of a build without assertions.
    let wants_statistics = take_flag(&mut arguments, "mlir-pass-statistics");
    // Node names reach the package, so output without them is not enough to go
    // on from. A later `--mlir-print-debuginfo=false` overrides this.
    arguments.insert(arguments.len().min(1), "--mlir-print-debuginfo".into());
    ipu_files::guard_inputs();
    let (input_folder, output_folder) = opt_files::folders(&arguments);
    (host.input_folder, host.output_folder) = (input_folder, output_folder.into());
    let outcome = opt_files::prepare(&mut arguments).and_then(|outputs| {
        let is_done =
            ffi::tool_main(Tool::Opt { version: VERSION, overview: OVERVIEW }, &host, arguments);
        outputs.commit(is_done).map(|()| is_done)
    });
    if wants_statistics {
        eprint!("{}", statistics(&host));
    }
    outcome
        .inspect_err(|why| eprintln!("error: {why}"))
        .map_or(ExitCode::FAILURE, |it| exit_code(it, &host))
}

fn take_flag(arguments: &mut Vec<OsString>, name: &str) -> bool {
    let is_it = |it: &mut OsString| {
        it.to_str().is_some_and(|it| it.starts_with('-') && it.trim_start_matches('-') == name)
    };
    arguments.extract_if(.., is_it).count() > 0
}

/// In the form of MLIR's own report.
fn statistics(host: &Host) -> String {
    let rule = format!("==={}===\n", "-".repeat(73));
    let mut text = format!("{rule}{:^79}\n{rule}", "... Pass statistics report ...");
    for (pass, counts) in &*host.statistics.lock().unwrap_or_else(PoisonError::into_inner) {
        text += &format!("{pass}\n");
        text.extend(counts.iter().map(|(name, count)| format!("  (S) {count:>9} {name}\n")));
    }
    text
}

fn exit_code(is_done: bool, host: &Host) -> ExitCode {
    if is_done {
        ExitCode::SUCCESS
    } else if host.did_not_fit.load(Ordering::Relaxed) {
        ExitCode::from(3)
    } else {
        ExitCode::FAILURE
    }
}
