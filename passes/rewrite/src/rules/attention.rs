//! Attention over a cache, where the keys and values are many and the queries few.

use super::fold::shrunk;
use crate::matching::{Expr, Match};
use ipu_nn::{Einsum, Op, broadcast_shapes};
use ipu_ops::{OpDefinition, nn::Rotary};

pub fn rotary(at: &Match) -> Option<Expr> {
    let shape = at.shape("?x")?;
    let (axis, width) = (shape.len().checked_sub(1)?, *shape.last()?);
    let swaps_halves = *at.op("?second")? == Op::slice_along(shape, axis, width / 2..width)
        && *at.op("?first")? == Op::slice_along(shape, axis, 0..width / 2)
        && *at.op("?joined")? == Op::Concat { axis }
        && at.scalar("?minus_one")? == -1.0;
    let operands = [at.value("?x")?, at.value("?cosines")?, at.value("?sines")?];
    swaps_halves.then(|| Expr::op(Rotary.into_op(), operands))
}

/// From there, the scale can reach the weights that made `?x`.
pub fn scale_before_rotary(at: &Match) -> Option<Expr> {
    let operands = [shrunk(at, "?x")?, at.value("?cosines")?, at.value("?sines")?];
    Some(Expr::op(Rotary.into_op(), operands))
}

/// Only towards the smaller operand, so that it ends.
pub fn scale_of_keys(at: &Match) -> Option<Expr> {
    let (queries, keys) = (at.facts("?x")?, at.facts("?y")?);
    if queries.known_ahead || keys.known_ahead || queries.ty.elements() >= keys.ty.elements() {
        return None;
    }
    Some(Expr::op(at.op("?axes")?.clone(), [shrunk(at, "?x")?, at.value("?y")?]))
}

/// `?y` is repeated along one axis, which then merges into the one before: each head of keys is
/// copied for a group of heads of queries. The group becomes an axis of the queries alone.
pub fn shared_heads(at: &Match) -> Option<Expr> {
    let (axes, own) = (at.einsum("?axes")?, at.shape("?y")?);
    let Op::Reshape { shape: merged } = at.op("?shape")? else { return None };
    let repeated = broadcast_shapes(own, at.shape("?ones")?).filter(|it| it.len() == own.len())?;
    let mut differing = (0..own.len()).filter(|&axis| own[axis] != repeated[axis]);
    let (heads, None) = (differing.next()?.checked_sub(1)?, differing.next()) else { return None };
    let (label, parts) = (*axes.rhs().get(heads)?, &repeated[heads..heads + 2]);
    let expected = [&own[..heads], &[parts[0] * parts[1]], &own[heads + 2..]].concat();
    if at.scalar("?ones")? != 1.0 || *merged != expected {
        return None;
    }
    // Labels are letters, so this one is free.
    const GROUP: u8 = 0;
    let grouped = |labels: &[u8]| {
        let axis = labels.iter().position(|&it| it == label)?;
        Some(([&labels[..=axis], &[GROUP], &labels[axis + 1..]].concat(), axis))
    };
    let ((lhs, axis), (result, _)) = (grouped(axes.lhs())?, grouped(axes.result())?);
    let queries = at.shape("?x")?;
    let (queries, _) =
        at.reshaped("?x", &[&queries[..axis], parts, &queries[axis + 1..]].concat())?;
    let (keys, _) = at.reshaped("?y", &[&own[..=heads], &own[heads + 2..]].concat())?;
    let product = Op::contract(Einsum::new(&lhs, axes.rhs(), &result).ok()?);
    let shape = at.result().shape.clone();
    Some(Expr::op(Op::Reshape { shape }, [Expr::op(product, [queries, keys])]))
}
