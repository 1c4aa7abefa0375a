//! Elementwise arithmetic and casts.

use super::{Results, one};
use crate::builder::{Builder, Value};
use crate::call::{Call, resolve_axis};
use crate::{Fallible, foreign::held_as};
use ipu_nn::{Binary, DType, NodeId, Op, TensorType, Unary, broadcast_shapes};
use std::f32::consts::{LN_2, LN_10};

pub fn unary(builder: &mut Builder, call: &mut Call, function: Unary) -> Results {
    one(builder.unary(function, call.operand(0)?)?)
}

pub fn formula(builder: &mut Builder, call: &mut Call, op: impl ipu_ops::OpDefinition) -> Results {
    one(builder.op(op.into_op(), &[call.operand(0)?])?)
}

pub fn binary(builder: &mut Builder, call: &mut Call, function: Binary) -> Results {
    let (a, b) = pair(builder, call)?;
    one(builder.binary(function, a, b)?)
}

/// Two operands that broadcast. Before opset 7, `axis` says where the second's axes start.
pub fn pair(builder: &mut Builder, call: &mut Call) -> Fallible<(NodeId, NodeId)> {
    let (a, b) = (call.operand(0)?, call.operand(1)?);
    if call.opset >= 7 {
        return Ok((a, b));
    }
    let (is_broadcast, axis) = (call.flag("broadcast", false)?, call.int("axis")?);
    let Some(axis) = axis.filter(|_| is_broadcast) else { return Ok((a, b)) };
    let (rank, mut shape) = (builder.ty(a).rank(), builder.shape(b));
    shape.resize(shape.len().max(rank - resolve_axis(axis, rank)?), 1);
    Ok((a, builder.reshape(b, shape)?))
}

/// torch writes log2 and log10 as quotients. Of a whole power they must be whole.
pub fn div(builder: &mut Builder, call: &mut Call) -> Results {
    let (a, b) = pair(builder, call)?;
    let (quotient, log) = (builder.binary(Binary::Div, a, b)?, builder.graph[a].clone());
    let divisor = builder.known(b).filter(|it| it.ty().elements() == 1).map(|it| it.to_f32()[0]);
    let bases = [(2.0, LN_2), (10.0, LN_10)];
    let base =
        bases.into_iter().find(|it| log.op == Op::Unary(Unary::Log) && divisor == Some(it.1));
    let Some((base, _)) = base else { return one(quotient) };
    let raised = builder.with_float(Binary::Add, quotient, 0.5)?;
    let (whole, base) = (builder.unary(Unary::Floor, raised)?, builder.float_like(a, base)?);
    let power = builder.binary(Binary::Pow, base, whole)?;
    let is_exact = builder.binary(Binary::Equal, power, log.operands[0])?;
    one(builder.select(is_exact, whole, quotient)?)
}

/// Applies `function` across any number of operands.
pub fn variadic(builder: &mut Builder, call: &mut Call, function: Binary) -> Fallible<NodeId> {
    let first = call.operand(0)?;
    (1..call.operand_count())
        .try_fold(first, |so_far, index| builder.binary(function, so_far, call.operand(index)?))
}

pub fn mean(builder: &mut Builder, call: &mut Call) -> Results {
    let sum = variadic(builder, call, Binary::Add)?;
    one(builder.with_float(Binary::Div, sum, call.operand_count() as f32)?)
}

pub fn ceil(builder: &mut Builder, call: &mut Call) -> Results {
    let negated = builder.negate(call.operand(0)?)?;
    let floor = builder.unary(Unary::Floor, negated)?;
    one(builder.negate(floor)?)
}

pub fn reciprocal(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let unit = builder.float_like(x, 1.0)?;
    one(builder.binary(Binary::Div, unit, x)?)
}

/// A zero or a NaN stays as it is.
pub fn sign(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let [low, zero, high] = [-1, 0, 1].map(|value| builder.integer(builder.ty(x).dtype, value));
    let zero = zero?;
    let is_negative = builder.binary(Binary::Less, x, zero)?;
    let is_positive = builder.binary(Binary::Less, zero, x)?;
    // A NaN stays, and -0 becomes 0.
    let is_zero = builder.binary(Binary::Equal, x, zero)?;
    let rest = builder.select(is_zero, zero, x)?;
    let rest = builder.select(is_negative, low?, rest)?;
    one(builder.select(is_positive, high?, rest)?)
}

pub fn modulo(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, y) = (call.operand(0)?, call.operand(1)?);
    let dtype = builder.ty(x).dtype;
    if dtype.is_float() {
        if !call.flag("fmod", false)? {
            return Err(format!("needs fmod=1 on {dtype}"));
        }
        let (x, y) = (builder.widened(x)?, builder.widened(y)?);
        let rest = float_remainder(builder, x, y)?;
        return one(builder.cast(rest, dtype)?);
    }
    let quotient = builder.binary(Binary::Div, x, y)?;
    let multiple = builder.binary(Binary::Mul, quotient, y)?;
    let rest = builder.binary(Binary::Sub, x, multiple)?;
    if call.flag("fmod", false)? {
        return one(rest);
    }
    // The result takes the divisor's sign.
    let zero = builder.integer(dtype, 0)?;
    let is_negative = builder.binary(Binary::Less, rest, zero)?;
    let is_positive = builder.binary(Binary::Less, zero, rest)?;
    let wants_negative = builder.binary(Binary::Less, y, zero)?;
    let is_wrong = builder.select(wants_negative, is_positive, is_negative)?;
    let corrected = builder.binary(Binary::Add, rest, y)?;
    one(builder.select(is_wrong, corrected, rest)?)
}

