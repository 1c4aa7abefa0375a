//! The folds that MLIR calls. The rules themselves are in ipu-reference.

use crate::convert::{Encoder, Operation, Value, is_graph_op, nn_ops, result_of, tensor_type};
use crate::ffi;
use ipu_nn::Op;
use ipu_reference::{Fold, Known};
use melior::Context;
use melior::ir::Attribute;
use melior::ir::operation::{OperationLike, OperationResult};

pub enum Folded<'c> {
    Value(Value<'c>),
    Constant(Attribute<'c>),
    InPlace,
}

/// Ops on tiles are left alone: their layouts are the planner's.
fn host_op(op: Operation) -> Option<Op> {
    let is_plain = is_graph_op(op) && op.region_count() == 0 && op.result_count() == 1;
    let (ty, None) = tensor_type(result_of(op).ok().filter(|_| is_plain)?).ok()? else {
        return None;
    };
    nn_ops::read(op, &ty).ok()
}

fn source_of(value: Value<'_>) -> Option<Operation<'_>> {
    OperationResult::try_from(value).ok().map(|result| result.owner())
}

pub fn fold<'c>(context: &'c Context, op: Operation<'c>) -> Option<Folded<'c>> {
    let known = |value: Value| {
        let taken = |source: Operation| Some(tensor_type(source.operand(0).ok()?).ok()?.0);
        let source = source_of(value).and_then(|source| Some((host_op(source)?, taken(source))));
        Some(Known { ty: tensor_type(value).ok()?.0, source })
    };
    let (kind, operands) = (host_op(op)?, op.operands().map(known).collect::<Option<Vec<_>>>()?);
    let original = || source_of(op.operand(0).ok()?)?.operand(0).ok();
    Some(match ipu_reference::fold(&kind, &operands)? {
        Fold::Operand(place) => Folded::Value(op.operand(place).ok()?),
        Fold::Undone => Folded::Value(original()?),
        Fold::Constant(value) => {
            Folded::Constant(nn_ops::elements(&Encoder::new(context), &value).ok()?)
        }
        Fold::Skipped => {
            ffi::set_operand(op, 0, original()?);
            Folded::InPlace
        }
    })
}
