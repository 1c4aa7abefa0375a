//! Contexts, their dialects and their diagnostics.

use super::{collect_text, string_ref};
use crate::convert::{Operation, read_location};
use crate::host::Host;
use ipu_nn::{Error, Location};
use melior::ir::{self};
use melior::{Context, dialect::DialectRegistry};
use mlir_sys::*;
use std::ffi::{CString, c_void};
use std::{mem::ManuallyDrop, os::unix::ffi::OsStrExt, path::Path, sync::Arc};

unsafe extern "C" {
    safe fn mlirGetDialectHandle__nn__() -> MlirDialectHandle;
    safe fn mlirGetDialectHandle__tile__() -> MlirDialectHandle;
    fn ipuAttachHost(
        registry: MlirDialectRegistry,
        host: *const c_void,
        ops: *const MlirStringRef,
        count: usize,
    );
    fn ipuHostOf(context: MlirContext) -> *const c_void;
    fn ipuInlineCalls(module: MlirModule) -> bool;
    fn ipuEmitDiagnostic(location: MlirLocation, text: MlirStringRef, is_warning: bool);
    fn ipuEmitAnalysis(location: MlirLocation, pass: MlirStringRef, text: MlirStringRef);
}

/// A dialect that `ipu_dialect_build` has compiled. [`dialect!`](crate::dialect) gives it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dialect(*const c_void);

// SAFETY: it points to a constant table of functions.
unsafe impl Send for Dialect {}
// SAFETY: the same.
unsafe impl Sync for Dialect {}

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
    }
}

/// Adds the host's dialects and ops.
///
/// # Safety
/// `host` must not move or be dropped while a context that is made from the registry lives.
pub(super) unsafe fn attach(registry: &DialectRegistry, host: &Host) {
    let ops: Vec<_> = host.registry.ops.names().map(string_ref).collect();
    // SAFETY: the registry is alive, the handles and the names are static, and the caller vouches for the host.
    unsafe {
        ipu_insert_dialects(registry.to_raw());
        for &Dialect(ptr) in &host.registry.dialects {
            mlirDialectHandleInsertDialect(MlirDialectHandle { ptr }, registry.to_raw());
        }
        ipuAttachHost(registry.to_raw(), std::ptr::from_ref(host).cast(), ops.as_ptr(), ops.len());
    }
}

pub fn host_of(op: Operation<'_>) -> &Host {
    // SAFETY: every context that this crate makes has a host, which outlives it.
    unsafe { &*ipuHostOf(mlirOperationGetContext(op.to_raw())).cast() }
}

/// A module and its context, with every dialect that it needs loaded.
pub struct OwnedModule {
    // They are dropped in this order.
    module: ir::Module<'static>,
    context: Context,
    _host: Arc<Host>,
}

/// # Safety
/// The result must be dropped before the module's context.
unsafe fn unbound(module: ir::Module) -> ir::Module<'static> {
    // SAFETY: the result is the module's only owner.
    unsafe { ir::Module::from_raw(ManuallyDrop::new(module).to_raw()) }
}

impl OwnedModule {
    pub fn new(
        host: Host,
        make: impl for<'c> FnOnce(&'c Context) -> Result<ir::Module<'c>, Error>,
    ) -> Result<Self, Error> {
        let (host, registry) = (Arc::new(host), DialectRegistry::new());
        // SAFETY: the host is on the heap, and is dropped after the context.
        unsafe { attach(&registry, &host) };
        // Our passes take a whole module, which leaves MLIR's threads nothing to share.
        let context = Context::new_with_registry(&registry, false);
        context.load_all_available_dialects();
        // SAFETY: the context's handle can move, and no method lends the module for longer than `self`.
        let module = unsafe { unbound(make(&context)?) };
        Ok(Self { module, context, _host: host })
    }

    pub fn operation(&self) -> Operation<'_> {
        self.module.as_operation()
    }

    /// Keeps the module if `make` gives none.
    pub fn replace(
        &mut self,
        make: impl for<'c> FnOnce(&'c Context, Operation<'c>) -> Result<Option<ir::Module<'c>>, Error>,
    ) -> Result<(), Error> {
        // SAFETY: as in `new`.
        let made = make(&self.context, self.operation())?.map(|it| unsafe { unbound(it) });
        if let Some(new) = made {
            self.module = new;
        }
        Ok(())
    }

    pub fn inline_calls(&mut self) -> Result<(), Error> {
        // SAFETY: the module is valid, and nothing else refers to it.
        first_error(&self.context, || unsafe { ipuInlineCalls(self.module.to_raw()) }.then_some(()))
    }
}

pub fn emit_diagnostic(location: ir::Location, message: &str, is_warning: bool) {
    // SAFETY: MLIR copies the text.
    unsafe { ipuEmitDiagnostic(location.to_raw(), string_ref(message), is_warning) }
}

pub fn emit_analysis(location: ir::Location, pass: &'static str, message: &str) {
    // SAFETY: MLIR copies the message, and the pass's name is static.
    unsafe { ipuEmitAnalysis(location.to_raw(), string_ref(pass), string_ref(message)) }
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
