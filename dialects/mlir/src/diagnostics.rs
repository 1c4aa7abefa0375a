//! Hands what a pass says to MLIR, which prints it or checks it.

use crate::convert::{self, Operation};
use crate::{Diagnostic, Invocation, Pass, Severity, ffi};
use ipu_nn::{Error, ErrorKind, Location};
use melior::Context;
use melior::ir::{self, operation::OperationLike};
use std::sync::{PoisonError, atomic::Ordering};

/// MLIR shows either a file position or a name, and the user needs both.
fn placed<'c>(
    context: &'c Context,
    location: &Location,
    message: &str,
    function: ir::Location<'c>,
) -> (ir::Location<'c>, String) {
    match location {
        Location::Unknown => (function, message.into()),
        Location::Name(name) if function.is_file_line_col_range() => {
            (ir::Location::name(context, name, function), format!("{name:?}: {message}"))
        }
        location => (convert::write_location(context, location), message.into()),
    }
}

pub(crate) fn emit<'c>(context: &'c Context, error: &Error, function: ir::Location<'c>) {
    let (location, message) = placed(context, &error.location, &error.message, function);
    ffi::emit_error(location, &message);
}

/// Runs a pass for `ipu-opt`.
pub(crate) fn run<'c>(
    pass: &Pass,
    (context, module): (&'c Context, Operation<'c>),
    invocation: Invocation,
) -> Result<Option<ir::Module<'c>>, ()> {
    let (host, function) = (ffi::host_of(module), convert::first_function(module).location());
    let outcome = pass.apply(context, module, &invocation);
    for Diagnostic { severity, location, message } in invocation.take_diagnostics() {
        let (location, message) = placed(context, &location, message.trim_end(), function);
        match severity {
            Severity::Analysis => ffi::emit_analysis(location, pass.name, &message),
            _ => ffi::emit_diagnostic(location, &message, severity == Severity::Warning),
        }
    }
    host.statistics
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push((pass.name, invocation.into_statistics()));
    outcome.map_err(|error| {
        emit(context, &error, function);
        host.did_not_fit.fetch_or(error.kind == ErrorKind::DoesNotFit, Ordering::Relaxed);
    })
}
