//! The ops of arith and math, on operands that broadcast.

use crate::to_nn::{Fallible, builder::Builder};
use ipu_nn::Binary::{Add, And, Div, Equal, Less, LessEqual, Max, Min, Mul, Pow, Sub};
use ipu_nn::Unary::{Atan, Cos, Erf, Exp, Floor, Log, Sin, Sqrt, Tanh};
use ipu_nn::{DType, NodeId};
use std::f32::consts::FRAC_2_SQRT_PI;

#[derive(Clone, Copy)]
pub struct Function<'a> {
    /// Without its dialect: arith and math share none.
    pub mnemonic: &'a str,
    pub predicate: Option<i64>,
    /// That of the result.
    pub dtype: DType,
}

impl Function<'_> {
    pub fn apply(self, b: &mut Builder, operands: &[NodeId]) -> Fallible<NodeId> {
        let takes_bools = operands.first().is_some_and(|&x| b.dtype(x) == DType::Bool);
        match (self.mnemonic, operands) {
            ("select", &[condition, yes, no]) => b.select(condition, yes, no),
            ("fma", &[x, y, z]) => {
                b.binary(Mul, x, y).and_then(|product| b.binary(Add, product, z))
            }
            ("clampf", &[x, low, high]) => {
                b.binary(Min, x, high).and_then(|x| b.binary(Max, x, low))
            }
            ("cmpf", &[x, y]) => compare_floats(b, self.predicate, x, y),
            ("cmpi", &[x, y]) => compare_integers(b, self.predicate, x, y),
            (_, &[x, y]) if takes_bools => self.logic(b, x, y),
            (_, &[x, y]) => self.binary(b, x, y),
            (_, &[x]) => self.unary(b, x),
            _ => Err(unsupported()),
        }
    }

    fn logic(self, b: &mut Builder, x: NodeId, y: NodeId) -> Fallible<NodeId> {
        // As a signed number, true is -1.
        match self.mnemonic {
            "andi" | "muli" | "minui" | "maxsi" => b.binary(Min, x, y),
            "ori" | "maxui" | "minsi" => b.binary(Max, x, y),
            "xori" | "addi" | "subi" => b.binary(Equal, x, y).and_then(|same| b.not(same)),
            _ => Err("is not supported on i1".into()),
        }
    }

    fn binary(self, b: &mut Builder, x: NodeId, y: NodeId) -> Fallible<NodeId> {
        match self.mnemonic {
            "addf" | "addi" => b.binary(Add, x, y),
            "subf" | "subi" => b.binary(Sub, x, y),
            "mulf" | "muli" => b.binary(Mul, x, y),
            "divf" | "divsi" => b.binary(Div, x, y),
            "maximumf" | "maxsi" => b.binary(Max, x, y),
            "minimumf" | "minsi" => b.binary(Min, x, y),
            "powf" | "fpowi" => b.cast(y, self.dtype).and_then(|y| b.binary(Pow, x, y)),
            "maxnumf" | "minnumf" => {
                let (x, y) = (unless_nan(b, x, y)?, unless_nan(b, y, x)?);
                b.binary(if self.mnemonic == "maxnumf" { Max } else { Min }, x, y)
            }
            "maxui" | "minui" => {
                let is_less = less_unsigned(b, x, y)?;
                if self.mnemonic == "maxui" {
                    b.select(is_less, y, x)
                } else {
                    b.select(is_less, x, y)
                }
            }
            "remsi" => remainder(b, x, y),
            "floordivsi" | "ceildivsi" => {
                // The remainder says which side of the truncated quotient the exact one lies on.
                let (quotient, rest) = (b.binary(Div, x, y)?, remainder(b, x, y)?);
                let (is_negative, opposite) = (b.with_integer(Less, y, 0)?, b.negate(rest)?);
                let fraction = b.select(is_negative, opposite, rest)?;
                let (is_beyond, step) = match self.mnemonic {
                    "floordivsi" => (b.with_integer(Less, fraction, 0)?, Sub),
                    _ => (b.number_with(Less, 0.0, fraction)?, Add),
                };
                b.cast(is_beyond, self.dtype).and_then(|one| b.binary(step, quotient, one))
            }
            "andi" => b.binary(And, x, y),
            // A sum counts the shared bits twice.
            "ori" | "xori" => {
                let (sum, shared) = (b.binary(Add, x, y)?, b.binary(And, x, y)?);
                let either = b.binary(Sub, sum, shared)?;
                if self.mnemonic == "ori" { Ok(either) } else { b.binary(Sub, either, shared) }
            }
            _ => Err(unsupported()),
        }
    }

    fn unary(self, b: &mut Builder, x: NodeId) -> Fallible<NodeId> {
        let (from, to) = (b.dtype(x), self.dtype);
        match self.mnemonic {
            "extsi" | "sitofp" | "index_cast" if from == DType::Bool => {
                b.cast(x, to).and_then(|one| b.number_with(Sub, 0.0, one))
            }
            "trunci" | "index_cast" | "index_castui" if to == DType::Bool => {
                let two = b.integer(from, 2)?;
                remainder(b, x, two).and_then(|bit| b.cast(bit, to))
            }
            "extui" | "uitofp" | "index_castui" if from == DType::I32 => {
                b.cast(x, DType::U32).and_then(|unsigned| b.cast(unsigned, to))
            }
            "uitofp" if from == DType::I64 => Err("is not supported on i64".into()),
            "fptosi" | "fptoui" if to == DType::Bool => {
                b.cast(x, DType::I32).and_then(|x| b.cast(x, to))
            }
            "fptoui" => b.cast(x, DType::I64).and_then(|wide| b.cast(wide, to)),
            "extf" | "truncf" | "extsi" | "extui" | "trunci" | "sitofp" | "uitofp" | "fptosi"
            | "index_cast" | "index_castui" => b.cast(x, to),
            "negf" => b.negate(x),
            "absf" | "absi" => magnitude(b, x),
            "sqrt" => b.unary(Sqrt, x),
            "rsqrt" => b.unary(Sqrt, x).and_then(|root| b.number_with(Div, 1.0, root)),
            "erf" => b.unary(Erf, x),
            "erfc" => complementary_erf(b, x),
            "tanh" => b.unary(Tanh, x),
            "exp" => b.unary(Exp, x),
            "exp2" => b.number_with(Pow, 2.0, x),
            "expm1" => exp_less_one(b, x),
            "log" => b.unary(Log, x),
            "log2" => logarithm(b, x, 2.0),
            "log10" => logarithm(b, x, 10.0),
            "log1p" => log_of_one_plus(b, x),
            "sinh" | "cosh" => {
                let power = |b: &mut Builder, x| {
                    if self.mnemonic == "sinh" { exp_less_one(b, x) } else { b.unary(Exp, x) }
                };
                let (up, down) = (power(b, x)?, b.negate(x).and_then(|x| power(b, x))?);
                let twice = b.binary(if self.mnemonic == "sinh" { Sub } else { Add }, up, down)?;
                b.with_number(Mul, twice, 0.5)
            }
            "sin" => b.unary(Sin, x),
            "cos" => b.unary(Cos, x),
            "atan" => b.unary(Atan, x),
            "floor" => b.unary(Floor, x),
            "ceil" => b.negate(x).and_then(|x| b.unary(Floor, x)).and_then(|x| b.negate(x)),
            "trunc" | "round" | "roundeven" => self.round(b, x),
            "isnan" => b.binary(Equal, x, x).and_then(|is_number| b.not(is_number)),
            "isinf" => magnitude(b, x).and_then(|size| b.with_number(Equal, size, f32::INFINITY)),
            "isfinite" => magnitude(b, x).and_then(|size| b.with_number(Less, size, f32::INFINITY)),
            _ => Err(unsupported()),
        }
    }

    /// Rounds the magnitude, and gives it its sign back.
    fn round(self, b: &mut Builder, x: NodeId) -> Fallible<NodeId> {
        let size = magnitude(b, x)?;
        let mut whole = b.unary(Floor, size)?;
        if self.mnemonic != "trunc" {
            let fraction = b.binary(Sub, size, whole)?;
            let mut is_up = b.number_with(LessEqual, 0.5, fraction)?;
            if self.mnemonic == "roundeven" {
                let half = b.with_number(Mul, whole, 0.5)?;
                let is_odd = b.unary(Floor, half).and_then(|floor| b.binary(Less, floor, half))?;
                let is_past = b.number_with(Less, 0.5, fraction)?;
                is_up = b.select(is_odd, is_up, is_past)?;
            }
            whole = b.cast(is_up, self.dtype).and_then(|one| b.binary(Add, whole, one))?;
        }
        let (is_negative, opposite) = (b.with_number(Less, x, 0.0)?, b.negate(whole)?);
        b.select(is_negative, opposite, whole)
    }
}

