//! Ops that write at places that are data.
//!
//! No address on the chip can depend on data, so each element of the result looks for what is
//! written to it. Where the places are known ahead, that is a look-up.

use super::lookup::{checked, elements_at, row_major};
use super::reduce::{self, Reducer};
use super::{Results, one};
use crate::call::Call;
use crate::movement::{along, with_extent};
use crate::{Fallible, builder::Builder, growing};
use ipu_nn::{Binary, DType, NodeId, TensorType};
use itertools::Itertools;

/// Known places that are written more often than this are treated as unknown ones.
const MOST_ROUNDS: usize = 8;

/// How an update meets what is there. With none, the last update takes its place.
fn reduction(call: &mut Call) -> Fallible<Option<(Binary, Reducer)>> {
    Ok(match if call.opset >= 16 { call.string("reduction")? } else { None }.as_deref() {
        None | Some("none") => None,
        Some("add") => Some((Binary::Add, reduce::sum)),
        Some("mul") => Some((Binary::Mul, reduce::product)),
        Some("max") => Some((Binary::Max, reduce::max)),
        Some("min") => Some((Binary::Min, reduce::min)),
        Some(other) => return Err(format!("the reduction {other:?} is not supported")),
    })
}

pub fn scatter_nd(builder: &mut Builder, call: &mut Call) -> Results {
    let (data, indices, updates) = (call.operand(0)?, call.operand(1)?, call.operand(2)?);
    let (shape, own, reduction) = (builder.shape(data), builder.shape(indices), reduction(call)?);
    let parts =
        own.split_last().and_then(|(&depth, outer)| Some((outer, shape.split_at_checked(depth)?)));
    let parts =
        parts.filter(|(outer, (_, rest))| builder.shape(updates) == [*outer, *rest].concat());
    let (outer, (leading, rest)) = parts
        .ok_or_else(|| format!("cannot write {} to {shape:?} at {own:?}", builder.ty(updates)))?;
    let mut coordinates = Vec::new();
    for (index, &extent) in leading.iter().enumerate() {
        let column = builder.at_index(indices, outer.len(), index)?;
        coordinates.push(checked(builder, column, extent)?);
    }
    let places = row_major(builder, &coordinates, leading)?;
    let [rows, count, width] = [leading, outer, rest].map(|extents| extents.iter().product());
    let known = builder.evaluate(places)?.map(|it| it.to_i64());
    if reduction.is_none()
        && known.as_ref().is_some_and(|all| all.iter().copied().eq(0..rows as i64))
    {
        return one(builder.reshape(updates, shape)?);
    }
    let (data, updates) =
        (builder.reshape(data, [1, rows, width])?, builder.reshape(updates, [1, count, width])?);
    let places = builder.reshape(places, [1, count, 1])?;
    let result = match known.and_then(|places| rounds(&places)) {
        Some(rounds) => at_known_rows(builder, data, &rounds, updates, reduction)?,
        None => at_any_rows(builder, [data, places, updates], reduction)?,
    };
    one(builder.reshape(result, shape)?)
}

pub fn scatter_elements(builder: &mut Builder, call: &mut Call) -> Results {
    let (data, indices, mut updates) = (call.operand(0)?, call.operand(1)?, call.operand(2)?);
    let (shape, own, reduction) = (builder.shape(data), builder.shape(indices), reduction(call)?);
    let axis = call.axis(0, shape.len())?;
    let fits = |other: usize| other == axis || own[other] <= shape[other];
    if own.len() != shape.len() || own != builder.shape(updates) || !(0..own.len()).all(fits) {
        return Err(format!("cannot write {} to {shape:?} at {own:?}", builder.ty(updates)));
    }
    let (mut places, nowhere) =
        (checked(builder, indices, shape[axis])?, builder.integer(DType::I32, -1)?);
    for other in (0..own.len()).filter(|&it| it != axis && own[it] < shape[it]) {
        places = builder.shifted_among(places, other, 0, shape[other], nowhere)?;
        updates = builder.shifted(updates, other, 0, shape[other])?;
    }
    let [outer, inner] =
        [&shape[..axis], &shape[axis + 1..]].map(|extents| extents.iter().product());
    let [data, places, updates] = [data, places, updates]
        .map(|it| builder.reshape(it, [outer, builder.shape(it)[axis], inner]));
    let result = at_any_rows(builder, [data?, places?, updates?], reduction)?;
    one(builder.reshape(result, shape)?)
}

/// Pairs of a row and an update, in rounds that write no row twice.
fn rounds(places: &[i64]) -> Option<Vec<Vec<(i64, usize)>>> {
    let by_row = places.iter().copied().zip(0..).sorted().collect_vec();
    let by_row = by_row.chunk_by(|a, b| a.0 == b.0).collect_vec();
    let count = by_row.iter().map(|it| it.len()).max().filter(|&it| it <= MOST_ROUNDS)?;
    Some(
        (0..count)
            .map(|round| by_row.iter().filter_map(|it| it.get(round).copied()).collect())
            .collect(),
    )
}

