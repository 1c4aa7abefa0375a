//! The two commands, as functions: a crate that adds ops builds its own from them.

mod agreement;
mod alloc;
mod arguments;
mod assembly;
mod bench;
mod calibrate;
mod chart;
mod check;
mod compare;
mod compile;
mod completions;
mod departure;
mod dump;
mod export;
mod faulty_pass;
mod files;
mod format;
mod inputs;
mod layers;
mod model;
mod overflow;
mod profile;
mod progress;
mod reduce;
mod report;
mod run;
mod summary;
mod sweep;
mod usage;

use arguments::{Arguments, Command};
use ipu_nn::ErrorKind;
use serde_json::json;
use std::process::ExitCode;

/// Planning makes millions of small, short-lived lists.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BAD_INPUT: u8 = 1;
const DOES_NOT_FIT: u8 = 3;

/// `ipu-opt`: `mlir-opt` with our dialects and passes.
// Inlined so that only the binaries that call it link upstream's dialects.
#[inline(always)]
pub fn opt_main() -> ExitCode {
    if std::env::args_os().any(|argument| argument == "--list-rewrites") {
        let written = files::print(&ipu_driver::pipeline::list_rewrites());
        return written.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    ipu_mlir::register(&ipu_driver::pipeline::PIPELINE);
    ipu_driver::pipeline::CONVERSIONS.iter().for_each(ipu_mlir::register_conversion);
    ipu_mlir::register_check(ipu_driver::pipeline::check);
    ipu_mlir::register_pass(&faulty_pass::PASS);
    ipu_mlir::opt_main()
}

/// `ipu`: whole jobs, from a model to a result.
pub fn main() -> ExitCode {
    // An op's own code also runs outside passes. The panic has printed where it happened.
    std::panic::catch_unwind(run_command).unwrap_or(ExitCode::FAILURE)
}

fn run_command() -> ExitCode {
    ipu_files::guard_inputs();
    let Arguments { command, json } = Arguments::read();
    ipu_mlir::register(&ipu_driver::pipeline::PIPELINE);
    let result = match &command {
        Command::Import(import) => compile::import(import, json),
        Command::Compile(compile) => compile::compile(compile, json),
        Command::Run(run) => run::run(run, json),
        Command::Export(job) => export::export(job, json),
        Command::Sweep(sweep) => sweep::sweep(sweep, json),
        Command::Interpret(interpret) => run::interpret(interpret, json),
        Command::Reduce(job) => reduce::reduce(job, json),
        Command::Profile(profile) => profile::profile(profile, json),
        Command::Report(report) => report::report(report, json),
        Command::Bench(bench) => bench::bench(bench, json),
        Command::Compare(compare) => compare::compare(compare, json),
        Command::Calibrate(calibrate) => calibrate::calibrate(calibrate, json),
        Command::Alloc(alloc) => alloc::alloc(alloc, json),
        Command::Asm(job) => assembly::assemble(job, json),
        Command::Disasm(job) => assembly::disassemble(job, json),
        Command::Completions { shell } => completions::print(*shell),
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        let Some(error) = error
            .downcast_ref::<ipu_nn::Error>()
            .filter(|error| error.kind == ErrorKind::DoesNotFit)
        else {
            return ExitCode::from(BAD_INPUT);
        };
        if json {
            let memory = error
                .report
                .as_deref()
                .and_then(|report| serde_json::from_str::<serde_json::Value>(report).ok());
            // The error is already on stderr, should stdout be closed.
            let _ = files::print(&format!(
                "{:#}\n",
                json!({ "status": "does-not-fit", "memory": memory })
            ));
        }
        ExitCode::from(DOES_NOT_FIT)
    })
}
