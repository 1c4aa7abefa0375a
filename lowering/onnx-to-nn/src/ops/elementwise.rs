//! Elementwise ops.

use super::{Results, one};
use crate::builder::{Builder, Value};
use crate::{Fallible, call::Call, element_type::element_type};
use ipu_nn::{Binary, NodeId, Op, TensorType, Unary, broadcast_shapes};

pub fn unary(builder: &mut Builder, call: &mut Call, function: Unary) -> Results {
    one(builder.op(Op::Unary(function), &[call.operand(0)?])?)
}

pub fn binary(builder: &mut Builder, call: &mut Call, function: Binary) -> Results {
    one(builder.binary(function, call.operand(0)?, call.operand(1)?)?)
}

pub fn gelu(builder: &mut Builder, call: &mut Call) -> Results {
    match call.string("approximate")?.as_deref() {
        None | Some("none") => unary(builder, call, Unary::Gelu),
        Some("tanh") => unary(builder, call, Unary::GeluTanh),
        Some(other) => Err(format!("approximate is {other:?}, not \"none\" or \"tanh\"")),
    }
}

pub fn cast(builder: &mut Builder, call: &mut Call) -> Results {
    let dtype = element_type(call.int("to")?.ok_or("the attribute \"to\" is missing")?)?;
    // These apply to 8-bit floats alone.
    call.ignore("saturate");
    call.ignore("round_mode");
    match call.value(0)? {
        Value::Node(x) => one(builder.cast(x, dtype)?),
        Value::Empty(ty) => one(Value::Empty(TensorType { dtype, ..ty })),
    }
}

pub fn pow(builder: &mut Builder, call: &mut Call) -> Results {
    let (base, exponent) = (call.operand(0)?, call.operand(1)?);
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
