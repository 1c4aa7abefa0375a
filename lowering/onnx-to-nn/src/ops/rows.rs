//! Softmax and its relatives.

use super::reduce::{self, log_of_summed_powers};
use super::{Results, one};
use crate::call::{Call, resolve_axis};
use crate::{Fallible, builder::Builder, movement::along};
use ipu_nn::{Binary, DType, NodeId};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction, Softmax};

/// `function` takes the rows and their axis.
fn over_rows(
    builder: &mut Builder,
    call: &mut Call,
    function: fn(&mut Builder, NodeId, usize) -> Fallible<NodeId>,
) -> Results {
    let x = call.operand(0)?;
    let shape = builder.shape(x);
    // Before opset 13 it spans `axis` and every later axis.
    let flattens = call.opset < 13;
    let axis = call.int("axis")?.unwrap_or(if flattens { 1 } else { -1 });
    let axis = resolve_axis(axis, shape.len())?;
    let rows = if flattens { builder.merge_from(x, axis)? } else { x };
    let result = function(builder, rows, axis)?;
    one(builder.reshape(result, shape)?)
}

pub fn softmax(builder: &mut Builder, call: &mut Call) -> Results {
    over_rows(builder, call, |builder, x, axis| builder.op(Softmax::along(axis).into_op(), &[x]))
}

pub fn log_softmax(builder: &mut Builder, call: &mut Call) -> Results {
    over_rows(builder, call, log_shares)
}

pub fn log_shares(builder: &mut Builder, x: NodeId, axis: usize) -> Fallible<NodeId> {
    let largest = builder.op(Reduce { kind: Reduction::Max, axis }.into_op(), &[x])?;
    let centred = builder.sub(x, largest)?;
    let total = log_of_summed_powers(builder, centred, &[axis])?;
    builder.sub(centred, total)
}

pub fn hardmax(builder: &mut Builder, call: &mut Call) -> Results {
    over_rows(builder, call, |builder, x, axis| {
        let (ty, best) = (builder.ty(x), reduce::place_of(builder, x, axis, reduce::max, false)?);
        let places = builder.counting(along(DType::F32, ty.rank(), axis, ty.shape[axis]))?;
        let is_best = builder.binary(Binary::Equal, places, best)?;
        builder.cast(is_best, ty.dtype)
    })
}