fn unsupported() -> String {
    "is not supported: no nn op computes it".into()
}

fn magnitude(b: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    // Neither of these is ever a negative zero.
    let (negated, same) = (b.number_with(Sub, 0.0, x)?, b.with_number(Add, x, 0.0)?);
    b.binary(Max, negated, same)
}

/// As `tanh(x/2) · (exp(x) + 1)`, which does not cancel near 0.
fn exp_less_one(b: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    let ratio = b.with_number(Mul, x, 0.5).and_then(|half| b.unary(Tanh, half))?;
    let sum = b.unary(Exp, x).and_then(|power| b.with_number(Add, power, 1.0))?;
    b.binary(Mul, ratio, sum)
}

/// Adds back what rounding `1 + x` has lost, which matters only for a small `x`.
fn log_of_one_plus(b: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    let small = b.with_number(Min, x, 1.0).and_then(|x| b.with_number(Max, x, -0.5))?;
    let sum = b.with_number(Add, small, 1.0)?;
    let lost = b.with_number(Sub, sum, 1.0).and_then(|kept| b.binary(Sub, small, kept))?;
    let correction = b.binary(Div, lost, sum)?;
    let log = b.with_number(Add, x, 1.0).and_then(|x| b.unary(Log, x))?;
    b.binary(Add, log, correction)
}

