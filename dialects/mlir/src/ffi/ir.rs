//! Reading and making pieces of IR. melior's handles are valid for their
//! lifetimes, which every block here relies on.

use super::{bytes_of, collect_text, lossy_text, string_ref};
use melior::Context;
use melior::ir::operation::{OperationPrintingFlags, OperationRef};
use melior::ir::{Attribute, AttributeLike, Identifier, Type, TypeLike, r#type::MemRefType};
use mlir_sys::*;

unsafe extern "C" {
    fn ipuTextOfAttribute(attribute: MlirAttribute, name: MlirStringRef) -> MlirAttribute;
    fn ipuAttributeWithText(model: MlirAttribute, text: MlirStringRef) -> MlirAttribute;
    fn ipuDenseBytes(attribute: MlirAttribute, bytes: *mut MlirStringRef) -> bool;
    fn ipuHasPlainStrides(memref: MlirType) -> bool;
}

pub fn identifier_text(identifier: Identifier) -> String {
    // SAFETY: the identifier's context owns its text.
    unsafe { lossy_text(mlirIdentifierStr(identifier.to_raw())) }
}

pub fn string_bytes(attribute: Attribute) -> Option<Vec<u8>> {
    // SAFETY: the attribute is a string, and its context owns the bytes.
    attribute.is_string().then(|| unsafe { bytes_of(mlirStringAttrGetValue(attribute.to_raw())) })
}

pub fn string_attribute<'c>(context: &'c Context, bytes: &[u8]) -> Attribute<'c> {
    // SAFETY: MLIR copies the bytes into the context.
    unsafe { Attribute::from_raw(mlirStringAttrGet(context.to_raw(), string_ref(bytes))) }
}

pub fn symbol_name(attribute: Attribute) -> Option<String> {
    // SAFETY: the attribute is a flat symbol, and its context owns the text.
    let name = || unsafe { lossy_text(mlirFlatSymbolRefAttrGetValue(attribute.to_raw())) };
    attribute.is_flat_symbol_ref().then(name)
}

pub fn array_elements(attribute: Attribute) -> Option<Vec<Attribute>> {
    let array = attribute.to_raw();
    // SAFETY: the attribute is an array, and each index is below its length.
    attribute.is_array().then(|| unsafe {
        let element = |index| Attribute::from_raw(mlirArrayAttrGetElement(array, index));
        (0..mlirArrayAttrGetNumElements(array)).map(element).collect()
    })
}

/// The string inside `attribute`, if that is the `Ipu_TextAttr` called `name`.
pub fn text_of<'c>(attribute: Attribute<'c>, name: &str) -> Option<Attribute<'c>> {
    // SAFETY: the glue takes any attribute, and gives one of the same context or null.
    unsafe { Attribute::from_option_raw(ipuTextOfAttribute(attribute.to_raw(), string_ref(name))) }
}

/// `model` with `text` in the place of every string that it holds directly.
pub fn with_text<'c>(model: Attribute<'c>, text: &str) -> Attribute<'c> {
    // SAFETY: the glue takes any attribute, and copies the text into its context.
    unsafe { Attribute::from_raw(ipuAttributeWithText(model.to_raw(), string_ref(text))) }
}

/// The stored elements of a `dense<...>`: all of them, or one if all are equal.
pub fn dense_bytes(attribute: Attribute) -> Option<Vec<u8>> {
    let mut bytes = string_ref("");
    // SAFETY: the glue takes any attribute, and points `bytes` into its context.
    unsafe { ipuDenseBytes(attribute.to_raw(), &mut bytes).then(|| bytes_of(bytes)) }
}

pub fn dense_attribute<'c>(ty: Type<'c>, bytes: &[u8]) -> Option<Attribute<'c>> {
    let (length, data) = (bytes.len(), bytes.as_ptr().cast());
    // SAFETY: the type is shaped. MLIR checks the length against it, and copies the bytes.
    let dense = || unsafe {
        Attribute::from_option_raw(mlirDenseElementsAttrRawBufferGet(ty.to_raw(), length, data))
    };
    ty.is_ranked_tensor().then(dense).flatten()
}

/// Whether the type has no strides or affine map of its own.
pub fn has_plain_strides(memref: MemRefType) -> bool {
    // SAFETY: the type is a ranked memref.
    unsafe { ipuHasPlainStrides(memref.to_raw()) }
}

pub fn print_type(ty: Type) -> String {
    // SAFETY: the callback and its data belong together.
    collect_text(|callback, data| unsafe { mlirTypePrint(ty.to_raw(), callback, data) })
}

pub fn print_with_locations(op: OperationRef) -> String {
    let flags = OperationPrintingFlags::new().enable_debug_info(true, false);
    // SAFETY: the callback and its data belong together, and the flags outlive the call.
    collect_text(|callback, data| unsafe {
        mlirOperationPrintWithFlags(op.to_raw(), flags.to_raw(), callback, data);
    })
}
