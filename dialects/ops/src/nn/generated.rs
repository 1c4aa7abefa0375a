//! Weights that need no file.

use crate::{Attribute, Attributes, Definitions, OpDefinition};
use ipu_nn::{Op, Tensor, TensorType};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// `nn.splat`: a weight whose elements are all equal.
#[derive(Debug)]
pub struct Splat {
    value: f32,
    ty: TensorType,
}

/// `nn.random`: a weight of normal values, which its seed fixes.
#[derive(Debug)]
pub struct Random {
    seed: i64,
    deviation: f32,
    ty: TensorType,
}

/// `nn.iota`: a weight whose elements count up from 0, in row-major order.
#[derive(Debug)]
pub struct Iota(pub TensorType);

impl Random {
    /// The op.
    pub fn of(seed: i64, deviation: f32, ty: &TensorType) -> Op {
        Self { seed, deviation, ty: ty.clone() }.into_op()
    }
}

impl Splat {
    /// Whether an op is one whose bytes are all zero.
    pub fn is_zeros(op: &Op) -> bool {
        op.get::<Self>().is_some_and(|it| it.value.to_bits() == 0)
    }

    /// The op.
    pub fn of(value: f32, ty: &TensorType) -> Op {
        Self { value, ty: ty.clone() }.into_op()
    }
}

fn from_nothing(operands: &[&TensorType], ty: &TensorType) -> Result<TensorType, String> {
    operands.is_empty().then(|| ty.clone()).ok_or_else(|| "takes no operand".into())
}

impl OpDefinition for Splat {
    fn name() -> &'static str {
        "nn.splat"
    }

    fn read(attributes: &dyn Attributes, result: &TensorType) -> Result<Self, String> {
        Ok(Self { value: attributes.float("value")?, ty: result.clone() })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![("value", Attribute::Float(self.value))]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        let stored = Tensor::from_floats(TensorType::new(self.ty.dtype, []), vec![self.value]);
        if !self.ty.dtype.is_float() && stored.to_f32() != [self.value] {
            return Err(format!("cannot hold {} in {}", self.value, self.ty.dtype));
        }
        from_nothing(operands, &self.ty)
    }

    fn evaluate(&self, _: &[&Tensor], result: TensorType) -> Tensor {
        let values = vec![self.value; result.elements()];
        Tensor::from_floats(result, values)
    }
}

impl OpDefinition for Random {
    fn name() -> &'static str {
        "nn.random"
    }

    fn read(attributes: &dyn Attributes, result: &TensorType) -> Result<Self, String> {
        let (seed, deviation) = (attributes.integer("seed")?, attributes.float("deviation")?);
        Ok(Self { seed, deviation, ty: result.clone() })
    }

    fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        vec![
            ("seed", Attribute::Integer(self.seed)),
            ("deviation", Attribute::Float(self.deviation)),
        ]
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        if !self.ty.dtype.is_float() || !(0.0..f32::INFINITY).contains(&self.deviation) {
            return Err("needs floats, and a finite deviation that is not negative".into());
        }
        from_nothing(operands, &self.ty)
    }

    fn evaluate(&self, _: &[&Tensor], result: TensorType) -> Tensor {
        let normal =
            rand_chacha::ChaCha8Rng::seed_from_u64(self.seed as u64).sample_iter(StandardNormal);
        let values = normal.take(result.elements()).map(|it: f32| it * self.deviation).collect();
        Tensor::from_floats(result, values)
    }
}

impl OpDefinition for Iota {
    fn name() -> &'static str {
        "nn.iota"
    }

    fn read(_: &dyn Attributes, result: &TensorType) -> Result<Self, String> {
        Ok(Self(result.clone()))
    }

    fn result_type(&self, operands: &[&TensorType]) -> Result<TensorType, String> {
        from_nothing(operands, &self.0)
    }

    fn evaluate(&self, _: &[&Tensor], result: TensorType) -> Tensor {
        let values = Vec::from_iter(0..result.elements() as i64);
        Tensor::from_i64(result, &values)
    }
}
