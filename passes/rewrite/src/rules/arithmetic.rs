//! Cheaper spellings of single elementwise ops.

use crate::matching::{Expr, Match};
use ipu_nn::{Binary, DType, Op, TensorType};

const F16_NORMAL: std::ops::RangeInclusive<f32> = 1.0 / 16384.0..=65504.0;

fn multiply(a: Expr, b: Expr) -> Expr {
    Expr::op(Op::Binary(Binary::Mul), [a, b])
}

pub fn commute(at: &Match) -> Option<Expr> {
    Some(Expr::op(at.arithmetic()?, [at.value("?y")?, at.value("?x")?]))
}

pub fn square(at: &Match) -> Option<Expr> {
    let x = at.value("?x")?;
    (at.scalar("?exponent")? == 2.0).then(|| multiply(x.clone(), x))
}

pub fn cube(at: &Match) -> Option<Expr> {
    let x = at.value("?x")?;
    (at.scalar("?exponent")? == 3.0).then(|| multiply(multiply(x.clone(), x.clone()), x))
}

pub fn divide_by_constant(at: &Match) -> Option<Expr> {
    let reciprocal = at.scalar("?divisor")?.recip();
    let dtype = at.result().dtype;
    // A reciprocal that overflows or is subnormal would lose more than a rounding.
    let is_normal = match dtype {
        DType::F16 => F16_NORMAL.contains(&reciprocal.abs()),
        _ => reciprocal.is_normal(),
    };
    let x = at.value("?x")?;
    is_normal.then(|| multiply(x, Expr::filled(TensorType::new(dtype, []), reciprocal)))
}