fn at_known_rows(
    builder: &mut Builder,
    mut data: NodeId,
    rounds: &[Vec<(i64, usize)>],
    updates: NodeId,
    reduction: Option<(Binary, Reducer)>,
) -> Fallible<NodeId> {
    let rows = builder.shape(data)[1];
    for round in rounds {
        let update = |row: usize| {
            round.binary_search_by_key(&(row as i64), |it| it.0).ok().map(|it| round[it].1)
        };
        let mut new = builder.take(updates, 1, rows, |row| update(row).unwrap_or(0) as i64)?;
        if let Some((function, _)) = reduction {
            new = builder.binary(function, data, new)?;
        }
        let is_written = builder
            .integer_table(along(DType::Bool, 3, 1, rows), |row| update(row).is_some().into())?;
        data = builder.select(is_written, new, data)?;
    }
    Ok(data)
}

/// Each has three axes, and `places` index the middle one of `data`. Their last axis may broadcast.
fn at_any_rows(
    builder: &mut Builder,
    [data, places, updates]: [NodeId; 3],
    reduction: Option<(Binary, Reducer)>,
) -> Fallible<NodeId> {
    let (ty, [outer, count, inner]) = (builder.ty(data), builder.extents(places)?);
    let (rows, places) =
        (builder.counting(along(DType::I32, 4, 1, ty.shape[1]))?, builder.unsqueeze(places, 1)?);
    let meets = builder.binary(Binary::Equal, rows, places)?;
    let Some((function, reducer)) = reduction else {
        let (numbers, none) =
            (builder.counting(along(DType::F32, 4, 2, count))?, builder.scalar(DType::F32, -1.0)?);
        let writers = builder.select(meets, numbers, none)?;
        let last = reduce::max(builder, writers, &[2])?;
        let last = builder.reshape(last, [outer, ty.shape[1], inner])?;
        let last = builder.cast(last, DType::I32)?;
        let new = match inner < ty.shape[2] {
            true => builder
                .reshape(last, [ty.shape[1]])
                .and_then(|it| builder.gather(updates, 1, it))?,
            false => elements_at(builder, updates, 1, last)?,
        };
        let is_kept = builder.with_integer(Binary::Less, last, 0)?;
        return builder.select(is_kept, data, new);
    };
    // What is there already changes no maximum or minimum.
    let neutral = match function {
        Binary::Add | Binary::Mul => builder.integer(ty.dtype, (function == Binary::Mul).into())?,
        _ => builder.unsqueeze(data, 2)?,
    };
    let updates = builder.unsqueeze(updates, 1)?;
    let terms = builder.select(meets, updates, neutral)?;
    let joined = reducer(builder, terms, &[2])?;
    let joined = builder.reshape(joined, ty.shape)?;
    builder.binary(function, data, joined)
}

pub fn tensor_scatter(builder: &mut Builder, call: &mut Call) -> Results {
    let (cache, new) = (call.operand(0)?, call.operand(1)?);
    let shape = builder.shape(cache);
    let axis = call.axis(-2, shape.len())?;
    if axis == 0 || builder.ty(new).rank() != shape.len() {
        return Err(format!("cannot write {} along axis {axis} of {shape:?}", builder.ty(new)));
    }
    let starts = match call.optional_operand(2)? {
        Some(starts) => starts,
        None => builder.zeros(DType::I64, &shape[..1])?,
    };
    match call.string("mode")?.as_deref() {
        None | Some("linear") => {
            one(written_by_batch(builder, cache, (axis, shape[axis]), new, starts)?)
        }
        Some("circular") => {
            let (starts, extent) = (
                builder.reshape(starts, along(DType::I64, 3, 0, shape[0]).shape)?,
                shape[axis] as i64,
            );
            let offsets =
                builder.counting(TensorType::new(DType::I64, [builder.shape(new)[axis], 1]))?;
            let places = builder.add(starts, offsets)?;
            let laps = builder.with_integer(Binary::Div, places, extent)?;
            let passed = builder.with_integer(Binary::Mul, laps, extent)?;
            let places = builder.sub(places, passed)?;
            let places = checked(builder, places, shape[axis])?;
            let [cache, new] = [cache, new].map(|it| builder.move_axis(it, axis, 1));
            let (moved, cache, new) = (
                builder.shape(cache.clone()?),
                builder.merge_from(cache?, 2)?,
                builder.merge_from(new?, 2)?,
            );
            let places = builder.broadcast(places, &builder.shape(new))?;
            let result = at_any_rows(builder, [cache, places, new], None)?;
            let result = builder.reshape(result, moved)?;
            one(builder.move_axis(result, 1, axis)?)
        }
        Some(other) => Err(format!("the mode {other:?} is not supported")),
    }
}

/// As [`growing::written`], with a start for each index of the first axis.
pub fn written_by_batch(
    builder: &mut Builder,
    old: NodeId,
    along: (usize, usize),
    new: NodeId,
    starts: NodeId,
) -> Fallible<NodeId> {
    let batch = builder.shape(old)[0];
    if with_extent(&builder.shape(new), along.0, 1) != with_extent(&builder.shape(old), along.0, 1)
    {
        return Err(format!("cannot write {} to {}", builder.ty(new), builder.ty(old)));
    }
    let (starts, mut parts) = (builder.reshape(starts, [batch])?, Vec::new());
    for index in 0..batch {
        let (old, new) =
            (builder.part(old, 0, index..index + 1)?, builder.part(new, 0, index..index + 1)?);
        let start = builder.at_index(starts, 0, index)?;
        parts.push(growing::written(builder, old, along, new, start)?);
    }
    builder.concat(&parts, 0)
}
