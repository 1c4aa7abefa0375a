//! Ops that take indices as data.

use super::{Results, one};
use crate::call::{Call, extents, missing, resolve_axes, resolve_axis};
use crate::movement::along;
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId, TensorType};
use ipu_ops::OpDefinition;
use ipu_ops::nn::OneHot;

pub fn gather(builder: &mut Builder, call: &mut Call) -> Results {
    let (table, indices) = (call.operand(0)?, call.operand(1)?);
    let axis = resolve_axis(call.int("axis")?.unwrap_or(0), builder.ty(table).rank())?;
    one(builder.gather(table, axis, indices)?)
}

pub fn gather_elements(builder: &mut Builder, call: &mut Call) -> Results {
    let (table, indices) = (call.operand(0)?, call.operand(1)?);
    one(elements_at(builder, table, call.axis(0, builder.ty(table).rank())?, indices)?)
}

pub fn reverse_sequence(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, lengths) = (call.operand(0)?, call.operand(1)?);
    let shape = builder.shape(x);
    let axes = [call.int("batch_axis")?.unwrap_or(1), call.int("time_axis")?.unwrap_or(0)];
    let [batch, time] = resolve_axes(&axes, shape.len())?[..] else {
        unreachable!("there are two")
    };
    let lengths =
        builder.reshape(lengths, along(DType::I64, shape.len(), batch, shape[batch]).shape)?;
    let times = builder.counting(along(DType::I64, shape.len(), time, shape[time]))?;
    let (is_inside, last) = (
        builder.binary(Binary::Less, times, lengths)?,
        builder.with_integer(Binary::Sub, lengths, 1)?,
    );
    let mirrored = builder.sub(last, times)?;
    let places = builder.select(is_inside, mirrored, times)?;
    let places = builder.broadcast(places, &shape)?;
    one(elements_at(builder, x, time, places)?)
}

/// For each of `indices`, the element of `table` that is there but at that index of `axis`.
pub fn elements_at(
    builder: &mut Builder,
    table: NodeId,
    axis: usize,
    indices: NodeId,
) -> Fallible<NodeId> {
    let (ty, shape) = (builder.ty(table), builder.shape(indices));
    let rank = ty.rank();
    if shape.len() != rank || (0..rank).any(|other| other != axis && shape[other] > ty.shape[other])
    {
        return Err(format!("cannot index {ty} by {}", builder.ty(indices)));
    }
    let coordinate = |other: usize| match other == axis {
        true => checked(builder, indices, ty.shape[axis]),
        false => builder.counting(along(DType::I32, rank, other, shape[other])),
    };
    let coordinates = (0..rank).map(coordinate).collect::<Fallible<Vec<_>>>()?;
    look_up(builder, table, &coordinates)
}

pub fn gather_nd(builder: &mut Builder, call: &mut Call) -> Results {
    let (table, indices) = (call.operand(0)?, call.operand(1)?);
    let (ty, own) = (builder.ty(table), builder.ty(indices));
    let batches = if call.opset >= 12 { call.int("batch_dims")?.unwrap_or(0) } else { 0 };
    let mismatch = || format!("cannot index {ty} by {own} with {batches} batch axes");
    let (&length, outer) = own.shape.split_last().ok_or_else(mismatch)?;
    let batch = usize::try_from(batches).ok().and_then(|batches| outer.get(..batches));
    let batch =
        batch.filter(|batch| ty.shape.starts_with(batch) && batch.len() + length <= ty.rank());
    let mut coordinates = Vec::new();
    for (axis, &extent) in batch.ok_or_else(mismatch)?.iter().enumerate() {
        coordinates.push(builder.counting(along(DType::I32, outer.len(), axis, extent))?);
    }
    for index in 0..length {
        let column = builder.part(indices, outer.len(), index..index + 1)?;
        let column = builder.reshape(column, outer)?;
        coordinates.push(checked(builder, column, ty.shape[coordinates.len()])?);
    }
    one(look_up(builder, table, &coordinates)?)
}

pub fn one_hot(builder: &mut Builder, call: &mut Call) -> Results {
    let (mut indices, values) = (call.operand(0)?, call.operand(2)?);
    let depth = extents(&call.known_scalar(builder, 1)?.ok_or_else(|| missing(1))?.to_i64())?[0];
    let ty = builder.ty(indices);
    let axis = resolve_axis(call.int("axis")?.unwrap_or(-1), ty.rank() + 1)?;
    if builder.shape(values) != [2] {
        return Err(format!("needs two values, not {}", builder.ty(values)));
    }
    if ty.dtype.is_float() {
        indices = builder.cast(indices, DType::I64)?;
    }
    if call.opset < 11 && ty.dtype != DType::U32 {
        let is_negative = builder.with_integer(Binary::Less, indices, 0)?;
        let nowhere = builder.integer(builder.ty(indices).dtype, depth as i64)?;
        indices = builder.select(is_negative, nowhere, indices)?;
    }
    let [off, on] = [0, 1].map(|index| {
        let value = builder.part(values, 0, index..index + 1)?;
        builder.reshape(value, [])
    });
    one(builder.op(OneHot { axis, depth }.into_op(), &[indices, off?, on?])?)
}

/// `indices` counted from the start of an axis. They are looked up in a list of its places, so one
/// that is out of range is reported as it was given, and cannot pass for one in the next row.
pub fn checked(builder: &mut Builder, indices: NodeId, extent: usize) -> Fallible<NodeId> {
    let places = builder.counting(TensorType::new(DType::I32, [extent]))?;
    builder.gather(places, 0, indices)
}

/// Indexes the leading axes of `table`, by one tensor each. Those broadcast together.
pub fn look_up(builder: &mut Builder, table: NodeId, coordinates: &[NodeId]) -> Fallible<NodeId> {
    let TensorType { shape, .. } = builder.ty(table);
    let (leading, rest) = shape.split_at(coordinates.len());
    let rows: usize = leading.iter().product();
    let row = row_major(builder, coordinates, leading)?;
    let flat = builder.reshape(table, [&[rows], rest].concat())?;
    builder.gather(flat, 0, row)
}

/// The places of `coordinates` among the elements of `shape`.
pub fn row_major(
    builder: &mut Builder,
    coordinates: &[NodeId],
    shape: &[usize],
) -> Fallible<NodeId> {
    let places: usize = shape.iter().product();
    i32::try_from(places).map_err(|_| format!("cannot choose among {places} places"))?;
    let mut place = coordinates[0];
    for (&index, &extent) in coordinates.iter().zip(shape).skip(1) {
        let start = builder.with_integer(Binary::Mul, place, extent as i64)?;
        place = builder.add(start, index)?;
    }
    Ok(place)
}
