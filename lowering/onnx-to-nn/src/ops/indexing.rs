//! Ops that cut, join and pad tensors.

use super::{Results, one};
use crate::builder::{Builder, Value};
use crate::call::{Call, absent, extents, resolve_axes, resolve_axis};
use crate::movement::with_extent;
use ipu_nn::{Op, TensorType};
use itertools::{Itertools, izip};

pub fn concat(builder: &mut Builder, call: &mut Call) -> Results {
    let first = call.value(0)?;
    let ty = first.ty(builder);
    let axis = call.int("axis")?.ok_or_else(|| absent("axis"))?;
    let axis = resolve_axis(axis, ty.rank())?;
    let (mut parts, mut extent) = (Vec::new(), 0);
    for index in 0..call.operand_count() {
        let part = call.value(index)?;
        let own = part.ty(builder);
        let agrees = |other: usize| other == axis || own.shape[other] == ty.shape[other];
        if own.dtype != ty.dtype || own.rank() != ty.rank() || !(0..ty.rank()).all(agrees) {
            return Err(format!("cannot join {ty} and {own} along axis {axis}"));
        }
        extent = own.shape[axis].saturating_add(extent);
        if let Value::Node(part) = part {
            parts.push(part);
        }
    }
    match parts[..] {
        [] => one(Value::empty(TensorType::new(ty.dtype, with_extent(&ty.shape, axis, extent)))?),
        [only] => one(only),
        _ => one(builder.op(Op::Concat { axis }, &parts)?),
    }
}

pub fn slice(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.value(0)?;
    let ty = x.ty(builder);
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
        one(builder.op(Op::Slice { starts, steps, shape }, &[call.operand(0)?])?)
    }
}

/// Clamps as the ONNX specification does. Unlike NumPy, it lets a backward slice
/// that starts before the axis take element 0.
pub fn start_and_count(extent: i64, start: i64, end: i64, step: i64) -> (usize, usize) {
    let [start, end] = [start, end].map(|index| if index < 0 { index + extent } else { index });
    let (start, end) = match step > 0 {
        _ if extent == 0 => (0, 0),
        true => (start.clamp(0, extent), end.clamp(0, extent)),
        false => (start.clamp(0, extent - 1), end.clamp(-1, extent - 1)),
    };
    let distance = ((end - start) * step.signum()).max(0) as u64;
    (start as usize, distance.div_ceil(step.unsigned_abs()) as usize)
}

pub fn split(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.value(0)?;
    let (ty, count) = (x.ty(builder), call.result_count().max(1));
    let axis = resolve_axis(call.int("axis")?.unwrap_or(0), ty.rank())?;
    let whole = ty.shape[axis];
    let declared = if call.opset >= 18 { call.int("num_outputs")? } else { None };
    let lengths = match (call.moved_ints(builder, "split", 1, 13)?, declared) {
        (Some(listed), None) => extents(&listed)?,
        (None, None) => vec![whole / count; count],
        (None, Some(declared)) if declared == count as i64 => {
            let each = whole.div_ceil(count);
            (0..count).map(|part| each.min(whole.saturating_sub(part * each))).collect()
        }
        _ => {
            return Err(
                "num_outputs must be the number of results, and come without lengths".into()
            );
        }
    };
    if lengths.len() != count || lengths.iter().fold(0, |sum, &n| n.saturating_add(sum)) != whole {
        return Err(format!("cannot split axis {axis} of {ty} into {count} parts of {lengths:?}"));
    }
    let mut end = 0;
    let part = |length: usize| {
        end += length;
        match x {
            Value::Node(x) if length > 0 => {
                builder.part(x, axis, end - length..end).map(Value::Node)
            }
            _ => Ok(Value::Empty(TensorType::new(ty.dtype, with_extent(&ty.shape, axis, length)))),
        }
    };
    lengths.into_iter().map(part).collect()
}

pub fn pad(builder: &mut Builder, call: &mut Call) -> Results {
    let mut x = call.operand(0)?;
    let ty = builder.ty(x);
    let pads = call.moved_ints(builder, "pads", 1, 11)?.ok_or("the pads are missing")?;
    let value = match call.opset < 11 {
        true => call.float("value")?.map(|value| builder.float_like(x, value)).transpose()?,
        false => call.optional_operand(2)?.map(|value| builder.reshape(value, [])).transpose()?,
    };
    let axes = match if call.opset >= 18 { call.known_ints(builder, 3)? } else { None } {
        Some(axes) => resolve_axes(&axes, ty.rank())?,
        None => (0..ty.rank()).collect(),
    };
    if pads.len() != 2 * axes.len() {
        return Err(format!("needs {} pads, not {}", 2 * axes.len(), pads.len()));
    }
    // From an index that may lie outside an axis of some extent to the one that it repeats.
    let repeated: Option<fn(i64, i64) -> i64> = match call.string("mode")?.as_deref() {
        None | Some("constant") => None,
        Some("edge") => Some(|index, extent| index.clamp(0, extent - 1)),
        Some("wrap") if call.opset >= 19 => Some(i64::rem_euclid),
        Some("reflect") => Some(|index, extent| {
            let within = index.rem_euclid((2 * extent - 2).max(1));
            within.min(2 * extent - 2 - within)
        }),
        Some(other) => return Err(format!("the mode {other:?} is not supported")),
    };
    for (&axis, &first, &last) in izip!(&axes, &pads, &pads[axes.len()..]) {
        let [start, cut] = [first, last].map(|pad| pad.min(0).unsigned_abs() as usize);
        let kept = start..ty.shape[axis].saturating_sub(cut);
        if kept.is_empty() {
            return Err(format!("removes all of axis {axis}, and empty tensors are not supported"));
        }
        let added = extents(&[first.max(0), last.max(0)])?;
        let (before, inner, extent) = (added[0], kept.len(), added[0] + kept.len() + added[1]);
        x = builder.part(x, axis, kept)?;
        x = match (repeated, value) {
            _ if extent == inner => x,
            (Some(source), _) => {
                builder.take(x, axis, extent, |i| source(i as i64 - before as i64, inner as i64))?
            }
            (None, None) => builder.shifted(x, axis, before, extent)?,
            (None, Some(value)) => builder.shifted_among(x, axis, before, extent, value)?,
        };
    }
    one(x)
}

pub fn center_crop_pad(builder: &mut Builder, call: &mut Call) -> Results {
    let (mut x, wanted) = (call.operand(0)?, call.known_extents(builder, 1)?);
    let shape = builder.shape(x);
    let axes = call.ints("axes")?.unwrap_or_else(|| (0..shape.len() as i64).collect());
    if axes.len() != wanted.len() {
        return Err(format!("needs {} extents, not {}", axes.len(), wanted.len()));
    }
    for (axis, extent) in resolve_axes(&axes, shape.len())?.into_iter().zip(wanted) {
        let margin = shape[axis].abs_diff(extent) / 2;
        x = match extent <= shape[axis] {
            true => builder.part(x, axis, margin..margin + extent)?,
            false => builder.shifted(x, axis, margin, extent)?,
        };
    }
    one(x)
}
