//! What `IpuDialect.h` calls. Each function needs valid handles, and a `reply`
//! callback that accepts `reply_to`.

use super::{bytes_of, lossy_text, string_ref};
use crate::fold::{Folded, fold};
use crate::{convert, paths, verify};
use melior::ContextRef;
use melior::ir::{AttributeLike, OperationRef, ValueLike};
use mlir_sys::{MlirAttribute, MlirOperation, MlirStringRef, MlirValue, mlirOperationGetContext};
use std::ffi::{OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Reply = unsafe extern "C" fn(MlirStringRef, *mut c_void);

/// Turns a panic, which must not unwind into C++, into its message.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
    })
}

/// Replies with the text of either outcome, and says whether `work` succeeded.
///
/// # Safety
/// `reply` must accept `reply_to`.
unsafe fn answer(
    reply: Reply,
    reply_to: *mut c_void,
    work: impl FnOnce() -> Result<String, String>,
) -> bool {
    let result =
        catch_panic(work).unwrap_or_else(|why| Err(format!("made its check panic: {why}")));
    let (Ok(text) | Err(text)) = &result;
    // SAFETY: as the caller promises. The callback copies the text.
    unsafe { reply(string_ref(text), reply_to) };
    result.is_ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_verify_op(op: MlirOperation, reply: Reply, reply_to: *mut c_void) -> bool {
    // SAFETY: the glue passes a live op, and its own callback.
    unsafe {
        let op = OperationRef::from_raw(op);
        answer(reply, reply_to, || verify::op(op).map(|()| String::new()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_verify_symbol_use(
    op: MlirOperation,
    symbol: MlirOperation,
    reply: Reply,
    reply_to: *mut c_void,
) -> bool {
    // SAFETY: the glue passes live ops, and its own callback.
    unsafe {
        let (op, symbol) = (OperationRef::from_raw(op), OperationRef::from_raw(symbol));
        answer(reply, reply_to, || verify::symbol_use(op, symbol).map(|()| String::new()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_canonical_text(
    attribute: MlirStringRef,
    text: MlirStringRef,
    reply: Reply,
    reply_to: *mut c_void,
) -> bool {
    // SAFETY: the glue passes valid strings, and its own callback.
    unsafe {
        let (attribute, text) = (lossy_text(attribute), lossy_text(text));
        answer(reply, reply_to, || convert::canonical_text(&attribute, &text))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_check_function(function: MlirOperation) -> bool {
    // SAFETY: the glue passes a live op, whose context outlives this call.
    unsafe {
        let context = ContextRef::from_raw(mlirOperationGetContext(function));
        verify::function(context.to_ref(), OperationRef::from_raw(function))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_fold(
    op: MlirOperation,
    value: &mut MlirValue,
    constant: &mut MlirAttribute,
) -> bool {
    // SAFETY: the glue passes a live op, whose context outlives this call.
    unsafe {
        let context = ContextRef::from_raw(mlirOperationGetContext(op));
        match catch_panic(|| fold(context.to_ref(), OperationRef::from_raw(op))) {
            Ok(Some(Folded::Value(found))) => *value = found.to_raw(),
            Ok(Some(Folded::Constant(found))) => *constant = found.to_raw(),
            Ok(Some(Folded::InPlace)) => {}
            Ok(None) | Err(_) => return false,
        }
    }
    true
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ipu_printed_path(
    op: MlirOperation,
    path: MlirStringRef,
    reply: Reply,
    reply_to: *mut c_void,
) {
    // SAFETY: the glue passes a live op, a valid string and its own callback, which copies the text.
    unsafe {
        let path =
            paths::printed(OperationRef::from_raw(op), OsStr::from_bytes(&bytes_of(path)).as_ref());
        reply(string_ref(path.as_os_str().as_bytes()), reply_to);
    }
}
