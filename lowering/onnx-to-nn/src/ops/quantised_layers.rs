//! ONNX Runtime's ops on bytes that stand for a float op between a dequantiser and a quantiser.

use super::quantised::{as_integers, integer_product, matrix, real, require_bytes};
use super::{Handler, Results, fused, one};
use crate::call::Call;
use crate::{Fallible, builder::Builder};
use ipu_nn::{NodeId, Unary};
use ipu_ops::{OpDefinition, nn::Softmax};

/// The places of some bytes, their scale and their zero point among the operands.
type Places = [usize; 3];

fn scalar(builder: &mut Builder, call: &mut Call, index: usize) -> Fallible<Option<NodeId>> {
    call.optional_operand(index)?.map(|it| builder.reshape(it, [])).transpose()
}

fn floats(
    builder: &mut Builder,
    call: &mut Call,
    [bytes, scale, zero]: Places,
) -> Fallible<NodeId> {
    require_bytes(call, &[bytes])?;
    let (scale, zero) = (builder.reshape(call.operand(scale)?, [])?, scalar(builder, call, zero)?);
    real(builder, call.operand(bytes)?, scale, zero)
}

/// `handler` on the operands that start at `starts`, each followed by its scale and zero point.
/// Those of the result are at `result`.
pub fn in_floats(
    builder: &mut Builder,
    call: &mut Call,
    starts: &[usize],
    result: usize,
    handler: Handler,
) -> Results {
    let operands = starts.iter().map(|&at| floats(builder, call, [at, at + 1, at + 2]).map(Some));
    let operands = operands.collect::<Fallible<_>>()?;
    let ty = call.typed(*starts.first().ok_or("has too few operands")?).and_then(|it| it.foreign);
    let (scale, zero) =
        (builder.reshape(call.operand(result)?, [])?, scalar(builder, call, result + 1)?);
    call.replace_operands(operands);
    let y = handler(builder, call)?[0].node("the result")?;
    let steps = builder.div(y, scale)?;
    let y = as_integers(builder, steps, zero, ty)?;
    call.give(vec![y])
}

pub fn pool(builder: &mut Builder, call: &mut Call, handler: Handler) -> Results {
    call.only("channels_last", 0)?;
    in_floats(builder, call, &[0], 3, handler)
}

pub fn concat(builder: &mut Builder, call: &mut Call) -> Results {
    let starts = Vec::from_iter((2..call.operand_count()).step_by(3));
    in_floats(builder, call, &starts, 0, super::indexing::concat)
}

/// Its `opset` is that of the `Softmax` that it stands for.
pub fn softmax(builder: &mut Builder, call: &mut Call) -> Results {
    let x = floats(builder, call, [0, 1, 2])?;
    let (shape, axis) = (builder.shape(x), call.axis(-1, builder.ty(x).rank())?);
    let rows = if call.count("opset")? < 13 { builder.merge_from(x, axis)? } else { x };
    let shares = builder.op(Softmax::along(axis).into_op(), &[rows])?;
    let shares = builder.reshape(shares, shape)?;
    // ONNX Runtime divides 1 into a whole number of steps.
    let (unit, scale) = (builder.float_like(x, 1.0)?, builder.reshape(call.operand(3)?, [])?);
    let count = builder.div(unit, scale).and_then(|it| builder.unary(Unary::Floor, it))?;
    let (steps, zero) = (builder.mul(shares, count)?, scalar(builder, call, 4)?);
    let y = as_integers(builder, steps, zero, call.typed(0).and_then(|it| it.foreign))?;
    call.give(vec![y])
}

/// Its operands 2 to 6 are those of the float op as bytes. Scales and zero points follow the mask.
pub fn embed_norm(builder: &mut Builder, call: &mut Call) -> Results {
    let operand = |index| match call.optional_operand(index)? {
        Some(_) if (2..7).contains(&index) => {
            floats(builder, call, [index, index + 6, index + 11]).map(Some)
        }
        other => Ok(other),
    };
    let operands = (0..8).map(operand).collect::<Fallible<_>>()?;
    call.replace_operands(operands);
    fused::embed_norm(builder, call)
}

/// Its result is bytes if it has a scale for them, and otherwise floats.
pub fn gemm(builder: &mut Builder, call: &mut Call) -> Results {
    require_bytes(call, &[0, 3])?;
    let [a, b] = [(0, "transA"), (3, "transB")].map(|(index, name)| {
        let order = if call.flag(name, false)? { [1, 0] } else { [0, 1] };
        let x = call.operand(index)?;
        builder.extents::<2>(x).and_then(|_| builder.transpose(x, order))
    });
    let (b, zero) = (matrix(builder, b?, call.optional_operand(5)?)?, scalar(builder, call, 2)?);
    let sums = integer_product(builder, a?, zero, &b)?;
    let sums = builder.plus(sums, call.optional_operand(6)?)?;
    let own = builder.reshape(call.operand(1)?, [])?;
    let own = builder.scale(own, call.float("alpha")?.unwrap_or(1.0))?;
    let scale = builder.mul(own, call.operand(4)?)?;
    let Some(step) = scalar(builder, call, 7)? else {
        return one(real(builder, sums, scale, None)?);
    };
    let factor = builder.div(scale, step)?;
    let (steps, zero) = (real(builder, sums, factor, None)?, scalar(builder, call, 8)?);
    let y = as_integers(builder, steps, zero, call.typed(8).and_then(|it| it.foreign))?;
    call.give(vec![y])
}
