//! Scales and biases vanish into the weights of the product beside them.
//!
//! A batch norm is a chain of them, and folds one step at a time.
//!
//! A scale must be known ahead, and vary only along axes that the weight has. One of several values
//! folds only in an f32 model. No fold gives a weight or a bias more elements.

use crate::matching::{Expr, Match};
use ipu_nn::{Binary, DType, Einsum, Op, TensorType, broadcast_shapes};
use std::ops::RangeInclusive;

/// A scalar outside this range could take a weight, or what it multiplies, out of f16's.
pub const MILD: RangeInclusive<f32> = 1.0 / 64.0..=64.0;

/// `(x·W + b)·s` is `x·(W·s) + b·s`.
pub fn scale_of_result(at: &Match) -> Option<Expr> {
    let (name, function) =
        if at.binds("?divisor") { ("?divisor", Binary::Div) } else { ("?scale", Binary::Mul) };
    let axes = at.einsum("?axes")?;
    let scale = at.weight(name).filter(|_| is_safe_scale(at, name))?;
    let labels = labels_of_broadcast(at, axes)?;
    let product = with_scaled_weight(at, axes, |to| {
        Some((function, aligned(scale.clone(), at.shape(name)?, labels, to)?))
    })?;
    if !at.binds("?bias") {
        return Some(product);
    }
    let bias = joined(at, function, "?bias", name)?;
    Some(Expr::binary(Binary::Add, product, bias))
}

/// `(x·s)·W` is `x·(s·W)`.
pub fn scale_of_operand(at: &Match) -> Option<Expr> {
    let axes = at.einsum("?axes")?;
    let (name, labels, other) = match at.binds("?x_scale") {
        true => ("?x_scale", axes.lhs(), "?y"),
        false => ("?y_scale", axes.rhs(), "?x"),
    };
    let scale = at.weight(name).filter(|_| is_safe_scale(at, name))?;
    at.weight(other)?;
    with_scaled_weight(at, axes, |to| {
        Some((Binary::Mul, aligned(scale.clone(), at.shape(name)?, labels, to)?))
    })
}

/// Attention scales its scores. Its queries are fewer, and their weights can take the scale.
pub fn attention_scale(at: &Match) -> Option<Expr> {
    if at.weight("?x").or(at.weight("?y")).is_some() {
        return None;
    }
    Some(Expr::op(at.op("?axes")?.clone(), [shrunk(at, "?x")?, at.value("?y")?]))
}

/// `variable` times `?scale`, if that is one number which can make nothing overflow.
pub fn shrunk(at: &Match, variable: &str) -> Option<Expr> {
    let scale = at.scalar("?scale").filter(|scale| (*MILD.start()..1.0).contains(&scale.abs()))?;
    let scale = Expr::filled(TensorType::new(at.result().dtype, []), scale);
    Some(Expr::binary(Binary::Mul, at.value(variable)?, scale))
}

/// `x·W + a ± b` is `x·W + (a ± b)`.
pub fn bias(at: &Match) -> Option<Expr> {
    let (name, function) =
        if at.binds("?less") { ("?less", Binary::Sub) } else { ("?more", Binary::Add) };
    let bias = match at.binds("?bias") {
        true => joined(at, function, "?bias", name)?,
        false => {
            let zero = Expr::filled(TensorType::new(at.result().dtype, []), 0.0);
            Expr::binary(function, zero, at.weight(name).filter(|_| at.scalar(name) != Some(0.0))?)
        }
    };
    let product = Expr::op(at.op("?axes")?.clone(), [at.value("?x")?, at.value("?y")?]);
    Some(Expr::binary(Binary::Add, product, bias))
}

/// Weights are not read here, so a scale of unknown size is folded only in f32.
fn is_safe_scale(at: &Match, name: &str) -> bool {
    match at.scalar(name) {
        Some(scale) => scale != 1.0 && MILD.contains(&scale.abs()),
        None => at.result().dtype == DType::F32,
    }
}

/// Two weights as one, unless that is larger than both.
fn joined(at: &Match, function: Binary, a: &str, b: &str) -> Option<Expr> {
    // Adding zero gives the same class again, so folding it would never finish.
    if [a, b].iter().any(|name| at.scalar(name) == Some(0.0)) {
        return None;
    }
    let shapes = [at.shape(a)?, at.shape(b)?];
    let elements = |shape: &[usize]| shape.iter().product::<usize>();
    let size = elements(&broadcast_shapes(shapes[0], shapes[1])?);
    let joined = Expr::binary(function, at.weight(a)?, at.weight(b)?);
    shapes.iter().any(|shape| elements(shape) == size).then_some(joined)
}

/// The labels of the match's axes, unless a broadcast has added to the product's.
fn labels_of_broadcast<'a>(at: &Match, axes: &'a Einsum) -> Option<&'a [u8]> {
    (at.result().rank() == axes.result().len()).then_some(axes.result())
}

/// The product of `?x` and `?y`, with the one that is a weight scaled. `scale` takes its labels.
fn with_scaled_weight(
    at: &Match,
    axes: &Einsum,
    scale: impl Fn(&[u8]) -> Option<(Binary, Expr)>,
) -> Option<Expr> {
    let mut operands = [at.value("?x")?, at.value("?y")?];
    let position = ["?x", "?y"].iter().position(|name| at.weight(name).is_some())?;
    let (function, scale) = scale([axes.lhs(), axes.rhs()][position])?;
    let scaled = Expr::binary(function, operands[position].clone(), scale);
    if scaled.ty(at.egraph)? != operands[position].ty(at.egraph)? {
        return None;
    }
    operands[position] = scaled;
    Some(Expr::op(Op::contract(axes.clone()), operands))
}

/// `value` has `shape` and broadcasts against axes labelled `from`. The result does the same
/// against `to`, which must have every label that the value varies along.
pub fn aligned<L: PartialEq>(value: Expr, shape: &[usize], from: &[L], to: &[L]) -> Option<Expr> {
    Some(aligning(shape, from, to)?.into_iter().fold(value, |value, op| Expr::op(op, [value])))
}

/// The ops that [`aligned`] applies.
pub fn aligning<L: PartialEq>(shape: &[usize], from: &[L], to: &[L]) -> Option<Vec<Op>> {
    let labels = &from[from.len().checked_sub(shape.len())?..];
    let mut varying = Vec::new();
    let mut wanted = vec![1; to.len()];
    for (label, &extent) in labels.iter().zip(shape).filter(|(_, extent)| **extent > 1) {
        let axis = to.iter().position(|it| it == label)?;
        wanted[axis] = extent;
        varying.push((axis, extent));
    }
    let wanted: Vec<_> = wanted.into_iter().skip_while(|&extent| extent == 1).collect();
    let reshape =
        |from: &[usize], to: Vec<usize>| (from != to).then_some(Op::Reshape { shape: to });
    if varying.is_sorted() {
        return Some(Vec::from_iter(reshape(shape, wanted)));
    }
    let squeeze = reshape(shape, varying.iter().map(|it| it.1).collect());
    let mut permutation: Vec<_> = (0..varying.len()).collect();
    permutation.sort_by_key(|&index| varying[index]);
    let ordered: Vec<_> = permutation.iter().map(|&index| varying[index].1).collect();
    let ops = [squeeze, Some(Op::Transpose { permutation }), reshape(&ordered, wanted)];
    Some(ops.into_iter().flatten().collect())
}
