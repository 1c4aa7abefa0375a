//! Ops whose results are known at compile time.

use super::{Results, one};
use crate::builder::{Builder, Value};
use crate::call::{Call, missing};
use crate::foreign::held_as;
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

pub fn size(builder: &mut Builder, call: &mut Call) -> Results {
    let elements = call.value(0)?.ty(builder).elements() as i64;
    one(builder.integer(DType::I64, elements)?)
}

pub fn constant_of_shape(builder: &mut Builder, call: &mut Call) -> Results {
    let shape = call.known_extents(builder, 0)?;
    let value = match call.tensor("value")? {
        Some(tensor) => builder.stored(tensor)?.node("value")?,
        None => builder.scalar(DType::F32, 0.0)?,
    };
    let value = builder.reshape(value, [])?;
    if shape.contains(&0) {
        return one(Value::empty(TensorType::new(builder.ty(value).dtype, shape))?);
    }
    one(builder.broadcast(value, &shape)?)
}

pub fn range(builder: &mut Builder, call: &mut Call) -> Results {
    call.ignore("stash_type");
    let mut scalar = |index| call.known_scalar(builder, index)?.ok_or_else(|| missing(index));
    let bounds = [scalar(0)?, scalar(1)?, scalar(2)?];
    let dtype = bounds[0].ty().dtype;
    if bounds.iter().any(|bound| bound.ty().dtype != dtype) {
        return Err("the start, the limit and the step must have one type".into());
    }
    let [first, end, stride] = bounds.each_ref().map(|bound| bound.to_f32()[0]);
    let [start, limit, step] = bounds.map(|bound| i128::from(bound.to_i64()[0]));
    if stride == 0.0 {
        return Err("the step is 0".into());
    }
    let count = match dtype.is_float() {
        true => ((end - first) / stride).ceil() as usize,
        false => (((limit - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs())
            as usize,
    };
    let ty = TensorType::new(dtype, [count]);
    match count {
        0 => one(Value::Empty(ty)),
        _ if dtype.is_float() => one(builder.table(ty, |i| first + i as f32 * stride)?),
        _ => one(builder.integer_table(ty, |i| (start + i as i128 * step) as i64)?),
    }
}

pub fn eye_like(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let dtype = call.int("dtype")?.map_or(Ok(builder.ty(x).dtype), held_as)?;
    let offset = builder.integer(DType::I64, call.int("k")?.unwrap_or(0))?;
    let (column, diagonal) =
        super::logic::columns_and_diagonal(builder, builder.extents(x)?, offset)?;
    let is_on = builder.binary(ipu_nn::Binary::Equal, column, diagonal)?;
    one(builder.cast(is_on, dtype)?)
}

/// A sum of cosines, whose coefficients are `terms`.
pub fn window(builder: &mut Builder, call: &mut Call, terms: [f64; 3]) -> Results {
    let size = call.known_extents(builder, 0)?.first().copied().ok_or_else(|| missing(0))?;
    let period = size as f64 - f64::from(!call.flag("periodic", true)?);
    let value = |i: usize| {
        let angle = std::f64::consts::TAU * i as f64 / period;
        (terms[0] - terms[1] * libm::cos(angle) + terms[2] * libm::cos(2.0 * angle)) as f32
    };
    let dtype = call.int("output_datatype")?.map_or(Ok(DType::F32), crate::element_type)?;
    one(builder.table(TensorType::new(dtype, [size]), value)?)
}

fn integers(builder: &mut Builder, values: &[i64]) -> Results {
    one(builder.vector(Tensor::from_i64(TensorType::new(DType::I64, [values.len()]), values))?)
}