/// Long division, by digits so short that every step is exact.
fn float_remainder(builder: &mut Builder, x: NodeId, y: NodeId) -> Fallible<NodeId> {
    const DIGIT_BITS: i32 = 11;
    const STEPS: usize = 11;
    let (size, divisor) = (builder.magnitude(x)?, builder.magnitude(y)?);
    let high = builder.leading_digits(divisor, DIGIT_BITS + 1)?;
    let (low, mut rest) = (builder.sub(divisor, high)?, size);
    for _ in 0..STEPS {
        let quotient = builder.div(rest, divisor)?;
        let quotient = builder.with_float(Binary::Add, quotient, 0.5)?;
        let whole = builder.unary(Unary::Floor, quotient)?;
        let digit = builder.leading_digits(whole, f32::MANTISSA_DIGITS as i32 - DIGIT_BITS)?;
        for part in [high, low] {
            let taken = builder.mul(digit, part)?;
            rest = builder.sub(rest, taken)?;
        }
    }
    let (is_under, raised) =
        (builder.with_float(Binary::Less, rest, 0.0)?, builder.add(rest, divisor)?);
    let rest = builder.select(is_under, raised, rest)?;
    let (is_negative, negated) = (builder.with_float(Binary::Less, x, 0.0)?, builder.negate(rest)?);
    let (rest, is_small) =
        (builder.select(is_negative, negated, rest)?, builder.binary(Binary::Less, size, divisor)?);
    builder.select(is_small, x, rest)
}

pub fn clip(builder: &mut Builder, call: &mut Call) -> Results {
    let mut x = call.operand(0)?;
    for (name, index, function) in [("min", 1, Binary::Max), ("max", 2, Binary::Min)] {
        let bound = match call.opset < 11 {
            true => call.float(name)?.map(|bound| builder.float_like(x, bound)).transpose()?,
            false => call.optional_operand(index)?,
        };
        if let Some(bound) = bound {
            let bound = builder.reshape(bound, [])?;
            x = builder.binary(function, x, bound)?;
        }
    }
    one(x)
}

pub fn cast(builder: &mut Builder, call: &mut Call) -> Results {
    let dtype = held_as(call.int("to")?.ok_or("the attribute \"to\" is missing")?)?;
    cast_to(builder, call, dtype)
}

pub fn cast_like(builder: &mut Builder, call: &mut Call) -> Results {
    let dtype = call.value(1)?.ty(builder).dtype;
    cast_to(builder, call, dtype)
}

fn cast_to(builder: &mut Builder, call: &mut Call, dtype: DType) -> Results {
    // These apply to 8-bit floats alone.
    call.ignore("saturate");
    call.ignore("round_mode");
    match call.value(0)? {
        Value::Node(x) => one(builder.cast(x, dtype)?),
        Value::Empty(ty) => one(Value::Empty(TensorType { dtype, ..ty })),
    }
}

pub fn dropout(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    if call.opset < 12 {
        let ratio = call.float("ratio")?;
        if call.opset < 7 && !call.flag("is_test", false)? && ratio != Some(0.0) {
            return Err("training mode is not supported".into());
        }
    } else {
        call.ignore("seed");
        let is_training = call.known_scalar(builder, 2)?.is_some_and(|mode| mode.to_i64() != [0]);
        if is_training && call.known_scalar(builder, 1)?.is_none_or(|ratio| ratio.to_f32() != [0.0])
        {
            return Err("training mode is not supported".into());
        }
    }
    let mut results = vec![x.into()];
    if call.wants_result(1) {
        let ty = builder.ty(x);
        let kept = builder.integer(if call.opset < 10 { ty.dtype } else { DType::Bool }, 1)?;
        results.push(builder.broadcast(kept, &ty.shape)?.into());
    }
    Ok(results)
}

pub fn pow(builder: &mut Builder, call: &mut Call) -> Results {
    let (base, exponent) = pair(builder, call)?;
    if builder.ty(base).dtype.is_float() {
        return one(builder.mixed_binary(Binary::Pow, base, exponent)?);
    }
    let count = natural_number(builder, exponent)
        .ok_or("an integer base needs an exponent that is one constant whole number, 0 or more")?;
    let shape = broadcast_shapes(&builder.shape(base), &builder.shape(exponent));
    let power = integer_power(builder, base, count)?;
    one(builder.reshape(power, shape.expect("one element broadcasts with anything"))?)
}

fn natural_number(builder: &Builder, id: NodeId) -> Option<u64> {
    let tensor = builder.known(id).filter(|tensor| tensor.ty().elements() == 1)?;
    let value = tensor.to_i64()[0];
    u64::try_from(value).ok().filter(|_| value as f32 == tensor.to_f32()[0])
}

/// By repeated squaring, which is exact where a float power is not.
fn integer_power(builder: &mut Builder, base: NodeId, exponent: u64) -> Fallible<NodeId> {
    if exponent == 0 {
        let zeros = builder.binary(Binary::Sub, base, base)?;
        let unit = builder.scalar(builder.ty(base).dtype, 1.0)?;
        return builder.binary(Binary::Add, zeros, unit);
    }
    let mut power = base;
    for bit in (0..exponent.ilog2()).rev() {
        power = builder.binary(Binary::Mul, power, power)?;
        if exponent >> bit & 1 == 1 {
            power = builder.binary(Binary::Mul, power, base)?;
        }
    }
    Ok(power)
}
