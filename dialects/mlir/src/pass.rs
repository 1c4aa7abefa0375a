//! Rust functions as MLIR passes.

use crate::convert::{self, Operation};
use crate::{Unit, ffi};
use ipu_nn::{Error, ErrorKind, Graph, Location};
use ipu_upstream::Function;
use melior::Context;
use melior::ir::{self, operation::OperationLike};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{cell::Cell, collections::BTreeMap};

type Options = BTreeMap<String, String>;
type OptionHelp = &'static [(&'static str, &'static str)];

/// A named transformation of a whole module.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// As on the command line, such as `ipu-plan`.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// The key and the help of each option.
    pub options: &'static [(&'static str, &'static str)],
    /// Takes the options that were given. The value `unset` counts as not given.
    pub run: fn(Unit, &BTreeMap<String, String>) -> Result<Unit, Error>,
}

/// A name for a sequence of passes.
///
/// It has all of their options, and hands each to the passes that declare it.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    /// As on the command line.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// In the order in which they run.
    pub passes: &'static [Pass],
}

/// A pass between our dialects and upstream's.
#[derive(Clone, Copy, Debug)]
pub struct Conversion {
    /// As on the command line, such as `convert-linalg-to-nn`.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// The key and the help of each option.
    pub options: OptionHelp,
    /// What it does, given the options.
    pub run: Direction,
}

/// Which way a [`Conversion`] goes.
#[derive(Clone, Copy, Debug)]
pub enum Direction {
    /// Into nn. A module with no upstream op is left as it is.
    Import(fn(&Function, &Options) -> Result<Graph, Error>),
    /// Out of our dialects, to the text of a module.
    Export(fn(&Unit, &Options) -> Result<String, Error>),
}

/// Makes a pipeline and each of its passes known by name, to
/// [`opt_main`](crate::opt_main) and to [`Module::run`](crate::Module::run).
///
/// A name that is already registered keeps its first meaning.
pub fn register(pipeline: &'static Pipeline) {
    ffi::register_pipeline(pipeline);
}

/// As [`register`], for a pass that is in no pipeline.
pub fn register_pass(pass: &'static Pass) {
    ffi::register(AnyPass::Own(pass));
}

/// As [`register`], for a conversion.
pub fn register_conversion(conversion: &'static Conversion) {
    ffi::register(AnyPass::Conversion(conversion));
}

thread_local! {
    /// A diagnostic has no room for an error's kind, so the error waits here.
    /// `Module::run` runs its passes on the caller's thread.
    static FAILURE: Cell<Option<Error>> = const { Cell::new(None) };
}

/// For the exit code. With a crash reproducer, `ipu-opt` runs passes on another thread.
static DID_NOT_FIT: AtomicBool = AtomicBool::new(false);

/// Whether any pass in this process has found that its model does not fit.
pub(crate) fn any_did_not_fit() -> bool {
    DID_NOT_FIT.load(Ordering::Relaxed)
}

/// Tells the user of something that does not stop the running pass.
pub fn warn(message: &str) {
    // A closed stderr is no reason to stop either.
    let _ = writeln!(io::stderr(), "warning: {message}");
}

/// Shows the user a pass's report, in whole lines.
pub fn inform(lines: &str) {
    let _ = io::stderr().write_all(lines.as_bytes());
}

/// The error of the last pass that failed on this thread.
pub(crate) fn take_failure() -> Option<Error> {
    FAILURE.take()
}

/// What MLIR runs as a pass.
#[derive(Clone, Copy)]
pub(crate) enum AnyPass {
    Own(&'static Pass),
    Conversion(&'static Conversion),
}

impl AnyPass {
    /// Its name, summary and options.
    pub(crate) fn description(self) -> (&'static str, &'static str, OptionHelp) {
        match self {
            Self::Own(pass) => (pass.name, pass.summary, pass.options),
            Self::Conversion(pass) => (pass.name, pass.summary, pass.options),
        }
    }

    pub(crate) fn writes_upstream(self) -> bool {
        matches!(self, Self::Conversion(Conversion { run: Direction::Export(_), .. }))
    }

    /// Gives the module that replaces `module`, or emits an error.
    pub(crate) fn apply<'c>(
        self,
        context: &'c Context,
        module: Operation<'c>,
        options: &Options,
    ) -> Option<ir::Module<'c>> {
        let function = convert::the_function(module).unwrap_or(module).location();
        let (name, ..) = self.description();
        let faulty =
            |what| Error::invalid(&convert::read_location(function), format!("{name} {what}"));
        let write = |unit| convert::write_unit(context, &unit, function);
        let result = ffi::catch_panic(|| match self {
            Self::Own(pass) => write((pass.run)(read_own(module)?, options)?),
            Self::Conversion(conversion) => match conversion.run {
                Direction::Import(import) => {
                    write(convert::import_unit(module, |function| import(function, options))?)
                }
                Direction::Export(export) => {
                    ir::Module::parse(context, &export(&read_own(module)?, options)?)
                        .ok_or_else(|| faulty("wrote IR that is not valid".into()))
                }
            },
        });
        let report = |error: Error| {
            emit(context, &error, function);
            DID_NOT_FIT.fetch_or(error.kind == ErrorKind::DoesNotFit, Ordering::Relaxed);
            FAILURE.set(Some(error));
        };
        let panicked = |message| Err(faulty(format!("panicked: {message}")));
        result.unwrap_or_else(panicked).map_err(report).ok()
    }
}

fn read_own(module: Operation) -> Result<Unit, Error> {
    convert::read_unit(module).map_err(|mut error| {
        if convert::is_upstream(module) {
            error.message += "; run --convert-linalg-to-nn first";
        }
        error
    })
}

pub(crate) fn emit(context: &Context, error: &Error, function: ir::Location) {
    match &error.location {
        Location::Unknown => ffi::emit_error(function, &error.message),
        // MLIR shows either a file position or a name, and the user needs both.
        Location::Name(name) if function.is_file_line_col_range() => {
            ffi::emit_error(ir::Location::name(context, name, function), &error.to_string());
        }
        location => ffi::emit_error(convert::write_location(context, location), &error.message),
    }
}
