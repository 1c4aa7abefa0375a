//! All of the crate's `unsafe`: calls to and from the C++ glue, and what melior
//! lacks. Its strings panic when they are empty or not UTF-8, so ours replace them.

mod context;
mod edit;
mod hooks;
mod ir;
mod registry;
mod upstream;

pub use context::{
    Dialect, OwnedModule, emit_analysis, emit_diagnostic, emit_error, first_error, host_of,
    parse_file,
};
pub use edit::*;
pub use hooks::catch_panic;
pub use ir::*;
pub use registry::{Tool, register_passes, tool_main};
pub use upstream::*;

use mlir_sys::{MlirStringCallback, MlirStringRef};
use std::{ffi::c_void, slice};

/// The result is valid for as long as `bytes` is.
fn string_ref(bytes: &(impl AsRef<[u8]> + ?Sized)) -> MlirStringRef {
    let bytes = bytes.as_ref();
    MlirStringRef { data: bytes.as_ptr().cast(), length: bytes.len() }
}

/// # Safety
/// `string` must be valid.
unsafe fn bytes_of(string: MlirStringRef) -> Vec<u8> {
    // An empty string's pointer may be null.
    if string.length == 0 {
        return Vec::new();
    }
    // SAFETY: the caller promises that this many bytes are there.
    unsafe { slice::from_raw_parts(string.data.cast(), string.length) }.to_vec()
}

/// # Safety
/// `string` must be valid.
unsafe fn lossy_text(string: MlirStringRef) -> String {
    // SAFETY: as the caller promises.
    String::from_utf8_lossy(&unsafe { bytes_of(string) }).into_owned()
}

/// Collects the text that `print` sends to the callback, with its data pointer.
fn collect_text(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    unsafe extern "C" fn append(text: MlirStringRef, collected: *mut c_void) {
        // SAFETY: `collected` is the vector below, and MLIR passes valid text.
        unsafe { (*collected.cast::<Vec<u8>>()).extend(bytes_of(text)) }
    }
    let mut collected = Vec::<u8>::new();
    print(Some(append), (&raw mut collected).cast());
    String::from_utf8_lossy(&collected).into_owned()
}
