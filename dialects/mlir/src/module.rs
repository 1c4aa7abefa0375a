//! A module that a program can load, transform and print without `ipu-opt`.

use crate::host::Host;
use crate::{Invocation, Pass, Registry, Unit, convert, ffi, nesting, paths};
use ipu_nn::{Error, Graph, Location, map_file};
use ipu_upstream::Function;
use melior::ir::{self, operation::OperationLike};
use std::sync::PoisonError;
use std::{fs, path::Path};

/// MLIR, together with the context that it lives in.
///
/// No method prints a diagnostic: the first error is returned instead.
pub struct Module(pub(crate) ffi::OwnedModule);

fn verified<'c>(
    context: &melior::Context,
    module: ir::Module<'c>,
) -> Result<ir::Module<'c>, Error> {
    ffi::first_error(context, || module.as_operation().verify().then_some(()))?;
    Ok(module)
}

impl Module {
    /// Writes functions as IR, and verifies it. None may have had a foreign op.
    pub fn from_units(registry: &Registry, units: &[Unit]) -> Result<Self, Error> {
        let host = Host { registry: registry.clone(), ..Host::default() };
        ffi::OwnedModule::new(host, |context| {
            verified(context, convert::write_units(context, units, None)?)
        })
        .map(Self)
    }

    /// Parses text or bytecode, and verifies it.
    pub fn parse_file(registry: &Registry, path: &Path) -> Result<Self, Error> {
        let unreadable = |reason: String| {
            Error::invalid(&Location::Unknown, format!("cannot read {}: {reason}", path.display()))
        };
        if fs::metadata(path).map_err(|error| unreadable(error.to_string()))?.is_file() {
            nesting::check(path, &map_file(path).map_err(|error| unreadable(error.to_string()))?)?;
        } else if path.is_dir() {
            return Err(unreadable("it is a directory".into()));
        }
        let input_folder = paths::folder_of(path).unwrap_or_default();
        let host = Host { registry: registry.clone(), input_folder, ..Host::default() };
        let module = ffi::OwnedModule::new(host, |context| {
            ffi::allow_upstream_dialects(context);
            ffi::first_error(context, || ffi::parse_file(context, path))
        });
        module.map(Self)
    }

    /// Reads the functions that have a body of one block.
    pub fn to_units(&self) -> Result<Vec<Unit>, Error> {
        convert::read_units(self.0.operation())
    }

    /// As [`Self::to_units`], but those in upstream's dialects go through `convert`.
    pub fn import(
        &self,
        convert: impl FnOnce(&[Function]) -> Result<Vec<Graph>, Error>,
    ) -> Result<Vec<Unit>, Error> {
        convert::import_units(self.0.operation(), convert)
    }

    /// Puts each function's body in the place of its calls, and drops private ones that are then unused.
    pub fn inline_calls(&mut self) -> Result<(), Error> {
        self.0.inline_calls()
    }

    /// Runs a pass, and verifies what it gives. A pass that fails leaves the module as it was.
    pub fn run(&mut self, pass: &Pass, invocation: &Invocation) -> Result<(), Error> {
        self.0.replace(|context, module| {
            pass.apply(context, module, invocation)?.map(|new| verified(context, new)).transpose()
        })
    }

    /// The IR as text, with locations. The paths of weights are relative to `folder`.
    pub fn print(&self, folder: &Path) -> String {
        let host = ffi::host_of(self.0.operation());
        *host.output_folder.lock().unwrap_or_else(PoisonError::into_inner) =
            folder.canonicalize().ok();
        ffi::print_with_locations(self.0.operation())
    }
}
