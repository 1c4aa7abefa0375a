//! Activations that are built from simpler functions.

use super::{Results, one};
use crate::{Fallible, builder::Builder, call::Call};
use ipu_nn::{Binary, DType, NodeId, Unary};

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

/// An activation that other ops can name too, with the defaults of its `alpha` and its `beta`.
pub struct Named {
    name: &'static str,
    defaults: &'static [f32],
    apply: fn(&mut Builder, NodeId, &[f32]) -> Fallible<NodeId>,
}

const fn named(
    name: &'static str,
    defaults: &'static [f32],
    apply: fn(&mut Builder, NodeId, &[f32]) -> Fallible<NodeId>,
) -> Named {
    Named { name, defaults, apply }
}

#[rustfmt::skip]
const NAMED: &[Named] = &[
    named("Affine", &[1.0, 0.0], |b, x, p| b.affine(x, p[0], p[1])),
    named("Clip", &[f32::MIN, f32::MAX], |b, x, p| bounded(b, x, p[0], p[1])),
    named("Elu", &[1.0], |b, x, p| elu(b, x, x, p[0])),
    named("HardSigmoid", &[0.2, 0.5], |b, x, p| ramp(b, x, p[0], p[1])),
    named("LeakyRelu", &[0.01], |b, x, p| b.scale(x, p[0]).and_then(|it| where_negative(b, x, it))),
    named("Relu", &[], |b, x, _| b.unary(Unary::Relu, x)),
    named("ScaledTanh", &[1.0, 1.0], scaled_tanh),
    named("Sigmoid", &[], |b, x, _| b.unary(Unary::Sigmoid, x)),
    named("Softplus", &[], |b, x, _| softplus(b, x)),
    named("Softsign", &[], |b, x, _| softsign(b, x)),
    named("Tanh", &[], |b, x, _| b.unary(Unary::Tanh, x)),
    named("ThresholdedRelu", &[1.0], |b, x, p| thresholded(b, x, p[0])),
];

/// An activation with its parameters.
#[derive(Clone)]
pub struct Activation(&'static Named, Vec<f32>);

impl Activation {
    /// `given` is asked for parameter 0, and then 1, if it has them.
    pub fn find(
        name: &str,
        mut given: impl FnMut(usize) -> Fallible<Option<f32>>,
    ) -> Fallible<Self> {
        let own = NAMED.iter().find(|it| it.name.eq_ignore_ascii_case(name));
        let own = own.ok_or_else(|| format!("the activation {name:?} is not supported"))?;
        let parameters = own
            .defaults
            .iter()
            .enumerate()
            .map(|(index, &default)| Ok(given(index)?.unwrap_or(default)));
        Ok(Self(own, parameters.collect::<Fallible<_>>()?))
    }

    pub fn apply(&self, builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
        (self.0.apply)(builder, x, &self.1)
    }
}

/// The op of that name.
pub fn by_name(builder: &mut Builder, call: &mut Call, name: &str) -> Results {
    let activation = Activation::find(name, |index| call.float(["alpha", "beta"][index]))?;
    one(activation.apply(builder, call.operand(0)?)?)
}

pub fn bounded(builder: &mut Builder, x: NodeId, least: f32, most: f32) -> Fallible<NodeId> {
    let raised = builder.with_float(Binary::Max, x, least)?;
    builder.with_float(Binary::Min, raised, most)
}

fn scaled_tanh(builder: &mut Builder, x: NodeId, factors: &[f32]) -> Fallible<NodeId> {
    let scaled = builder.scale(x, factors[1])?;
    let bounded = builder.unary(Unary::Tanh, scaled)?;
    builder.scale(bounded, factors[0])
}

fn softsign(builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    let size = builder.magnitude(x)?;
    let divisor = builder.with_float(Binary::Add, size, 1.0)?;
    builder.div(x, divisor)
}

fn thresholded(builder: &mut Builder, x: NodeId, threshold: f32) -> Fallible<NodeId> {
    let (threshold, zero) = (builder.float_like(x, threshold)?, builder.float_like(x, 0.0)?);
    let passes = builder.binary(Binary::Less, threshold, x)?;
    builder.select(passes, x, zero)
}

pub fn p_relu(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, mut slope) = (call.operand(0)?, call.operand(1)?);
    if call.opset < 7 && matches!(builder.shape(slope)[..], [count] if count > 1) {
        slope = builder.per_channel(slope, x)?;
    }
    let leaked = builder.binary_onto(Binary::Mul, x, slope)?;
    one(where_negative(builder, x, leaked)?)
}

fn elu(builder: &mut Builder, x: NodeId, exponent: NodeId, alpha: f32) -> Fallible<NodeId> {
    let power = builder.unary(Unary::Exp, exponent)?;
    let below = builder.with_float(Binary::Sub, power, 1.0)?;
    let below = builder.scale(below, alpha)?;
    where_negative(builder, x, below)
}

pub fn celu(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, alpha) = (call.operand(0)?, call.float("alpha")?.unwrap_or(1.0));
    let exponent = builder.scale(x, alpha.recip())?;
    one(elu(builder, x, exponent, alpha)?)
}

pub fn selu(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let y = elu(builder, x, x, call.float("alpha")?.unwrap_or(1.673_263_2))?;
    one(builder.scale(y, call.float("gamma")?.unwrap_or(1.050_701))?)
}

pub fn shrink(builder: &mut Builder, call: &mut Call) -> Results {
    let given = call.operand(0)?;
    let (x, dtype) = (builder.cast(given, DType::F32)?, builder.ty(given).dtype);
    let (bias, margin) = (call.float("bias")?.unwrap_or(0.0), call.float("lambd")?.unwrap_or(0.5));
    let (negated, mut y) = (builder.negate(x)?, builder.float_like(x, 0.0)?);
    for (side, shift) in [(negated, -bias), (x, bias)] {
        let (is_beyond, shifted) = (
            builder.with_float(Binary::Less, side, -margin)?,
            builder.with_float(Binary::Add, x, shift)?,
        );
        y = builder.select(is_beyond, shifted, y)?;
    }
    one(builder.cast(y, dtype)?)
}

pub fn mish(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let soft = softplus(builder, x)?;
    let gate = builder.unary(Unary::Tanh, soft)?;
    one(builder.mul(x, gate)?)
}

fn where_negative(builder: &mut Builder, x: NodeId, instead: NodeId) -> Fallible<NodeId> {
    let is_negative = builder.with_integer(Binary::Less, x, 0)?;
    builder.select(is_negative, instead, x)
}

pub fn hard_swish(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let gate = ramp(builder, x, 1.0 / 6.0, 0.5)?;
    one(builder.binary(Binary::Mul, x, gate)?)
}

/// `slope·x + offset`, kept between 0 and 1.
fn ramp(builder: &mut Builder, x: NodeId, slope: f32, offset: f32) -> Fallible<NodeId> {
    let line = builder.affine(x, slope, offset)?;
    let raised = builder.unary(Unary::Relu, line)?;
    builder.with_float(Binary::Min, raised, 1.0)
}

pub fn swish(builder: &mut Builder, call: &mut Call, usual_alpha: f32) -> Results {
    let x = call.operand(0)?;
    let scaled = builder.scale(x, call.float("alpha")?.unwrap_or(usual_alpha))?;
    let gate = builder.unary(Unary::Sigmoid, scaled)?;
    one(builder.binary(Binary::Mul, x, gate)?)
}

/// As `relu(x) + log(1 + exp(-|x|))`, which cannot overflow. What the sum rounds away is added
/// back, since far below 0 that is all of the result.
fn softplus(builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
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
    builder.add(positive, rest)
}
