//! Ops whose results are known at compile time.

use super::{Results, one};
use crate::{builder::Builder, call::Call};
use ipu_nn::{DType, Tensor, TensorType};

pub fn constant(builder: &mut Builder, call: &mut Call) -> Results {
    if let Some(tensor) = call.tensor("value")? {
        one(builder.stored(tensor)?)
    } else if let Some(value) = call.float("value_float")? {
        one(builder.scalar(DType::F32, value)?)
    } else if let Some(value) = call.int("value_int")? {
        one(builder.constant(Tensor::from_i64(TensorType::new(DType::I64, []), &[value]))?)
    } else if let Some(values) = call.floats("value_floats")? {
        one(builder
            .vector(Tensor::from_f32(TensorType::new(DType::F32, [values.len()]), values))?)
    } else if let Some(values) = call.ints("value_ints")? {
        integers(builder, &values)
    } else {
        call.refuse_unread()?;
        Err("has no value".into())
    }
}

pub fn shape(builder: &mut Builder, call: &mut Call) -> Results {
    let shape = call.value(0)?.ty(builder).shape;
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (call.int("start")?.unwrap_or(0), call.int("end")?.unwrap_or(rank));
    let extents = shape.iter().take(clamp(end)).skip(clamp(start));
    integers(builder, &extents.map(|&extent| extent as i64).collect::<Vec<_>>())
}

fn integers(builder: &mut Builder, values: &[i64]) -> Results {
    one(builder.vector(Tensor::from_i64(TensorType::new(DType::I64, [values.len()]), values))?)
}
