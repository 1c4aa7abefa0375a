//! Activations that are built from simpler functions.

use super::{Results, one};
use crate::{Fallible, builder::Builder, call::Call};
use ipu_nn::{Binary, NodeId, Unary};

pub fn gelu(builder: &mut Builder, call: &mut Call) -> Results {
    let function = match call.string("approximate")?.as_deref() {
        None | Some("none") => Unary::Gelu,
        Some("tanh") => Unary::GeluTanh,
        Some(other) => return Err(format!("approximate is {other:?}, not \"none\" or \"tanh\"")),
    };
    one(builder.unary(function, call.operand(0)?)?)
}

pub fn relu(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    match builder.ty(x).dtype.is_float() {
        true => one(builder.unary(Unary::Relu, x)?),
        false => one(builder.with_integer(Binary::Max, x, 0)?),
    }
}

pub fn leaky_relu(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let leaked = builder.scale(x, call.float("alpha")?.unwrap_or(0.01))?;
    where_negative(builder, x, leaked)
}

pub fn p_relu(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let leaked = builder.binary_onto(Binary::Mul, x, call.operand(1)?)?;
    where_negative(builder, x, leaked)
}

pub fn elu(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let power = builder.unary(Unary::Exp, x)?;
    let below = builder.with_float(Binary::Sub, power, 1.0)?;
    let below = builder.scale(below, call.float("alpha")?.unwrap_or(1.0))?;
    where_negative(builder, x, below)
}

fn where_negative(builder: &mut Builder, x: NodeId, instead: NodeId) -> Results {
    let is_negative = builder.with_integer(Binary::Less, x, 0)?;
    one(builder.select(is_negative, instead, x)?)
}

pub fn hard_sigmoid(builder: &mut Builder, call: &mut Call) -> Results {
    let (alpha, beta) = (call.float("alpha")?.unwrap_or(0.2), call.float("beta")?.unwrap_or(0.5));
    one(ramp(builder, call.operand(0)?, alpha, beta)?)
}

pub fn hard_swish(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let gate = ramp(builder, x, 1.0 / 6.0, 0.5)?;
    one(builder.binary(Binary::Mul, x, gate)?)
}

/// `slope·x + offset`, kept between 0 and 1.
fn ramp(builder: &mut Builder, x: NodeId, slope: f32, offset: f32) -> Fallible<NodeId> {
    let scaled = builder.scale(x, slope)?;
    let line = builder.with_float(Binary::Add, scaled, offset)?;
    let raised = builder.unary(Unary::Relu, line)?;
    builder.with_float(Binary::Min, raised, 1.0)
}

pub fn swish(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let scaled = builder.scale(x, call.float("alpha")?.unwrap_or(1.0))?;
    let gate = builder.unary(Unary::Sigmoid, scaled)?;
    one(builder.binary(Binary::Mul, x, gate)?)
}

/// As `relu(x) + log(1 + exp(-|x|))`, which cannot overflow. What the sum rounds away is added
/// back, since far below 0 that is all of the result.
pub fn softplus(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let size = builder.magnitude(x)?;
    let exponent = builder.negate(size)?;
    let power = builder.unary(Unary::Exp, exponent)?;
    let sum = builder.with_float(Binary::Add, power, 1.0)?;
    let kept = builder.with_float(Binary::Sub, sum, 1.0)?;
    let lost = builder.binary(Binary::Sub, power, kept)?;
    let (log, correction) =
        (builder.unary(Unary::Log, sum)?, builder.binary(Binary::Div, lost, sum)?);
    let (positive, rest) =
        (builder.unary(Unary::Relu, x)?, builder.binary(Binary::Add, log, correction)?);
    one(builder.binary(Binary::Add, positive, rest)?)
}
