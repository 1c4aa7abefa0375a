//! Ops on quantised integers.

use super::convolution::{convolve, with_bias};
use super::exact::{BYTE, EXACT, Multiplier};
use super::product::multiply_with;
use super::{Results, activation::bounded, one, reduce};
use crate::call::Call;
use crate::foreign::{Foreign, held_as};
use crate::movement::{along, with_extent};
use crate::scope::Typed;
use crate::{Fallible, arithmetic::Sums, builder::Builder};
use ipu_nn::{Binary, DType, NodeId};

/// Shapes a scale or a zero point to broadcast over `shape`: it has one value, or one for each
/// index of `axis`, or one for each block of that.
pub fn spread(
    builder: &mut Builder,
    values: NodeId,
    shape: &[usize],
    axis: i64,
    block: Option<usize>,
) -> Fallible<NodeId> {
    let own = builder.ty(values);
    if own.elements() == 1 {
        return builder.reshape(values, []);
    }
    let axis = crate::call::resolve_axis(axis, shape.len())?;
    let Some(block) = block else {
        return builder.reshape(values, along(own.dtype, shape.len(), axis, shape[axis]).shape);
    };
    let blocks = shape[axis].div_ceil(block);
    let apart = builder
        .reshape(values, with_extent(shape, axis, blocks))
        .and_then(|it| builder.unsqueeze(it, axis + 1))?;
    let repeated = builder
        .broadcast(apart, &with_extent(&builder.shape(apart), axis + 1, block.min(shape[axis])))?;
    let repeated =
        builder.reshape(repeated, with_extent(shape, axis, blocks * block.min(shape[axis])))?;
    builder.part(repeated, axis, 0..shape[axis])
}

fn scale_and_zero(
    builder: &mut Builder,
    call: &mut Call,
    x: NodeId,
) -> Fallible<(NodeId, Option<NodeId>)> {
    let (shape, axis, block) =
        (builder.shape(x), call.int("axis")?.unwrap_or(1), call.optional_count("block_size")?);
    let scale = spread(builder, call.operand(1)?, &shape, axis, block)?;
    Ok((
        scale,
        call.optional_operand(2)?.map(|it| spread(builder, it, &shape, axis, block)).transpose()?,
    ))
}

/// Rounds f32 steps, adds the zero point, and saturates.
pub fn as_integers(
    builder: &mut Builder,
    steps: NodeId,
    zero: Option<NodeId>,
    ty: Option<Foreign>,
) -> Fallible<Typed> {
    let range = ty.and_then(Foreign::range).ok_or("results of this type are not supported")?;
    // A sum this large has no digits left for a fraction.
    let (span, shift) = ((range.end() - range.start()) as f32, 0.75 * EXACT);
    let near = bounded(builder, steps, -span, span)?;
    let raised = builder.with_float(Binary::Add, near, shift)?;
    let whole = builder.cast(raised, DType::I32)?;
    let offset = builder.integer(DType::I32, -shift as i64)?;
    let offset = zero.map_or(Ok(offset), |zero| builder.add(zero, offset))?;
    let shifted = builder.add(whole, offset)?;
    Ok(Typed::new(builder.clamp(shifted, range)?, ty))
}

pub fn quantize(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let (scale, zero) = scale_and_zero(builder, call, x)?;
    call.ignore("saturate");
    let declared = call
        .int("output_dtype")?
        .filter(|&it| it != 0)
        .map(|it| held_as(it).map(|_| Foreign::of(it)))
        .transpose()?;
    let ty = call.typed(2).map(|it| it.foreign).or(declared).unwrap_or(Some(Foreign::UINT8));
    let dtype =
        call.int("precision")?.filter(|&it| it != 0).map_or(builder.float_type(scale), held_as)?;
    let (x, scale) = (builder.cast(x, dtype)?, builder.cast(scale, dtype)?);
    let steps = builder.div(x, scale).and_then(|it| builder.widened(it))?;
    let y = as_integers(builder, steps, zero, ty)?;
    call.give(vec![y])
}

fn centred(builder: &mut Builder, x: NodeId, zero: Option<NodeId>) -> Fallible<NodeId> {
    zero.map_or(Ok(x), |zero| builder.binary_onto(Binary::Sub, x, zero))
}

/// `(x - zero)·scale`, in f32.
pub fn real(
    builder: &mut Builder,
    x: NodeId,
    scale: NodeId,
    zero: Option<NodeId>,
) -> Fallible<NodeId> {
    let steps = centred(builder, x, zero)?;
    let (steps, scale) = (builder.cast(steps, DType::F32)?, builder.widened(scale)?);
    builder.binary_onto(Binary::Mul, steps, scale)
}

