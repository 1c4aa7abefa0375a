//! The normalisations.

use super::{Results, one, reduce};
use crate::call::{Call, resolve_axes, resolve_axis};
use crate::{Fallible, builder::Builder, element_type::element_type};
use ipu_nn::{Binary, DType, NodeId, Op, Unary, Window};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, Reduce, Reduction};

pub fn batch_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    call.ignore("momentum");
    let is_training = match call.opset {
        ..7 => !call.flag("is_test", false)?,
        14.. => call.flag("training_mode", false)?,
        _ => false,
    };
    if is_training || call.wants_result(1) {
        return Err("training mode is not supported".into());
    }
    if call.opset < 9 && !call.flag("spatial", true)? {
        return Err("spatial=0 is not supported".into());
    }
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| {
        let vector = builder.per_channel(call.operand(index)?, x)?;
        builder.cast(vector, DType::F32)
    });
    let deviation = deviation(builder, variance?, call.float("epsilon")?.unwrap_or(1e-5))?;
    let factor = builder.binary(Binary::Div, scale?, deviation)?;
    let shift = builder.binary(Binary::Mul, mean?, factor)?;
    let shift = builder.binary(Binary::Sub, bias?, shift)?;
    let wide = builder.widened(x)?;
    let scaled = builder.binary(Binary::Mul, wide, factor)?;
    let y = builder.binary(Binary::Add, scaled, shift)?;
    one(builder.cast(y, builder.ty(x).dtype)?)
}

pub fn rms_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, scale) = (call.operand(0)?, call.operand(1)?);
    let (axis, epsilon) =
        (call.axis(-1, builder.ty(x).rank())?, call.float("epsilon")?.unwrap_or(1e-5));
    check_stash_type(call)?;
    one(rms_norm(builder, x, scale, axis, epsilon)?)
}

pub fn rms_norm(
    builder: &mut Builder,
    x: NodeId,
    scale: NodeId,
    axis: usize,
    epsilon: f32,
) -> Fallible<NodeId> {
    let ty = builder.ty(x);
    let rows = builder.merge_from(x, axis)?;
    let rows = builder.widened(rows)?;
    let squares = builder.binary(Binary::Mul, rows, rows)?;
    let mean = builder.op(Reduce { kind: Reduction::Mean, axis }.into_op(), &[squares])?;
    let root = deviation(builder, mean, epsilon)?;
    let normalised = builder.binary(Binary::Div, rows, root)?;
    let normalised = builder.cast(normalised, builder.ty(scale).dtype)?;
    let normalised = builder.reshape(normalised, ty.shape)?;
    builder.binary_onto(Binary::Mul, normalised, scale)
}

fn check_stash_type(call: &mut Call) -> Fallible<()> {
    if call.int("stash_type")?.is_some_and(|code| element_type(code) != Ok(DType::F32)) {
        return Err("a stash_type other than float32 is not supported".into());
    }
    Ok(())
}

fn deviation(builder: &mut Builder, variance: NodeId, epsilon: f32) -> Fallible<NodeId> {
    let padded = builder.with_float(Binary::Add, variance, epsilon)?;
    builder.unary(Unary::Sqrt, padded)
}

pub fn layer_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, scale, bias) = (call.operand(0)?, call.operand(1)?, call.optional_operand(2)?);
    let ty = builder.ty(x);
    let axis = resolve_axis(call.int("axis")?.unwrap_or(-1), ty.rank())?;
    let epsilon = call.float("epsilon")?.unwrap_or(1e-5);
    check_stash_type(call)?;

    // nn.layer_norm takes one scale and one bias for each element of a row. Any
    // that broadcast otherwise are applied after it.
    let row = &ty.shape[axis..];
    let width = row.iter().product();
    let spans_row = |id: &NodeId| {
        let own = builder.ty(*id);
        own.rank() <= ty.rank() && own.elements() == width && own.shape.ends_with(row)
    };
    let fused_scale = Some(scale).filter(spans_row);
    let fused_bias = fused_scale.and(bias).filter(spans_row);
    let mut row_or = |fused, neutral| match fused {
        Some(id) => builder.reshape(id, [width]),
        None => builder.filled(ty.dtype, width, neutral),
    };
    let (row_scale, row_bias) = (row_or(fused_scale, 1.0)?, row_or(fused_bias, 0.0)?);
    let rows = builder.merge_from(x, axis)?;
    let op = LayerNorm { epsilon }.into_op();
    let normalised = builder.op(op, &[rows, row_scale, row_bias])?;
    let mut y = builder.reshape(normalised, ty.shape.clone())?;
    if fused_scale.is_none() {
        y = builder.binary_onto(Binary::Mul, y, scale)?;
    }
    if let (Some(bias), None) = (bias, fused_bias) {
        y = builder.binary_onto(Binary::Add, y, bias)?;
    }

    let mut results = vec![y.into()];
    if call.wants_result(1) || call.wants_result(2) {
        let shape = [&ty.shape[..axis], &vec![1; row.len()]].concat();
        for statistic in mean_and_inverse_deviation(builder, rows, epsilon)? {
            results.push(builder.reshape(statistic, shape.clone())?.into());
        }
    }
    Ok(results)
}

