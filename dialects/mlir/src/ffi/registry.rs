//! MLIR's registry of passes, and its tools: the other side of `glue.cpp`.

use super::{collect_text, context::ipu_insert_dialects, lossy_text, string_ref};
use crate::{Pipeline, pass::AnyPass};
use melior::{ContextRef, dialect::DialectRegistry, ir::OperationRef, pass::PassManager};
use mlir_sys::*;
use std::ffi::{CString, OsString, c_char, c_int};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::{mem::ManuallyDrop, os::unix::ffi::OsStringExt, ptr};

#[repr(C)]
struct IpuOption {
    key: MlirStringRef,
    text: MlirStringRef,
}

#[repr(C)]
struct IpuPass {
    name: MlirStringRef,
    summary: MlirStringRef,
    options: *const IpuOption,
    option_count: usize,
    writes_upstream: bool,
    rust: *const std::ffi::c_void,
}

unsafe extern "C" {
    fn ipuRegisterPass(pass: *const IpuPass);
    fn ipuRegisterPipeline(
        name: MlirStringRef,
        summary: MlirStringRef,
        passes: *const IpuPass,
        count: usize,
    );
    fn ipuCheckWholeFunctions(registry: MlirDialectRegistry);
    fn ipuOptMain(
        argc: c_int,
        argv: *const *const c_char,
        registry: MlirDialectRegistry,
        version: MlirStringRef,
        overview: MlirStringRef,
    ) -> bool;
    fn ipuLanguageServerMain(
        argc: c_int,
        argv: *const *const c_char,
        registry: MlirDialectRegistry,
    ) -> bool;
}

/// MLIR's registry is global, and has no lock of its own.
fn lock_registry() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    static UPSTREAM: Once = Once::new();
    let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the lock is held.
    UPSTREAM.call_once(|| unsafe {
        mlirRegisterTransformsCanonicalizer();
        mlirRegisterTransformsCSE();
        mlirRegisterTransformsPrintOpStats();
        mlirRegisterTransformsStripDebugInfo();
        mlirRegisterTransformsSymbolDCE();
        mlirRegisterTransformsViewOpGraph();
    });
    guard
}

fn describe(pass: AnyPass) -> IpuPass {
    let (name, summary, options) = pass.description();
    let option = |&(key, help)| IpuOption { key: string_ref(key), text: string_ref(help) };
    IpuPass {
        name: string_ref(name),
        summary: string_ref(summary),
        options: options.iter().map(option).collect::<Vec<_>>().leak().as_ptr(),
        option_count: options.len(),
        writes_upstream: pass.writes_upstream(),
        rust: Box::into_raw(Box::new(pass)).cast(),
    }
}

pub fn register(pass: AnyPass) {
    let pass = Box::leak(Box::new(describe(pass)));
    let _guard = lock_registry();
    // SAFETY: all that MLIR keeps is static or leaked, and the lock is held.
    unsafe { ipuRegisterPass(pass) }
}

pub fn register_pipeline(pipeline: &'static Pipeline) {
    let passes = pipeline.passes.iter().map(AnyPass::Own).map(describe).collect::<Vec<_>>().leak();
    let (name, summary) = (string_ref(pipeline.name), string_ref(pipeline.summary));
    let _guard = lock_registry();
    // SAFETY: all that MLIR keeps is static or leaked, and the lock is held.
    unsafe { ipuRegisterPipeline(name, summary, passes.as_ptr(), passes.len()) }
}

pub(super) fn add_passes(manager: &PassManager, passes: &str) -> Result<(), String> {
    let _guard = lock_registry();
    let manager = manager.as_operation_pass_manager().to_raw();
    // MLIR's error reporter reads the text up to a NUL.
    let text = CString::new(passes).map_err(|_| "the pipeline holds a NUL")?;
    let mut parsed = false;
    // SAFETY: the manager and the text outlive the call, and the lock is held.
    let errors = collect_text(|callback, data| unsafe {
        let passes = string_ref(text.as_bytes());
        parsed = mlirOpPassManagerAddPipeline(manager, passes, callback, data).value != 0;
    });
    // The first line says what is wrong; the rest quote the pipeline.
    let reason = errors.lines().next().unwrap_or_default();
    let reason = reason.split_once("error: ").map_or(reason, |(_, reason)| reason);
    if parsed { Ok(()) } else { Err(format!("cannot run `{passes}`: {reason}")) }
}

/// # Safety
/// `pass` must come from `register`, `module` must be alive, and `given` must
/// point to `count` options.
#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_run_pass(
    pass: &AnyPass,
    module: MlirModule,
    given: *const IpuOption,
    count: usize,
) -> MlirModule {
    // SAFETY: as the glue promises. The module and its context outlive the pass.
    unsafe {
        let option = |index| &*given.add(index);
        let options = (0..count).map(option).map(|one| (lossy_text(one.key), lossy_text(one.text)));
        let context = ContextRef::from_raw(mlirModuleGetContext(module));
        let module = OperationRef::from_raw(mlirModuleGetOperation(module));
        match pass.apply(context.to_ref(), module, &options.collect()) {
            Some(result) => ManuallyDrop::new(result).to_raw(),
            None => MlirModule { ptr: ptr::null() },
        }
    }
}

/// One of MLIR's programs.
pub enum Tool {
    Opt { version: &'static str, overview: &'static str },
    LanguageServer,
}

#[inline(always)]
pub fn tool_main(tool: Tool, arguments: Vec<OsString>) -> bool {
    let c_string = |argument: OsString| {
        CString::new(argument.into_vec()).expect("the system's arguments hold no NUL").into_raw()
    };
    // Leaked, since LLVM keeps them for its crash reports.
    let mut argv: Vec<_> = arguments.into_iter().map(|one| c_string(one).cast_const()).collect();
    let argc = argv.len() as c_int;
    argv.push(ptr::null());
    let registry = DialectRegistry::new();
    let _guard = lock_registry();
    // SAFETY: `argv` is as C's `main` has it, the registry outlives the call, and
    // the lock is held.
    unsafe {
        mlirRegisterAllDialects(registry.to_raw());
        ipu_insert_dialects(registry.to_raw());
        ipuCheckWholeFunctions(registry.to_raw());
        let (argv, registry) = (argv.leak().as_ptr(), registry.to_raw());
        match tool {
            Tool::Opt { version, overview } => {
                ipuOptMain(argc, argv, registry, string_ref(version), string_ref(overview))
            }
            Tool::LanguageServer => ipuLanguageServerMain(argc, argv, registry),
        }
    }
}
