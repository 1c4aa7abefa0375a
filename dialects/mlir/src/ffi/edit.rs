//! Copying and changing ops, which melior allows only for those that Rust owns.

use super::{identifier_text, string_ref};
use crate::convert::{Operation, Value};
use melior::ir::{self, Attribute, AttributeLike, Identifier, OperationRef, ValueLike};
use melior::ir::{BlockLike, RegionLike, operation::OperationLike};
use mlir_sys::*;
use std::iter::successors;

/// The op, and then all inside it.
pub fn walk(op: Operation<'_>) -> Vec<Operation<'_>> {
    let blocks =
        op.regions().flat_map(|region| successors(region.first_block(), BlockLike::next_in_region));
    let inner =
        blocks.flat_map(|block| successors(block.first_operation(), OperationLike::next_in_block));
    [op].into_iter().chain(inner.flat_map(walk)).collect()
}

pub fn is_used(value: Value) -> bool {
    // SAFETY: the value is valid.
    unsafe { !mlirOpOperandIsNull(mlirValueGetFirstUse(value.to_raw())) }
}

pub fn set_operand(op: Operation, place: usize, value: Value) {
    assert!(place < op.operand_count());
    // SAFETY: the op has that operand, and both handles are valid.
    unsafe { mlirOperationSetOperand(op.to_raw(), place as isize, value.to_raw()) }
}

pub fn set_attribute(op: Operation, name: &str, value: Attribute) {
    // SAFETY: both handles are valid, and MLIR copies the name.
    unsafe { mlirOperationSetAttributeByName(op.to_raw(), string_ref(name), value.to_raw()) }
}

/// Those that the op's own definition does not declare.
pub fn discardable_attributes(op: Operation<'_>) -> Vec<(String, Attribute<'_>)> {
    // SAFETY: each index is below the count, and the op's context owns what is returned.
    unsafe {
        let named = |index| mlirOperationGetDiscardableAttribute(op.to_raw(), index);
        let all = (0..mlirOperationGetNumDiscardableAttributes(op.to_raw())).map(named);
        all.map(|it| {
            (identifier_text(Identifier::from_raw(it.name)), Attribute::from_raw(it.attribute))
        })
        .collect()
    }
}

/// A deep copy, in which `replacement` may give another value for each that is used.
pub fn copy<'c>(
    op: Operation<'c>,
    replacement: impl Fn(Value<'c>) -> Option<Value<'c>>,
) -> ir::Operation<'c> {
    // SAFETY: the copy has no other owner, and lives while it is walked.
    let (copy, root) = unsafe {
        let raw = mlirOperationClone(op.to_raw());
        (ir::Operation::from_raw(raw), OperationRef::from_raw(raw))
    };
    for inner in walk(root) {
        let changes: Vec<_> = inner
            .operands()
            .enumerate()
            .filter_map(|(place, it)| Some((place, replacement(it)?)))
            .collect();
        changes.into_iter().for_each(|(place, value)| set_operand(inner, place, value));
    }
    copy
}