fn mean_and_inverse_deviation(
    builder: &mut Builder,
    rows: NodeId,
    epsilon: f32,
) -> Fallible<[NodeId; 2]> {
    let average = Reduce { kind: Reduction::Mean, axis: builder.ty(rows).rank() - 1 }.into_op();
    let rows = builder.cast(rows, DType::F32)?;
    let mean = builder.op(average.clone(), &[rows])?;
    let centred = builder.binary(Binary::Sub, rows, mean)?;
    let squares = builder.binary(Binary::Mul, centred, centred)?;
    let variance = builder.op(average, &[squares])?;
    let (unit, deviation) =
        (builder.scalar(DType::F32, 1.0)?, deviation(builder, variance, epsilon)?);
    Ok([mean, builder.binary(Binary::Div, unit, deviation)?])
}

pub fn instance_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let channels = builder.shape(call.operand(0)?).get(1).copied().unwrap_or(1);
    in_groups(builder, call, channels)
}

pub fn group_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    check_stash_type(call)?;
    let groups = call.count("num_groups")?;
    in_groups(builder, call, groups)
}

/// The scale and the bias have a value for each channel or, before opset 21, for each group.
fn in_groups(builder: &mut Builder, call: &mut Call, groups: usize) -> Results {
    let (x, epsilon) = (call.operand(0)?, call.float("epsilon")?.unwrap_or(1e-5));
    let ty = builder.ty(x);
    if !ty.shape.get(1).is_some_and(|channels| channels.is_multiple_of(groups)) {
        return Err(format!("cannot divide the channels of {ty} into {groups} groups"));
    }
    let width = ty.elements() / ty.shape[0] / groups;
    let rows = builder.reshape(x, [ty.shape[0], groups, width])?;
    let (ones, zeros) =
        (builder.filled(ty.dtype, width, 1.0)?, builder.filled(ty.dtype, width, 0.0)?);
    let mut y = builder.op(LayerNorm { epsilon }.into_op(), &[rows, ones, zeros])?;
    if call.opset >= 21 || groups == ty.shape[1] {
        y = builder.reshape(y, ty.shape.clone())?;
    }
    for (index, function) in [(1, Binary::Mul), (2, Binary::Add)] {
        let vector = builder.per_channel(call.operand(index)?, y)?;
        y = builder.binary(function, y, vector)?;
    }
    one(builder.reshape(y, ty.shape)?)
}

pub fn local_response(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, size) = (call.operand(0)?, call.count("size")?);
    let (wide, shape) = (builder.widened(x)?, builder.shape(x));
    let squares = builder.mul(wide, wide)?;
    let windows = vec![Window { axis: 1, stride: 1, dilation: 1, before: (size - 1) / 2 }];
    let (batch, rest) = shape.split_first().ok_or("needs a batch and channels")?;
    let near =
        builder.op(Op::Windows { windows, shape: [&[*batch, size], rest].concat() }, &[squares])?;
    let sums = reduce::sum(builder, near, &[1])?;
    let sums = builder.reshape(sums, shape)?;
    let (alpha, bias) = (call.float("alpha")?.unwrap_or(1e-4), call.float("bias")?.unwrap_or(1.0));
    let base = builder.affine(sums, alpha / size as f32, bias)?;
    let divisor = builder.with_float(Binary::Pow, base, call.float("beta")?.unwrap_or(0.75))?;
    one(builder.mixed_binary(Binary::Div, x, divisor)?)
}

/// A row of zeros stays as it is.
pub fn lp_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let (wide, axes) = (builder.widened(x)?, [call.axis(-1, builder.ty(x).rank())?]);
    let norm = match call.int("p")?.unwrap_or(2) {
        1 => reduce::l1(builder, wide, &axes)?,
        2 => reduce::l2(builder, wide, &axes)?,
        other => return Err(format!("p must be 1 or 2, not {other}")),
    };
    let divisor = builder.with_float(Binary::Max, norm, f32::MIN_POSITIVE)?;
    one(builder.mixed_binary(Binary::Div, x, divisor)?)
}

pub fn mean_variance(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let mut axes =
        resolve_axes(&call.ints("axes")?.unwrap_or(vec![0, 2, 3]), builder.ty(x).rank())?;
    axes.sort_unstable();
    let wide = builder.widened(x)?;
    let mean = reduce::mean(builder, wide, &axes)?;
    let centred = builder.sub(wide, mean)?;
    let squares = builder.mul(centred, centred)?;
    let variance = reduce::mean(builder, squares, &axes)?;
    let deviation = builder.unary(Unary::Sqrt, variance)?;
    let divisor = builder.with_float(Binary::Add, deviation, 1e-9)?;
    let y = builder.div(centred, divisor)?;
    one(builder.cast(y, builder.ty(x).dtype)?)
}
