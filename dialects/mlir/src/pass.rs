//! Rust functions as MLIR passes.

use crate::convert::{self, Operation};
use crate::{Body, Unit, ffi};
use ipu_nn::{Error, Graph, Location};
use ipu_upstream::Function;
use melior::Context;
use melior::ir::{self, operation::OperationLike};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// The options that a pass was given, by their keys.
pub type Options = BTreeMap<String, String>;

type Transform = dyn Fn(&mut Vec<Unit>, &Invocation) -> Result<(), Error> + Send + Sync;

/// Makes a graph of each function that is in upstream's dialects.
pub type Import = fn(&[Function], &Options) -> Result<Vec<Graph>, Error>;
/// Makes the text of a module in upstream's dialects.
pub type Export = fn(&[Unit]) -> Result<String, Error>;

/// A named transformation of a module.
#[derive(Clone)]
pub struct Pass {
    /// As on the command line, such as `ipu-plan`.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// The key and the help of each option.
    pub options: &'static [(&'static str, &'static str)],
    work: Work,
}

#[derive(Clone)]
enum Work {
    Transform(Arc<Transform>),
    Import(Import),
    Export(Export),
}

/// A name for a sequence of passes, after calls have been inlined.
///
/// It has all of their options, and hands each to the passes that declare it.
#[derive(Clone)]
pub struct Pipeline {
    /// As on the command line.
    pub name: &'static str,
    /// One line for `--help`.
    pub summary: &'static str,
    /// In the order in which they run.
    pub passes: Vec<Pass>,
}

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The result may not be what the user wants.
    Warning,
    /// The user has asked to be told.
    Remark,
    /// For MLIR's `--remarks-filter`.
    Analysis,
}

/// What a pass says that does not stop it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The op that it is about, if any.
    pub location: Location,
    /// It may have several lines.
    pub message: String,
}

/// One run of a pass: what it is given, and what it has to say.
#[derive(Default)]
pub struct Invocation {
    /// Those that were given. The value `unset` counts as not given.
    pub options: Options,
    /// If so, it was not asked for by name, and may find its work done.
    pub is_in_pipeline: bool,
    /// Whether anyone takes diagnostics of the severity `Analysis`.
    pub wants_analysis: bool,
    diagnostics: Mutex<Vec<Diagnostic>>,
    statistics: Mutex<BTreeMap<String, u64>>,
}

impl Invocation {
    /// Of a pass that is asked for by name.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// Of a pass in a pipeline.
    pub fn in_pipeline(options: Options) -> Self {
        Self { is_in_pipeline: true, ..Self::new(options) }
    }

    /// Adds a diagnostic.
    pub fn report(&self, severity: Severity, location: &Location, message: impl Into<String>) {
        let diagnostic =
            Diagnostic { severity, location: location.clone(), message: message.into() };
        self.diagnostics.lock().unwrap_or_else(PoisonError::into_inner).push(diagnostic);
    }

    /// Warns of the whole function.
    pub fn warn(&self, message: impl Into<String>) {
        self.report(Severity::Warning, &Location::Unknown, message);
    }

    /// Remarks on the whole function.
    pub fn remark(&self, message: impl Into<String>) {
        self.report(Severity::Remark, &Location::Unknown, message);
    }

    /// Adds to a figure of `--mlir-pass-statistics`.
    pub fn count(&self, name: &str, more: usize) {
        let mut statistics = self.statistics.lock().unwrap_or_else(PoisonError::into_inner);
        *statistics.entry(name.into()).or_default() += more as u64;
    }

    /// Those so far, in order.
    pub fn take_diagnostics(&self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.diagnostics.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn into_statistics(self) -> Vec<(String, u64)> {
        self.statistics.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().collect()
    }
}

impl Pass {
    /// One that sees every function that has a body of one block. It may also add and remove some.
    pub fn new(
        name: &'static str,
        summary: &'static str,
        run: impl Fn(&mut Vec<Unit>, &Invocation) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self { name, summary, options: &[], work: Work::Transform(Arc::new(run)) }
    }

    /// One that edits each function's graph. It refuses a tile program.
    pub fn on_graphs(
        name: &'static str,
        summary: &'static str,
        run: impl Fn(&mut Graph, &Invocation) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, summary, move |units, invocation| {
            units.iter_mut().try_for_each(|unit| match &mut unit.body {
                Body::Graph(graph) => run(graph, invocation),
                Body::Tiles(_) => Err(Error::invalid(
                    &Location::Unknown,
                    format!("{name} needs nn ops; run it before ipu-lower"),
                )),
            })
        })
    }

    /// Into nn. A function with no upstream op is left as it is.
    pub fn import(name: &'static str, summary: &'static str, run: Import) -> Self {
        Self { name, summary, options: &[], work: Work::Import(run) }
    }

    /// Out of our dialects.
    pub fn export(name: &'static str, summary: &'static str, run: Export) -> Self {
        Self { name, summary, options: &[], work: Work::Export(run) }
    }

    /// With the key and the help of each.
    pub fn with_options(self, options: &'static [(&'static str, &'static str)]) -> Self {
        Self { options, ..self }
    }

    /// In a pipeline it then has no effect unless a function `is_due`. Asked for by name, it always runs.
    pub fn in_pipeline_only_if(
        self,
        is_due: impl Fn(&Unit) -> bool + Send + Sync + 'static,
    ) -> Self {
        let Work::Transform(run) = self.work.clone() else { return self };
        let guarded = move |units: &mut Vec<Unit>, invocation: &Invocation| {
            if invocation.is_in_pipeline && !units.iter().any(&is_due) {
                Ok(())
            } else {
                run(units, invocation)
            }
        };
        Self { work: Work::Transform(Arc::new(guarded)), ..self }
    }

    pub(crate) fn writes_upstream(&self) -> bool {
        matches!(self.work, Work::Export(_))
    }

    /// Gives the module that replaces `module`, or `None` if it has changed nothing.
    pub(crate) fn apply<'c>(
        &self,
        context: &'c Context,
        module: Operation<'c>,
        invocation: &Invocation,
    ) -> Result<Option<ir::Module<'c>>, Error> {
        let place = convert::read_location(convert::first_function(module).location());
        let faulty = |what| Error::invalid(&place, format!("{} {what}", self.name));
        let write = |units: &[Unit]| convert::write_units(context, units, Some(module)).map(Some);
        let outcome = ffi::catch_panic(|| match &self.work {
            Work::Transform(run) => {
                let before = convert::read_units(module)?;
                let mut after = before.clone();
                run(&mut after, invocation)?;
                if after == before { Ok(None) } else { write(&after) }
            }
            Work::Import(run) => {
                write(&convert::import_units(module, |all| run(all, &invocation.options))?)
            }
            Work::Export(run) => ir::Module::parse(context, &run(&convert::read_units(module)?)?)
                .map(Some)
                .ok_or_else(|| faulty("wrote IR that is not valid".into())),
        });
        outcome.unwrap_or_else(|message| Err(faulty(format!("panicked: {message}"))))
    }
}
