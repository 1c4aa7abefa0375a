//! Contexts, their dialects and their diagnostics.

use super::{collect_text, registry, string_ref};
use crate::convert::{Operation, read_location};
use ipu_nn::{Error, Location};
use melior::{Context, dialect::DialectRegistry, ir, pass::PassManager};
use mlir_sys::*;
use std::ffi::{CString, c_void};
use std::sync::{Mutex, PoisonError};
use std::{os::unix::ffi::OsStrExt, path::Path};

unsafe extern "C" {
    safe fn mlirGetDialectHandle__nn__() -> MlirDialectHandle;
    safe fn mlirGetDialectHandle__tile__() -> MlirDialectHandle;
}

/// A dialect that `ipu_dialect_build` has compiled. [`dialect!`](crate::dialect) gives it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dialect(*const c_void);

// SAFETY: it points to a constant table of functions.
unsafe impl Send for Dialect {}

static REGISTERED: Mutex<Vec<Dialect>> = Mutex::new(Vec::new());

/// Loads a dialect in every context that is made from now on.
pub fn register_dialect(dialect: Dialect) {
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).push(dialect);
}

/// Adds the dialects that our passes read and write.
///
/// # Safety
/// `registry` must be valid.
#[unsafe(no_mangle)]
pub(super) unsafe extern "C" fn ipu_insert_dialects(registry: MlirDialectRegistry) {
    // SAFETY: the handles are static, and the caller vouches for the registry.
    unsafe {
        mlirDialectHandleInsertDialect(mlirGetDialectHandle__func__(), registry);
        mlirDialectHandleInsertDialect(mlirGetDialectHandle__nn__(), registry);
        mlirDialectHandleInsertDialect(mlirGetDialectHandle__tile__(), registry);
        for &Dialect(ptr) in &*REGISTERED.lock().unwrap_or_else(PoisonError::into_inner) {
            mlirDialectHandleInsertDialect(MlirDialectHandle { ptr }, registry);
        }
    }
}

/// A module and its context, with every dialect that it needs loaded.
pub struct OwnedModule {
    // Declared first, so that it is dropped before its context.
    module: ir::Module<'static>,
    context: Context,
}

impl OwnedModule {
    pub fn new(
        make: impl for<'c> FnOnce(&'c Context) -> Result<ir::Module<'c>, Error>,
    ) -> Result<Self, Error> {
        let registry = DialectRegistry::new();
        // SAFETY: the registry is alive.
        unsafe { ipu_insert_dialects(registry.to_raw()) };
        // One function leaves MLIR's threads nothing to share.
        let context = Context::new_with_registry(&registry, false);
        context.load_all_available_dialects();
        let raw = std::mem::ManuallyDrop::new(make(&context)?).to_raw();
        // SAFETY: this is now the module's only owner. The context's handle can move,
        // it outlives the module, and no method lends the module for longer than `self`.
        Ok(Self { module: unsafe { ir::Module::from_raw(raw) }, context })
    }

    pub fn operation(&self) -> Operation<'_> {
        self.module.as_operation()
    }

    pub fn run(&mut self, passes: &str) -> Result<(), Error> {
        let (context, anchor) = (self.context.to_raw(), string_ref("builtin.module"));
        // SAFETY: the new manager has no other owner, and is dropped before the context.
        let manager =
            unsafe { PassManager::from_raw(mlirPassManagerCreateOnOperation(context, anchor)) };
        registry::add_passes(&manager, passes)
            .map_err(|reason| Error::invalid(&Location::Unknown, reason))?;
        first_error(&self.context, || manager.run(&mut self.module).ok())
    }
}

pub fn parse_file<'c>(context: &'c Context, path: &Path) -> Option<ir::Module<'c>> {
    let path = string_ref(path.as_os_str().as_bytes());
    // SAFETY: the path outlives the call, and the new module has no other owner.
    unsafe { ir::Module::from_option_raw(mlirModuleCreateParseFromFile(context.to_raw(), path)) }
}

pub fn emit_error(location: ir::Location, message: &str) {
    let message = CString::new(message.replace('\0', "\\0")).expect("no NUL is left");
    // SAFETY: the message ends in a NUL, and MLIR is done with it when the call returns.
    unsafe { mlirEmitError(location.to_raw(), message.as_ptr()) }
}

/// Runs `work` with diagnostics silenced, and gives the first error if it fails.
pub fn first_error<T>(context: &Context, work: impl FnOnce() -> Option<T>) -> Result<T, Error> {
    unsafe extern "C" fn record(
        diagnostic: MlirDiagnostic,
        first: *mut c_void,
    ) -> MlirLogicalResult {
        // SAFETY: `first` is the variable below, which nothing else uses while the
        // handler is attached. The diagnostic is valid during this call.
        unsafe {
            let first = &mut *first.cast::<Option<Error>>();
            let severity = mlirDiagnosticGetSeverity(diagnostic);
            if first.is_none() && severity == MlirDiagnosticSeverity_MlirDiagnosticError {
                let location = ir::Location::from_raw(mlirDiagnosticGetLocation(diagnostic));
                let message = collect_text(|to, data| mlirDiagnosticPrint(diagnostic, to, data));
                *first = Some(Error::invalid(&read_location(location), message));
            }
        }
        MlirLogicalResult { value: 1 }
    }

    let mut first = None::<Error>;
    let (context, data) = (context.to_raw(), (&raw mut first).cast());
    // SAFETY: the handler is detached before `first` is read or dropped. Panics
    // in `work` are caught where MLIR calls Rust, so none can skip that.
    let result = unsafe {
        let handler = mlirContextAttachDiagnosticHandler(context, Some(record), data, None);
        let result = work();
        mlirContextDetachDiagnosticHandler(context, handler);
        result
    };
    let unexplained = || Error::invalid(&Location::Unknown, "MLIR failed without saying why");
    result.ok_or_else(|| first.unwrap_or_else(unexplained))
}
