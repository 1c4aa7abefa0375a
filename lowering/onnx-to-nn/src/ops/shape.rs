//! Ops that regroup, reorder or repeat axes.

use super::{Results, one};
use crate::builder::{Builder, Value};
use crate::call::{Call, resolve_axes, resolve_axis};
use crate::movement::with_extent;
use ipu_nn::{MAX_RANK, TensorType, broadcast_shapes};
use itertools::Itertools;

pub fn reshape(builder: &mut Builder, call: &mut Call) -> Results {
    let ty = call.value(0)?.ty(builder);
    let wanted = call.known_ints(builder, 1)?.ok_or("the shape is missing")?;
    let zero_is_literal = call.opset >= 14 && call.flag("allowzero", false)?;
    let refuse = |why: &str| format!("cannot reshape {ty} to {wanted:?}: {why}");
    let extents = wanted.iter().enumerate().map(|(axis, &extent)| match extent {
        -1 => Ok(1),
        0 if zero_is_literal => Ok(0),
        0 => ty.shape.get(axis).copied().ok_or_else(|| refuse("a 0 has no extent to copy")),
        _ => usize::try_from(extent).map_err(|_| refuse("an extent is negative")),
    });
    let mut result = TensorType { shape: extents.try_collect()?, ..ty };
    let inferred = wanted.iter().positions(|&extent| extent == -1).at_most_one();
    if let Some(axis) = inferred.map_err(|_| refuse("only one extent may be -1"))? {
        let extent = ty.elements().checked_div(result.elements());
        result.shape[axis] = extent.ok_or_else(|| refuse("a -1 beside a 0 could be anything"))?;
    }
    if result.elements() != ty.elements() {
        return Err(refuse("the numbers of elements differ"));
    }
    match result.elements() {
        0 => one(Value::empty(result)?),
        _ => one(builder.reshape(call.operand(0)?, result.shape)?),
    }
}

pub fn flatten(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let shape = builder.shape(x);
    let split = match call.int("axis")?.unwrap_or(1) {
        end if end == shape.len() as i64 => shape.len(),
        axis => resolve_axis(axis, shape.len())?,
    };
    one(builder.reshape(x, [&shape[..split], &shape[split..]].map(|part| part.iter().product()))?)
}

pub fn squeeze(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let ty = builder.ty(x);
    let axes = match call.moved_ints(builder, "axes", 1, 13)? {
        Some(axes) => resolve_axes(&axes, ty.rank())?,
        None => ty.shape.iter().positions(|&extent| extent == 1).collect(),
    };
    if let Some(axis) = axes.iter().find(|&&axis| ty.shape[axis] != 1) {
        return Err(format!("axis {axis} of {ty} does not have extent 1"));
    }
    let kept = (0..ty.rank()).filter(|axis| !axes.contains(axis));
    one(builder.reshape(x, kept.map(|axis| ty.shape[axis]).collect_vec())?)
}

pub fn unsqueeze(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let mut shape = builder.shape(x);
    let axes = call.moved_ints(builder, "axes", 1, 13)?.ok_or("the axes are missing")?;
    let rank = shape.len() + axes.len();
    if rank > MAX_RANK {
        return Err(format!("the result has {rank} axes; the limit is {MAX_RANK}"));
    }
    resolve_axes(&axes, rank)?.into_iter().sorted().for_each(|axis| shape.insert(axis, 1));
    one(builder.reshape(x, shape)?)
}

pub fn transpose(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let rank = builder.ty(x).rank();
    let permutation = match call.ints("perm")? {
        Some(axes) => resolve_axes(&axes, rank)?,
        None => (0..rank).rev().collect(),
    };
    one(builder.transpose(x, permutation)?)
}

pub fn expand(builder: &mut Builder, call: &mut Call) -> Results {
    let (ty, wanted) = (call.value(0)?.ty(builder), call.known_extents(builder, 1)?);
    let shape = broadcast_shapes(&ty.shape, &wanted);
    let shape = shape.ok_or_else(|| format!("cannot broadcast {ty} to {wanted:?}"))?;
    match shape.contains(&0) {
        true => one(Value::empty(TensorType { shape, ..ty })?),
        false => one(builder.broadcast(call.operand(0)?, &shape)?),
    }
}

pub fn tile(builder: &mut Builder, call: &mut Call) -> Results {
    let (ty, repeats) = (call.value(0)?.ty(builder), call.known_extents(builder, 1)?);
    if repeats.len() != ty.rank() {
        return Err(format!("needs a count for each axis of {ty}"));
    }
    let shape = ty.shape.iter().zip(&repeats).map(|(own, &count)| own.saturating_mul(count));
    let result = TensorType::new(ty.dtype, shape.collect_vec());
    if result.elements() == 0 {
        return one(Value::empty(result)?);
    }
    let mut x = call.operand(0)?;
    for (axis, count) in repeats.into_iter().enumerate().filter(|(_, count)| *count != 1) {
        let shape = builder.shape(x);
        let copies = |count| [&shape[..axis], &[count], &shape[axis..]].concat();
        let once = builder.reshape(x, copies(1))?;
        let all = builder.broadcast(once, &copies(count))?;
        x = builder.reshape(all, with_extent(&shape, axis, count * shape[axis]))?;
    }
    one(x)
}

pub fn depth_to_space(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, block) = (call.operand(0)?, call.count("blocksize")?);
    let [batch, depth, height, width] = builder.extents(x)?;
    let channels = depth / block / block;
    let (split, order) = match call.string("mode")?.as_deref() {
        None | Some("DCR") => ([block, block, channels], [0, 3, 4, 1, 5, 2]),
        Some("CRD") => ([channels, block, block], [0, 1, 4, 2, 5, 3]),
        Some(other) => return Err(format!("the mode {other:?} is not supported")),
    };
    let blocks = builder.reshape(x, [&[batch], &split[..], &[height, width]].concat())?;
    let moved = builder.transpose(blocks, order)?;
    one(builder.reshape(moved, [batch, channels, height * block, width * block])?)
}

pub fn space_to_depth(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, block) = (call.operand(0)?, call.count("blocksize")?);
    let [batch, channels, height, width] = builder.extents(x)?;
    let blocks =
        builder.reshape(x, [batch, channels, height / block, block, width / block, block])?;
    let moved = builder.transpose(blocks, [0, 3, 5, 1, 2, 4])?;
    one(builder.reshape(moved, [batch, channels * block * block, height / block, width / block])?)
}
