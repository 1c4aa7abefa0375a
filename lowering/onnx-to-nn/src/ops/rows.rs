//! Reductions, softmax and layer normalisation.

use super::{Results, one};
use crate::call::{Call, resolve_axes, resolve_axis};
use crate::{Fallible, builder::Builder, element_type::element_type};
use ipu_nn::{Binary, DType, Float, NodeId, Op, Reduction, Unary};

pub fn reduce(builder: &mut Builder, call: &mut Call, kind: Reduction) -> Results {
    let x = call.operand(0)?;
    let shape = builder.shape(x);
    let operand_since = if kind == Reduction::Sum { 13 } else { 18 };
    let listed = call.moved_ints(builder, "axes", 1, operand_since)?.unwrap_or_default();
    let keeps_axes = call.flag("keepdims", true)?;
    let none_means_none =
        call.opset >= operand_since && call.flag("noop_with_empty_axes", false)?;
    let mut axes = resolve_axes(&listed, shape.len())?;
    if axes.is_empty() && !none_means_none {
        axes.extend(0..shape.len());
    }
    axes.sort_unstable();
    // A partial sum can overflow f16 where the whole does not.
    let dtype = builder.ty(x).dtype;
    let working = if dtype == DType::F16 && axes.len() > 1 { DType::F32 } else { dtype };
    let mut reduced = builder.cast(x, working)?;
    for &axis in axes.iter().rev() {
        reduced = builder.op(Op::Reduce { kind, axis }, &[reduced])?;
    }
    let reduced = builder.cast(reduced, dtype)?;
    if keeps_axes {
        return one(reduced);
    }
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    one(builder.reshape(reduced, kept.map(|axis| shape[axis]).collect::<Vec<_>>())?)
}

pub fn softmax(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let shape = builder.shape(x);
    // Before opset 13 it spans `axis` and every later axis.
    let flattens = call.opset < 13;
    let axis = call.int("axis")?.unwrap_or(if flattens { 1 } else { -1 });
    let axis = resolve_axis(axis, shape.len())?;
    let rows = if flattens { builder.merge_from(x, axis)? } else { x };
    let result = builder.op(Op::Softmax { axis }, &[rows])?;
    one(builder.reshape(result, shape)?)
}

pub fn layer_normalization(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, scale, bias) = (call.operand(0)?, call.operand(1)?, call.optional_operand(2)?);
    let ty = builder.ty(x);
    let axis = resolve_axis(call.int("axis")?.unwrap_or(-1), ty.rank())?;
    let epsilon = call.float("epsilon")?.unwrap_or(1e-5);
    if call.int("stash_type")?.is_some_and(|code| element_type(code) != Ok(DType::F32)) {
        return Err("a stash_type other than float32 is not supported".into());
    }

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
    let op = Op::LayerNorm { epsilon: Float::new(epsilon) };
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
    let average = Op::Reduce { kind: Reduction::Mean, axis: builder.ty(rows).rank() - 1 };
    let rows = builder.cast(rows, DType::F32)?;
    let mean = builder.op(average.clone(), &[rows])?;
    let centred = builder.binary(Binary::Sub, rows, mean)?;
    let squares = builder.binary(Binary::Mul, centred, centred)?;
    let variance = builder.op(average, &[squares])?;
    let (epsilon, unit) = (builder.scalar(DType::F32, epsilon)?, builder.scalar(DType::F32, 1.0)?);
    let padded = builder.binary(Binary::Add, variance, epsilon)?;
    let deviation = builder.op(Op::Unary(Unary::Sqrt), &[padded])?;
    Ok([mean, builder.binary(Binary::Div, unit, deviation)?])
}
