//! Softmax and the normalisations.

use super::reduce::log_of_summed_powers;
use super::{Results, one};
use crate::call::{Call, resolve_axis};
use crate::{Fallible, builder::Builder, element_type::element_type};
use ipu_nn::{Binary, DType, NodeId, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, Reduce, Reduction, Softmax};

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
    over_rows(builder, call, |builder, x, axis| {
        let largest = builder.op(Reduce { kind: Reduction::Max, axis }.into_op(), &[x])?;
        let centred = builder.binary(Binary::Sub, x, largest)?;
        let total = log_of_summed_powers(builder, centred, &[axis])?;
        builder.binary(Binary::Sub, centred, total)
    })
}

pub fn batch_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    call.ignore("momentum");
    if call.opset >= 14 && call.flag("training_mode", false)? || call.wants_result(1) {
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
    let ty = builder.ty(x);
    let axis = resolve_axis(call.int("axis")?.unwrap_or(-1), ty.rank())?;
    check_stash_type(call)?;
    let rows = builder.merge_from(x, axis)?;
    let rows = builder.widened(rows)?;
    let squares = builder.binary(Binary::Mul, rows, rows)?;
    let mean = builder.op(Reduce { kind: Reduction::Mean, axis }.into_op(), &[squares])?;
    let root = deviation(builder, mean, call.float("epsilon")?.unwrap_or(1e-5))?;
    let normalised = builder.binary(Binary::Div, rows, root)?;
    let normalised = builder.cast(normalised, builder.ty(scale).dtype)?;
    let normalised = builder.reshape(normalised, ty.shape)?;
    one(builder.binary_onto(Binary::Mul, normalised, scale)?)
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
