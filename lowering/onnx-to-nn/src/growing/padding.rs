//! What tells the real part of a growing axis from its padding.

use crate::Fallible;
use crate::builder::Builder;
use crate::movement::along;
use ipu_nn::{Binary, DType, NodeId};
use ipu_ops::{OpDefinition, nn::Update};

/// How many of a growing axis's `extent` elements are real, as an i32.
pub fn real_length(builder: &mut Builder, extent: usize) -> Fallible<NodeId> {
    let past = builder.past.as_ref().ok_or_else(super::unsupported)?;
    match (past.length, extent as i64 - past.most as i64) {
        (length, 0) => Ok(length),
        (length, more) => builder.with_integer(Binary::Add, length, more),
    }
}

/// `x`, with `filler` in the padding of `axis`.
pub(super) fn filled(
    builder: &mut Builder,
    x: NodeId,
    axis: usize,
    filler: f32,
) -> Fallible<NodeId> {
    let ty = builder.ty(x);
    let places = builder.counting(along(DType::I32, ty.rank(), axis, ty.shape[axis]))?;
    let (length, filler) =
        (real_length(builder, ty.shape[axis])?, builder.scalar(ty.dtype, filler)?);
    let is_real = builder.binary(Binary::Less, places, length)?;
    builder.select(is_real, x, filler)
}

/// `old`, lengthened to `extent` along `axis`, with `new` written from `start` on. If `old` is the
/// start of a cache, that is what is written to.
pub fn written(
    builder: &mut Builder,
    old: NodeId,
    (axis, extent): (usize, usize),
    new: NodeId,
    start: NodeId,
) -> Fallible<NodeId> {
    let (ty, cache) =
        (builder.ty(old), builder.past.as_ref().and_then(|it| it.caches.get(&old).copied()));
    let whole = match cache.filter(|&it| builder.shape(it)[axis] == extent) {
        Some(cache) => cache,
        None if ty.shape[axis] == extent => old,
        None => builder.shifted(old, axis, 0, extent)?,
    };
    let dtype =
        Some(builder.ty(whole).dtype).filter(|it| it.has_arithmetic()).unwrap_or(DType::I32);
    let (whole, new) = (builder.cast(whole, dtype)?, builder.cast(new, dtype)?);
    let updated = builder.op(Update { axis }.into_op(), &[whole, new, start])?;
    builder.cast(updated, ty.dtype)
}
