//! The values of a case's inputs: listed, or drawn from a seed.

use crate::cases::Fault;
use crate::cases::file::{Distribution, Input};
use ipu_nn::{DType, Tensor, TensorType};
use ipu_onnx_to_nn::Operand;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use std::ops::RangeInclusive;

/// More than any chip holds. Values are made on the host before the compiler can refuse them.
const MAX_ELEMENTS: usize = 1 << 30;

fn fault<T>(field: &str, message: String) -> Result<T, Fault> {
    Err((field.into(), message))
}

fn finite_values(dtype: DType) -> RangeInclusive<f64> {
    match dtype {
        DType::Bool => 0.0..=1.0,
        DType::U32 => 0.0..=u32::MAX.into(),
        DType::I32 => i32::MIN.into()..=i32::MAX.into(),
        DType::I64 => i64::MIN as f64..=i64::MAX as f64,
        DType::F16 => -65504.0..=65504.0,
        DType::F32 | DType::F8 { .. } => f32::MIN.into()..=f32::MAX.into(),
    }
}

fn check_value(value: f64, dtype: DType, field: &str) -> Result<f64, Fault> {
    let is_special = dtype.is_float() && !value.is_finite();
    match is_special
        || finite_values(dtype).contains(&value) && (dtype.is_float() || value.fract() == 0.0)
    {
        true => Ok(value),
        false => fault(field, format!("{value} is not a value of {dtype}")),
    }
}

impl Input {
    /// A listed input is a constant, unless it is the op's first.
    pub fn operand(&self, place: usize) -> Result<Operand, Fault> {
        if self.constant.unwrap_or(self.data.is_some() && place > 0) {
            return self.tensor(place).map(Operand::Constant);
        }
        // A mistake in its values should not have to wait for the compiler.
        match self.data {
            Some(_) => drop(self.tensor(place)?),
            None => drop(self.bounds()?),
        }
        self.ty().map(Operand::Input)
    }

    /// `place` is the seed, if it has none.
    pub fn tensor(&self, place: usize) -> Result<Tensor, Fault> {
        let ty = self.ty()?;
        let Some(data) = &self.data else {
            return self.seeded(ty, self.seed.unwrap_or(place as u64));
        };
        if self.dist.is_some() || self.seed.is_some() || self.min.or(self.max).is_some() {
            return fault("data", "listed values take no dist, seed, min or max".into());
        }
        listed(ty, &data.values)
    }

    fn ty(&self) -> Result<TensorType, Fault> {
        let ty = TensorType::new(self.dtype.0, self.shape.clone());
        if ty.elements() > MAX_ELEMENTS {
            return fault("shape", format!("{ty} has more than {MAX_ELEMENTS} elements"));
        }
        ty.check().map_or_else(|why| fault("shape", why), |()| Ok(ty))
    }

    fn bounds(&self) -> Result<(f64, f64), Fault> {
        let dtype = self.dtype.0;
        let (least, most) = match self.dist {
            Some(Distribution::Normal) if dtype.is_float() => finite_values(dtype).into_inner(),
            Some(Distribution::Normal) => return fault("dist", "only floats can be normal".into()),
            _ => (if dtype.is_float() { -1.0 } else { 0.0 }, 1.0),
        };
        let min = check_value(self.min.unwrap_or(least), dtype, "min")?;
        match check_value(self.max.unwrap_or(most), dtype, "max")? {
            max if max < min => {
                fault("max", format!("it is {max}, which is below the min of {min}"))
            }
            max => Ok((min, max)),
        }
    }

    fn seeded(&self, ty: TensorType, seed: u64) -> Result<Tensor, Fault> {
        let ((min, max), elements) = (self.bounds()?, 0..ty.elements());
        let rng = &mut rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        if !ty.dtype.is_float() {
            let values: Vec<_> =
                elements.map(|_| rng.random_range(min as i64..=max as i64)).collect();
            return Ok(Tensor::from_i64(ty, &values));
        }
        let draw = |_| match self.dist {
            Some(Distribution::Normal) => {
                rng.sample::<f64, _>(rand_distr::StandardNormal).clamp(min, max) as f32
            }
            _ => rng.random_range(min..=max) as f32,
        };
        Ok(Tensor::from_f32(ty, &elements.map(draw).collect::<Vec<_>>()))
    }
}

fn flatten(values: &[Value]) -> Vec<&Value> {
    values
        .iter()
        .flat_map(|value| value.as_array().map_or_else(|| vec![value], |it| flatten(it)))
        .collect()
}

/// Whether each list of lists is as long as its axis. The innermost may hold several axes.
fn is_nested_as(values: &[Value], shape: &[usize]) -> bool {
    let is_whole = |value: &Value| value.as_array().is_some_and(|it| is_nested_as(it, &shape[1..]));
    match values.iter().any(Value::is_array) {
        true => shape.first() == Some(&values.len()) && values.iter().all(is_whole),
        false => values.len() == shape.iter().product::<usize>(),
    }
}

fn listed(ty: TensorType, values: &[Value]) -> Result<Tensor, Fault> {
    const FIELD: &str = "data.values";
    let (is_nested, values) = (is_nested_as(values, &ty.shape), flatten(values));
    if values.len() == ty.elements() && !is_nested {
        return fault(FIELD, format!("the lists are not nested as the shape {:?} is", ty.shape));
    }
    if values.len() != ty.elements() {
        return fault(
            FIELD,
            format!("there are {}, and the shape has {}", values.len(), ty.elements()),
        );
    }
    let number = |value: &&Value| {
        let number = match value {
            Value::Bool(truth) => Some(u8::from(*truth).into()),
            // JSON has no numbers for "inf" and "nan".
            Value::String(text) => text.parse().ok().filter(|it: &f64| !it.is_finite()),
            _ => value.as_f64(),
        };
        number.map_or_else(
            || fault(FIELD, format!("{value} is not a number")),
            |it| check_value(it, ty.dtype, FIELD),
        )
    };
    let numbers = values.iter().map(number).collect::<Result<Vec<_>, _>>()?;
    Ok(if ty.dtype.is_float() {
        Tensor::from_f32(ty, &numbers.iter().map(|&it| it as f32).collect::<Vec<_>>())
    } else {
        // An f64 cannot hold every i64.
        let exact =
            values.iter().zip(numbers).map(|(value, near)| value.as_i64().unwrap_or(near as i64));
        Tensor::from_i64(ty, &exact.collect::<Vec<_>>())
    })
}
