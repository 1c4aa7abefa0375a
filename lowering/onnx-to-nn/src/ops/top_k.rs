//! The largest or smallest elements along an axis.

use super::{Results, lookup::elements_at};
use crate::builder::{Builder, Value};
use crate::call::{Call, missing};
use crate::movement::with_extent;
use ipu_nn::{DType, TensorType};
use ipu_ops::{OpDefinition, nn::TopK};

pub fn top_k(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let ty = builder.ty(x);
    let (axis, last) = (call.axis(-1, ty.rank())?, ty.rank() - 1);
    let k = match call.opset {
        ..10 => call.count("k")?,
        _ => call.known_extents(builder, 1)?.first().copied().ok_or_else(|| missing(1))?,
    };
    call.ignore("sorted");
    let is_largest = call.flag("largest", true)?;
    if k == 0 {
        let empty = |dtype| Value::Empty(TensorType::new(dtype, with_extent(&ty.shape, axis, 0)));
        return Ok(vec![empty(ty.dtype), empty(DType::I64)]);
    }
    let rows = builder.move_axis(x, axis, last)?;
    let mut keys = if ty.dtype == DType::U32 { builder.cast(rows, DType::I64)? } else { rows };
    if !is_largest {
        // Unlike its negation, this never wraps.
        let origin =
            builder.integer(builder.ty(keys).dtype, if ty.dtype.is_float() { 0 } else { -1 })?;
        keys = builder.sub(origin, keys)?;
    }
    let places = builder.op(TopK { k, approximate: false }.into_op(), &[keys])?;
    let (values, places) =
        (elements_at(builder, rows, last, places)?, builder.cast(places, DType::I64)?);
    [values, places]
        .into_iter()
        .map(|it| builder.move_axis(it, last, axis).map(Value::Node))
        .collect()
}
