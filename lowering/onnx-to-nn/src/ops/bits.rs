//! The bits of integers.

use super::{Results, one};
use crate::foreign::Foreign;
use crate::{builder::Builder, call::Call};
use ipu_nn::{Binary, TensorType};

/// A sum counts the shared bits twice. Or takes them away once, and exclusive or twice.
pub fn sum_without_shared(builder: &mut Builder, call: &mut Call, times: usize) -> Results {
    let (a, b) = (call.operand(0)?, call.operand(1)?);
    let (sum, shared) = (builder.add(a, b)?, builder.binary(Binary::And, a, b)?);
    one((0..times).try_fold(sum, |left, _| builder.sub(left, shared))?)
}

pub fn not(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let ones = builder.integer(builder.ty(x).dtype, -1)?;
    let x = builder.binary(Binary::And, x, ones)?;
    one(builder.sub(ones, x)?)
}

pub fn shift(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, count) = (call.operand(0)?, call.operand(1)?);
    let Some(Foreign::Integer { bits, is_signed: false }) = call.typed(0).and_then(|it| it.foreign)
    else {
        return Err("needs unsigned integers".into());
    };
    let function = match call.string("direction")?.as_deref() {
        Some("LEFT") => Binary::Mul,
        Some("RIGHT") => Binary::Div,
        _ => return Err("needs the direction LEFT or RIGHT".into()),
    };
    let powers = builder
        .integer_table(TensorType::new(builder.ty(x).dtype, [bits as usize + 1]), |i| 1 << i)?;
    let count = builder.with_integer(Binary::Min, count, bits.into())?;
    let power = builder.gather(powers, 0, count)?;
    one(builder.binary(function, x, power)?)
}
