//! MLIR's registry of passes, and its tools: the other side of `glue.cpp`.

use super::{context::attach, lossy_text, string_ref};
use crate::host::Host;
use crate::{Invocation, Pass, Pipeline, diagnostics};
use melior::{ContextRef, dialect::DialectRegistry, ir::OperationRef};
use mlir_sys::*;
use std::ffi::{CString, OsString, c_char, c_int};
use std::sync::{Mutex, PoisonError};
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
    fn ipuWantsRemarks(context: MlirContext) -> bool;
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

/// MLIR's command line is global, and has no lock of its own.
static COMMAND_LINE: Mutex<()> = Mutex::new(());

fn describe(pass: Pass) -> IpuPass {
    let option = |&(key, help)| IpuOption { key: string_ref(key), text: string_ref(help) };
    IpuPass {
        name: string_ref(pass.name),
        summary: string_ref(pass.summary),
        options: pass.options.iter().map(option).collect::<Vec<_>>().leak().as_ptr(),
        option_count: pass.options.len(),
        writes_upstream: pass.writes_upstream(),
        rust: Box::into_raw(Box::new(pass)).cast(),
    }
}

/// Gives the command line these, and those of upstream's that lead to nn or apply to it.
#[inline(always)]
pub fn register_passes(Pipeline { name, summary, passes }: Pipeline, others: Vec<Pass>) {
    let [passes, others] =
        [passes, others].map(|it| &*Vec::from_iter(it.into_iter().map(describe)).leak());
    let _guard = COMMAND_LINE.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: all that MLIR keeps is static or leaked, and the lock is held.
    unsafe {
        mlirRegisterTransformsCanonicalizer();
        mlirRegisterTransformsCSE();
        mlirRegisterTransformsInliner();
        mlirRegisterTransformsPrintOpStats();
        mlirRegisterTransformsStripDebugInfo();
        mlirRegisterTransformsSymbolDCE();
        mlirRegisterTransformsSymbolPrivatize();
        mlirRegisterTransformsViewOpGraph();
        mlirRegisterLinalgPasses();
        mlirRegisterConversionTosaToArithPass();
        mlirRegisterConversionTosaToLinalg();
        mlirRegisterConversionTosaToLinalgNamed();
        mlirRegisterConversionTosaToTensorPass();
        ipuRegisterPipeline(string_ref(name), string_ref(summary), passes.as_ptr(), passes.len());
        others.iter().for_each(|pass| ipuRegisterPass(pass));
    }
}

/// # Safety
/// `pass` must come from `describe`, `module` must be alive, and `given` must
/// point to `count` options.
#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_run_pass(
    pass: &Pass,
    module: MlirModule,
    given: *const IpuOption,
    count: usize,
    is_in_pipeline: bool,
) -> MlirModule {
    // SAFETY: as the glue promises. The module and its context outlive the pass.
    unsafe {
        let option = |index| &*given.add(index);
        let options = (0..count).map(option).map(|one| (lossy_text(one.key), lossy_text(one.text)));
        let context = ContextRef::from_raw(mlirModuleGetContext(module));
        let mut invocation = Invocation::new(options.collect());
        invocation.is_in_pipeline = is_in_pipeline;
        invocation.wants_analysis = ipuWantsRemarks(mlirModuleGetContext(module));
        let operation = OperationRef::from_raw(mlirModuleGetOperation(module));
        match diagnostics::run(pass, (context.to_ref(), operation), invocation) {
            Ok(new) => new.map_or(module, |new| ManuallyDrop::new(new).to_raw()),
            Err(()) => MlirModule { ptr: ptr::null() },
        }
    }
}

/// One of MLIR's programs.
pub enum Tool {
    Opt { version: &'static str, overview: &'static str },
    LanguageServer,
}

#[inline(always)]
pub fn tool_main(tool: Tool, host: &Host, arguments: Vec<OsString>) -> bool {
    let c_string = |argument: OsString| {
        CString::new(argument.into_vec()).expect("the system's arguments hold no NUL").into_raw()
    };
    // Leaked, since LLVM keeps them for its crash reports.
    let mut argv: Vec<_> = arguments.into_iter().map(|one| c_string(one).cast_const()).collect();
    let argc = argv.len() as c_int;
    argv.push(ptr::null());
    let registry = DialectRegistry::new();
    let _guard = COMMAND_LINE.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: `argv` is as C's `main` has it, the registry and the host outlive the call, and
    // the lock is held.
    unsafe {
        mlirRegisterAllDialects(registry.to_raw());
        attach(&registry, host);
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
