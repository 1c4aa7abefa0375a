//! Cheaper spellings of single elementwise ops.

use crate::matching::{Expr, Match};
use ipu_nn::{Binary, DType, Op, TensorType, Unary};
use ipu_ops::nn::{Reduce, Reduction};
use ipu_ops::{Definitions, OpDefinition};

const F16_NORMAL: std::ops::RangeInclusive<f32> = 1.0 / 16384.0..=65504.0;

fn multiply(a: Expr, b: Expr) -> Expr {
    Expr::binary(Binary::Mul, a, b)
}

pub fn commute(at: &Match) -> Option<Expr> {
    Some(Expr::op(at.arithmetic()?, [at.value("?y")?, at.value("?x")?]))
}

pub fn identity(at: &Match) -> Option<Expr> {
    let neutral: f32 = match at.arithmetic()? {
        Op::Binary(Binary::Mul | Binary::Div) => 1.0,
        Op::Binary(Binary::Add) if at.result().dtype.is_float() => -0.0,
        _ => 0.0,
    };
    at.value("?x").filter(|_| at.scalar("?neutral").map(f32::to_bits) == Some(neutral.to_bits()))
}

pub fn add_zero(at: &Match) -> Option<Expr> {
    at.value("?x").filter(|_| at.scalar("?zero") == Some(0.0))
}

pub fn unbounded(at: &Match) -> Option<Expr> {
    let size = at.scalar("?upper").or_else(|| at.scalar("?lower").map(|it| -it))?;
    at.value("?x").filter(|_| size >= f32::MAX)
}

pub fn compose_casts(at: &Match) -> Option<Expr> {
    let is_exact = matches!(
        (at.facts("?x")?.ty.dtype, at.op("?first")?),
        (DType::F16, Op::Cast(DType::F32)) | (DType::I32, Op::Cast(DType::I64))
    );
    let composed = Expr::op(at.op("?second")?.clone(), [at.value("?x")?]);
    is_exact.then_some(composed)
}

pub fn select_not(at: &Match) -> Option<Expr> {
    let operands = [at.value("?condition")?, at.value("?y")?, at.value("?x")?];
    at.is_false("?false").then(|| Expr::op(Op::Select, operands))
}

pub fn mean(at: &Match) -> Option<Expr> {
    let &Reduce { kind: Reduction::Sum, axis } = at.op("?sum")?.get()? else { return None };
    let count = at.shape("?x")?[axis] as f64;
    let mean = Expr::op(Reduce { kind: Reduction::Mean, axis }.into_op(), [at.value("?x")?]);
    at.has_constants(&[("?count", count), ("?share", count.recip())]).then_some(mean)
}

pub fn root(at: &Match) -> Option<Expr> {
    let root = Expr::op(Op::Unary(Unary::Sqrt), [at.value("?x")?]);
    match at.scalar("?exponent")? {
        0.5 => Some(root),
        -0.5 => Some(reciprocal(at, root)),
        _ => None,
    }
}

pub fn reciprocal(at: &Match, x: Expr) -> Expr {
    Expr::binary(Binary::Div, Expr::filled(TensorType::new(at.result().dtype, []), 1.0), x)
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