pub fn dequantize(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let (scale, zero) = scale_and_zero(builder, call, x)?;
    let dtype = call
        .int("output_dtype")?
        .filter(|&it| it != 0)
        .map_or(builder.float_type(scale), held_as)?;
    let y = real(builder, x, scale, zero).and_then(|y| builder.cast(y, dtype))?;
    call.give(vec![y.into()])
}

/// The largest element of all. One tile reduces a row, so long rows are cut to give more tiles work.
fn largest(builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    const SHORT_ROW: usize = 128;
    let mut shape = builder.shape(x);
    let length = shape.pop().unwrap_or(1);
    let mut widths = (SHORT_ROW / 4..=SHORT_ROW).rev();
    let width = widths.find(|&it| length.is_multiple_of(it)).unwrap_or(length);
    let rows = builder.reshape(x, [shape.iter().product(), length / width, width])?;
    reduce::max(builder, rows, &[0, 1, 2]).and_then(|it| builder.reshape(it, []))
}

/// `x` as bytes that span its range, their scale, and their zero point.
fn dynamically(builder: &mut Builder, x: NodeId) -> Fallible<[NodeId; 3]> {
    let x = builder.widened(x)?;
    let extreme = |builder: &mut Builder, x| {
        let largest = largest(builder, x)?;
        builder.with_float(Binary::Max, largest, 0.0)
    };
    let negated = builder.negate(x)?;
    let (above, below) = (extreme(builder, x)?, extreme(builder, negated)?);
    let span = builder.add(above, below)?;
    let (is_flat, step) = (
        builder.with_float(Binary::Equal, span, 0.0)?,
        builder.with_float(Binary::Div, span, BYTE as f32)?,
    );
    let scale = builder.float_like(x, 1.0).and_then(|one| builder.select(is_flat, one, step))?;
    let mut bytes = |x, zero| {
        let steps = builder.div(x, scale)?;
        as_integers(builder, steps, zero, Some(Foreign::UINT8))?.value.node("the bytes")
    };
    let zero = bytes(below, None)?;
    Ok([bytes(x, Some(zero))?, scale, zero])
}

pub fn dynamic_quantize(builder: &mut Builder, call: &mut Call) -> Results {
    let [y, scale, zero] = dynamically(builder, call.operand(0)?)?;
    call.give(vec![
        Typed::new(y, Some(Foreign::UINT8)),
        scale.into(),
        Typed::new(zero, Some(Foreign::UINT8)),
    ])
}

/// A vector of the left operand's has a value for each of its rows.
fn by_rows(builder: &mut Builder, values: NodeId) -> Fallible<NodeId> {
    match builder.shape(values)[..] {
        [1] => builder.reshape(values, []),
        [rows] => builder.reshape(values, [rows, 1]),
        _ => Ok(values),
    }
}

pub fn require_bytes(call: &mut Call, indices: &[usize]) -> Fallible<()> {
    let mut types = indices.iter().map(|&index| call.typed(index).and_then(|it| it.foreign));
    types
        .all(|it| matches!(it, Some(Foreign::Integer { bits: 8, .. })))
        .then_some(())
        .ok_or_else(|| "operands other than int8 and uint8 are not supported".into())
}

/// The right operand of a `MatMul`.
pub fn matrix(builder: &mut Builder, bytes: NodeId, zero: Option<NodeId>) -> Fallible<Multiplier> {
    let last = builder.ty(bytes).rank().checked_sub(1).ok_or("cannot multiply by a scalar")?;
    let centred = centred(builder, bytes, zero)?;
    Multiplier::new(builder, centred, &[last.saturating_sub(1)])
}

pub fn integer_product(
    builder: &mut Builder,
    bytes: NodeId,
    zero: Option<NodeId>,
    matrix: &Multiplier,
) -> Fallible<NodeId> {
    let zero = zero.map(|it| by_rows(builder, it)).transpose()?;
    let centred = centred(builder, bytes, zero)?;
    matrix.apply(builder, centred, |builder, a, b| multiply_with(builder, a, b, Sums::Wide))
}

/// `operands` are the places of the two matrices, and `zeros` those of their zero points.
fn given_product(
    builder: &mut Builder,
    call: &mut Call,
    operands: [usize; 2],
    zeros: [usize; 2],
) -> Fallible<NodeId> {
    require_bytes(call, &operands)?;
    let matrix = matrix(builder, call.operand(operands[1])?, call.optional_operand(zeros[1])?)?;
    integer_product(builder, call.operand(operands[0])?, call.optional_operand(zeros[0])?, &matrix)
}

