//! Ops that exporters write as their pieces.

use super::arithmetic::reciprocal;
use crate::matching::{Expr, Match};
use ipu_nn::{Binary, MAX_INLINE_BYTES, Op, TensorType, Unary};
use ipu_ops::nn::{LayerNorm, Reduce, Reduction, Softmax, Standardise};
use ipu_ops::{Definitions, OpDefinition};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

/// `√(2/π)`
const SLOPE: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
const BEND: f64 = 0.044715;

/// The pattern variables that stand for a number.
const CONSTANTS: &[(&str, f64)] = &[
    ("?zero", 0.0),
    ("?half", 0.5),
    ("?one", 1.0),
    // A second 1 in one pattern, which may be a different node.
    ("?unit", 1.0),
    ("?two", 2.0),
    ("?three", 3.0),
    ("?sqrt_two", SQRT_2),
    ("?sqrt_half", FRAC_1_SQRT_2),
    ("?slope", SLOPE),
    ("?bend", BEND),
    ("?slope_times_bend", SLOPE * BEND),
];

/// The most inline constants that are joined to stand in for a missing scale or bias.
const MAX_PIECES: usize = 256;

pub fn gelu(at: &Match) -> Option<Expr> {
    activation(at, Unary::Gelu)
}

pub fn gelu_tanh(at: &Match) -> Option<Expr> {
    activation(at, Unary::GeluTanh)
}

fn activation(at: &Match, function: Unary) -> Option<Expr> {
    let x = at.value("?x")?;
    at.has_constants(CONSTANTS).then(|| Expr::op(Op::Unary(function), [x]))
}

pub fn layer_norm(at: &Match) -> Option<Expr> {
    let (&width, outer) = at.shape("?x")?.split_last()?;
    let mean_of_rows = Reduce { kind: Reduction::Mean, axis: outer.len() }.into_op();
    if *at.op("?mean")? != mean_of_rows || !at.has_constants(CONSTANTS) {
        return None;
    }
    let op = LayerNorm { epsilon: at.scalar("?epsilon")? }.into_op();
    let (scale, bias) = (row(at, "?scale", width, 1.0)?, row(at, "?bias", width, 0.0)?);
    Some(Expr::op(op, [at.value("?x")?, scale, bias]))
}

pub fn softmax(at: &Match) -> Option<Expr> {
    let &Reduce { kind: Reduction::Sum, axis } = at.op("?sum")?.get()? else { return None };
    let is_peak = at.op("?max")?.get() == Some(&Reduce { kind: Reduction::Max, axis });
    let shares = Expr::op(Softmax::along(axis).into_op(), [at.value("?x")?]);
    (is_peak && at.has_constants(CONSTANTS)).then_some(shares)
}

/// Finite scores give no NaN to replace.
pub fn unguarded_softmax(at: &Match) -> Option<Expr> {
    let scores = Expr::op(at.op("?axes")?.clone(), [at.value("?x")?, at.value("?y")?]);
    let shares = Expr::op(at.op("?rows")?.clone(), [scores]);
    at.is_false("?false").then_some(shares)
}

/// The only NaNs of finite scores are those of a row that the mask hides.
pub fn masked_softmax(at: &Match) -> Option<Expr> {
    let op = Softmax { masked: true, ..*at.op("?rows")?.get()? }.into_op();
    let scores = Expr::binary(Binary::Add, at.value("?scores")?, at.value("?mask")?);
    at.has_constants(CONSTANTS).then(|| Expr::op(op, [scores]))
}

/// Along any axis. This form squares by a product, and divides once for each row.
pub fn rms_norm(at: &Match) -> Option<Expr> {
    let (x, mean) = (at.value("?x")?, at.op("?mean")?);
    if !matches!(mean.get(), Some(Reduce { kind: Reduction::Mean, .. }))
        || !at.has_constants(CONSTANTS)
    {
        return None;
    }
    let mean = Expr::op(mean.clone(), [Expr::binary(Binary::Mul, x.clone(), x.clone())]);
    let padded = Expr::binary(Binary::Add, mean, at.weight("?epsilon")?);
    let factor = reciprocal(at, Expr::op(Op::Unary(Unary::Sqrt), [padded]));
    let normalised = Expr::binary(Binary::Mul, x, factor);
    Some(match at.binds("?scale") && at.scalar("?scale") != Some(1.0) {
        true => Expr::binary(Binary::Mul, normalised, at.weight("?scale")?),
        false => normalised,
    })
}

pub fn rms_norm_of_rows(at: &Match) -> Option<Expr> {
    let axis = at.shape("?x")?.len().checked_sub(1)?;
    let is_of_rows = at.op("?mean")?.get() == Some(&Reduce { kind: Reduction::Mean, axis });
    let op = Standardise { mean: 0.0, epsilon: at.scalar("?epsilon")?, centred: true }.into_op();
    (is_of_rows && at.has_constants(CONSTANTS)).then_some(Expr::op(op, [at.value("?x")?]))
}

/// `variable` as a vector of weights, or one full of `default` if the pattern lacks it.
fn row(at: &Match, variable: &str, width: usize, default: f32) -> Option<Expr> {
    if let Some(facts) = at.facts(variable) {
        let is_row = facts.ty.shape.last() == Some(&width) && facts.ty.elements() == width;
        return at
            .reshaped(variable, &[width])
            .filter(|_| is_row && facts.known_ahead)
            .map(|r| r.0);
    }
    let dtype = at.result().dtype;
    let longest = MAX_INLINE_BYTES / dtype.bytes();
    let piece =
        |start: usize| Expr::filled(TensorType::new(dtype, [longest.min(width - start)]), default);
    match width.div_ceil(longest) {
        1 => Some(piece(0)),
        2..=MAX_PIECES => {
            Some(Expr::Op(Op::Concat { axis: 0 }, (0..width).step_by(longest).map(piece).collect()))
        }
        _ => None,
    }
}
