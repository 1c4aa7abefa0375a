//! Ops that select and join elements.

use super::{Results, one};
use crate::builder::{Builder, Value};
use crate::call::{Call, resolve_axes, resolve_axis};
use ipu_nn::{Op, TensorType};
use itertools::{Itertools, izip};

pub fn gather(builder: &mut Builder, call: &mut Call) -> Results {
    let (table, indices) = (call.operand(0)?, call.operand(1)?);
    let shape = builder.shape(table);
    let axis = resolve_axis(call.int("axis")?.unwrap_or(0), shape.len())?;
    let result = builder.op(Op::Gather { axis, partials: None }, &[table, indices])?;
    let rows = shape[axis] as i64;
    let known = builder.known(indices).map(|tensor| tensor.to_i64()).unwrap_or_default();
    match known.iter().find(|index| !(-rows..rows).contains(index)) {
        Some(index) => Err(format!("index {index} is out of range for a table of {rows} rows")),
        None => one(result),
    }
}

pub fn concat(builder: &mut Builder, call: &mut Call) -> Results {
    let first = call.value(0)?;
    let ty = first.ty(builder);
    let axis = call.int("axis")?.ok_or("the attribute \"axis\" is missing")?;
    let axis = resolve_axis(axis, ty.rank())?;
    let mut parts = Vec::new();
    for index in 0..call.operand_count() {
        let part = call.value(index)?;
        let own = part.ty(builder);
        let agrees = |other: usize| other == axis || own.shape[other] == ty.shape[other];
        if own.dtype != ty.dtype || own.rank() != ty.rank() || !(0..ty.rank()).all(agrees) {
            return Err(format!("cannot join {ty} and {own} along axis {axis}"));
        }
        if own.shape[axis] > 0 {
            parts.push(call.operand(index)?);
        }
    }
    match parts[..] {
        [] => one(first),
        [only] => one(only),
        _ => one(builder.op(Op::Concat { axis }, &parts)?),
    }
}

pub fn slice(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let ty = builder.ty(x);
    let firsts = call.moved_ints(builder, "starts", 1, 10)?.ok_or("the starts are missing")?;
    let ends = call.moved_ints(builder, "ends", 2, 10)?.ok_or("the ends are missing")?;
    let axes = call.moved_ints(builder, "axes", 3, 10)?;
    let axes = axes.unwrap_or_else(|| (0..firsts.len() as i64).collect());
    let strides = if call.opset >= 10 { call.known_ints(builder, 4)? } else { None };
    let strides = strides.unwrap_or_else(|| vec![1; firsts.len()]);
    if ![&firsts, &ends, &axes, &strides].map(Vec::len).iter().all_equal() {
        return Err("starts, ends, axes and steps must be equally long".into());
    }
    if strides.contains(&0) {
        return Err("a step is 0".into());
    }

    let (mut starts, mut steps) = (vec![0; ty.rank()], vec![1; ty.rank()]);
    let mut shape = ty.shape.clone();
    for (axis, first, end, step) in izip!(resolve_axes(&axes, ty.rank())?, firsts, ends, strides) {
        (starts[axis], shape[axis]) = start_and_count(ty.shape[axis] as i64, first, end, step);
        // Later stages should not meet a huge step that is never taken.
        steps[axis] = if shape[axis] > 1 { step } else { 1 };
    }
    if shape.contains(&0) {
        one(Value::Empty(TensorType { shape, ..ty }))
    } else if shape == ty.shape && steps.iter().all(|&step| step == 1) {
        one(x)
    } else {
        one(builder.op(Op::Slice { starts, steps, shape }, &[x])?)
    }
}

/// Clamps as the ONNX specification does. Unlike NumPy, it lets a backward slice
/// that starts before the axis take element 0.
fn start_and_count(extent: i64, start: i64, end: i64, step: i64) -> (usize, usize) {
    let [start, end] = [start, end].map(|index| if index < 0 { index + extent } else { index });
    let (start, end) = match step > 0 {
        true => (start.clamp(0, extent), end.clamp(0, extent)),
        false => (start.clamp(0, extent - 1), end.clamp(-1, extent - 1)),
    };
    let distance = ((end - start) * step.signum()).max(0) as u64;
    (start as usize, distance.div_ceil(step.unsigned_abs()) as usize)
}