fn given_convolution(
    builder: &mut Builder,
    call: &mut Call,
    operands: [usize; 2],
    zeros: [usize; 2],
) -> Fallible<NodeId> {
    require_bytes(call, &operands)?;
    let mut sides = [0; 2];
    for (side, axis) in [1, 0].into_iter().enumerate() {
        let x = call.operand(operands[side])?;
        let zero = call
            .optional_operand(zeros[side])?
            .map(|it| spread(builder, it, &builder.shape(x), axis, None));
        sides[side] = centred(builder, x, zero.transpose()?)?;
    }
    let summed = Vec::from_iter(1..builder.ty(sides[1]).rank());
    let filters = Multiplier::new(builder, sides[1], &summed)?;
    filters.apply(builder, sides[0], |builder, x, w| convolve(builder, call, x, w, Sums::Wide))
}

pub fn mat_mul_integer(builder: &mut Builder, call: &mut Call) -> Results {
    let y = given_product(builder, call, [0, 1], [2, 3])?;
    call.give(vec![y.into()])
}

pub fn conv_integer(builder: &mut Builder, call: &mut Call) -> Results {
    let y = given_convolution(builder, call, [0, 1], [2, 3])?;
    call.give(vec![y.into()])
}

/// The end of a QLinear op, whose operands 6 and 7 are its result's scale and zero point.
fn requantised(
    builder: &mut Builder,
    call: &mut Call,
    sums: NodeId,
    scales: [NodeId; 2],
) -> Results {
    let (a, b, own) = (
        builder.widened(scales[0])?,
        builder.widened(scales[1])?,
        builder.widened(call.operand(6)?)?,
    );
    let factor = builder.mul(a, b).and_then(|it| builder.div(it, own))?;
    let steps = real(builder, sums, factor, None)?;
    let y = as_integers(
        builder,
        steps,
        Some(call.operand(7)?),
        call.typed(7).and_then(|it| it.foreign),
    )?;
    call.give(vec![y])
}

pub fn linear_mat_mul(builder: &mut Builder, call: &mut Call) -> Results {
    let sums = given_product(builder, call, [0, 3], [2, 5])?;
    let scales = [by_rows(builder, call.operand(1)?)?, call.operand(4)?];
    requantised(builder, call, sums, scales)
}

pub fn linear_conv(builder: &mut Builder, call: &mut Call) -> Results {
    let sums = given_convolution(builder, call, [0, 3], [2, 5])?;
    let sums = with_bias(builder, sums, call.optional_operand(8)?)?;
    let scales =
        [call.operand(1)?, spread(builder, call.operand(4)?, &builder.shape(sums), 1, None)?];
    requantised(builder, call, sums, scales)
}

/// The product of operands 0 and 1 as floats. `scales` and `zeros` are the places of theirs.
pub fn scaled_product(
    builder: &mut Builder,
    call: &mut Call,
    scales: [usize; 2],
    zeros: [usize; 2],
) -> Fallible<NodeId> {
    let (sums, a_scale) =
        (given_product(builder, call, [0, 1], zeros)?, by_rows(builder, call.operand(scales[0])?)?);
    let scale = builder.mul(a_scale, call.operand(scales[1])?)?;
    real(builder, sums, scale, None).and_then(|y| builder.cast(y, builder.ty(scale).dtype))
}

pub fn mat_mul_integer_to_float(builder: &mut Builder, call: &mut Call) -> Results {
    let y = scaled_product(builder, call, [2, 3], [4, 5])?;
    let y = builder.plus(y, call.optional_operand(6)?)?;
    call.give(vec![y.into()])
}

/// A matrix of bytes that multiplies floats, which are quantised for each product.
pub struct DynamicProduct {
    multiplier: Multiplier,
    scale: NodeId,
}

impl DynamicProduct {
    pub fn new(
        builder: &mut Builder,
        bytes: NodeId,
        scale: NodeId,
        zero: Option<NodeId>,
    ) -> Fallible<Self> {
        Ok(Self { multiplier: matrix(builder, bytes, zero)?, scale })
    }

    pub fn apply(&self, builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
        let [bytes, scale, zero] = dynamically(builder, x)?;
        let sums = integer_product(builder, bytes, Some(zero), &self.multiplier)?;
        let scale = builder.mul(scale, self.scale)?;
        real(builder, sums, scale, None)
    }
}

pub fn dynamic_mat_mul(builder: &mut Builder, call: &mut Call) -> Results {
    require_bytes(call, &[1])?;
    let (bytes, scale, zero) = (call.operand(1)?, call.operand(2)?, call.optional_operand(3)?);
    let y = DynamicProduct::new(builder, bytes, scale, zero)?.apply(builder, call.operand(0)?)?;
    one(builder.plus(y, call.optional_operand(4)?)?)
}
