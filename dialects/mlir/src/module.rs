//! A module that a program can load, transform and print without `ipu-opt`.

use crate::{Unit, convert, ffi, nesting, pass};
use ipu_nn::{Error, Graph, Location, map_file};
use ipu_upstream::Function;
use melior::ir::operation::OperationLike;
use std::{fs, path::Path};

/// MLIR, together with the context that it lives in.
///
/// No method prints a diagnostic: the first error is returned instead.
pub struct Module(pub(crate) ffi::OwnedModule);

impl Module {
    /// Writes `unit` as IR, and verifies it.
    pub fn from_unit(unit: &Unit) -> Result<Self, Error> {
        let module = ffi::OwnedModule::new(|context| {
            let unknown = melior::ir::Location::unknown(context);
            let module = convert::write_unit(context, unit, unknown)?;
            ffi::first_error(context, || module.as_operation().verify().then_some(()))?;
            Ok(module)
        });
        module.map(Self)
    }

    /// Parses text or bytecode, and verifies it.
    pub fn parse_file(path: &Path) -> Result<Self, Error> {
        let unreadable = |reason: String| {
            Error::invalid(&Location::Unknown, format!("cannot read {}: {reason}", path.display()))
        };
        if fs::metadata(path).map_err(|error| unreadable(error.to_string()))?.is_file() {
            nesting::check(path, &map_file(path).map_err(|error| unreadable(error.to_string()))?)?;
        } else if path.is_dir() {
            return Err(unreadable("it is a directory".into()));
        }
        let module = ffi::OwnedModule::new(|context| {
            ffi::allow_upstream_dialects(context);
            ffi::first_error(context, || ffi::parse_file(context, path))
        });
        module.map(Self)
    }

    /// Reads the module's one function and its settings.
    pub fn to_unit(&self) -> Result<Unit, Error> {
        convert::read_unit(self.0.operation())
    }

    /// As [`Self::to_unit`], but a function in upstream's dialects goes through `convert`.
    pub fn import(
        &self,
        convert: impl FnOnce(&Function) -> Result<Graph, Error>,
    ) -> Result<Unit, Error> {
        convert::import_unit(self.0.operation(), convert)
    }

    /// Runs [registered](crate::register) passes, such as `ipu-plan{tiles=4},ipu-lower`.
    ///
    /// A pass that fails leaves the module as the pass before it did.
    pub fn run(&mut self, pipeline: &str) -> Result<(), Error> {
        // Left in place, the anchor would select the modules nested in this one.
        let anchored = pipeline.trim().strip_prefix("builtin.module(");
        let passes = anchored.and_then(|rest| rest.strip_suffix(')')).unwrap_or(pipeline);
        pass::take_failure();
        self.0.run(passes).map_err(|diagnostic| pass::take_failure().unwrap_or(diagnostic))
    }

    /// The IR as text, with locations.
    pub fn print(&self) -> String {
        ffi::print_with_locations(self.0.operation())
    }
}