/// Far above 0, where `1 - erf(x)` cancels, it is the start of Laplace's continued fraction.
fn complementary_erf(b: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    const TERMS: u8 = 16;
    const TAIL_START: f32 = 1.75;
    let near = b.unary(Erf, x).and_then(|erf| b.number_with(Sub, 1.0, erf))?;
    let divisor = (1..=TERMS).rev().try_fold(x, |inner, term| {
        b.number_with(Div, f32::from(term) / 2.0, inner).and_then(|it| b.binary(Add, x, it))
    })?;
    let power = b.binary(Mul, x, x).and_then(|it| b.negate(it)).and_then(|it| b.unary(Exp, it))?;
    let far = b
        .binary(Div, power, divisor)
        .and_then(|it| b.with_number(Mul, it, FRAC_2_SQRT_PI / 2.0))?;
    b.with_number(Less, x, TAIL_START).and_then(|is_near| b.select(is_near, near, far))
}

/// A whole number for a whole power of `base`.
fn logarithm(b: &mut Builder, x: NodeId, base: f32) -> Fallible<NodeId> {
    let estimate = b.unary(Log, x).and_then(|log| b.with_number(Div, log, base.ln()))?;
    let whole = b.with_number(Add, estimate, 0.5).and_then(|it| b.unary(Floor, it))?;
    let is_exact = b.number_with(Pow, base, whole).and_then(|power| b.binary(Equal, power, x))?;
    b.select(is_exact, whole, estimate)
}

fn remainder(b: &mut Builder, x: NodeId, y: NodeId) -> Fallible<NodeId> {
    let multiple = b.binary(Div, x, y).and_then(|quotient| b.binary(Mul, quotient, y))?;
    b.binary(Sub, x, multiple)
}

fn unless_nan(b: &mut Builder, x: NodeId, instead: NodeId) -> Fallible<NodeId> {
    if b.known_number(x).is_some_and(|value| !value.is_nan()) {
        return Ok(x);
    }
    b.binary(Equal, x, x).and_then(|is_number| b.select(is_number, x, instead))
}

/// Adding the lowest number wraps the unsigned order into the signed one.
fn less_unsigned(b: &mut Builder, x: NodeId, y: NodeId) -> Fallible<NodeId> {
    let lowest = if b.dtype(x) == DType::I64 { i64::MIN } else { i32::MIN.into() };
    let (x, y) = (b.with_integer(Add, x, lowest)?, b.with_integer(Add, y, lowest)?);
    b.binary(Less, x, y)
}

fn compare_integers(
    b: &mut Builder,
    predicate: Option<i64>,
    mut x: NodeId,
    mut y: NodeId,
) -> Fallible<NodeId> {
    const NAMES: [&str; 10] = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"];
    let name = *predicate.and_then(|it| NAMES.get(it as usize)).ok_or("needs a predicate")?;
    if b.dtype(x) == DType::Bool && !matches!(name, "eq" | "ne") {
        let widen = Function { mnemonic: "extsi", predicate: None, dtype: DType::I32 };
        (x, y) = (widen.unary(b, x)?, widen.unary(b, y)?);
    }
    match name {
        "eq" => b.binary(Equal, x, y),
        "ne" => b.binary(Equal, x, y).and_then(|it| b.not(it)),
        "slt" => b.binary(Less, x, y),
        "sle" => b.binary(LessEqual, x, y),
        "sgt" => b.binary(Less, y, x),
        "sge" => b.binary(LessEqual, y, x),
        "ult" => less_unsigned(b, x, y),
        "ugt" => less_unsigned(b, y, x),
        "ule" => less_unsigned(b, y, x).and_then(|it| b.not(it)),
        _ => less_unsigned(b, x, y).and_then(|it| b.not(it)),
    }
}

fn compare_floats(
    b: &mut Builder,
    predicate: Option<i64>,
    x: NodeId,
    y: NodeId,
) -> Fallible<NodeId> {
    const NAMES: [&str; 16] = [
        "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult",
        "ule", "une", "uno", "true",
    ];
    let name = *predicate.and_then(|it| NAMES.get(it as usize)).ok_or("needs a predicate")?;
    // A comparison that a NaN satisfies is the opposite of one that it does not.
    let ordered = match name {
        "oeq" | "une" => b.binary(Equal, x, y)?,
        "ogt" | "ule" => b.binary(Less, y, x)?,
        "oge" | "ult" => b.binary(LessEqual, y, x)?,
        "olt" | "uge" => b.binary(Less, x, y)?,
        "ole" | "ugt" => b.binary(LessEqual, x, y)?,
        "one" | "ueq" => {
            let (below, above) = (b.binary(Less, x, y)?, b.binary(Less, y, x)?);
            b.binary(Max, below, above)?
        }
        "ord" | "uno" => {
            let (first, second) = (b.binary(Equal, x, x)?, b.binary(Equal, y, y)?);
            b.binary(Min, first, second)?
        }
        _ => b.integer(DType::Bool, 0)?,
    };
    if name.starts_with('u') || name == "true" { b.not(ordered) } else { Ok(ordered) }
}
