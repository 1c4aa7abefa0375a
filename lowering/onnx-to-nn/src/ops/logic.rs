//! Comparisons, bools, and choices by them.

use super::{Results, elementwise::pair, one};
use crate::movement::along;
use crate::{Fallible, builder::Builder, call::Call};
use ipu_nn::{Binary, DType, NodeId};

/// The comparison `function` with its operands exchanged.
pub fn reversed(builder: &mut Builder, call: &mut Call, function: Binary) -> Results {
    let (a, b) = pair(builder, call)?;
    one(builder.binary(function, b, a)?)
}

pub fn of_bools(builder: &mut Builder, call: &mut Call, function: Binary) -> Fallible<NodeId> {
    let (a, b) = pair(builder, call)?;
    match builder.ty(a).dtype {
        DType::Bool => builder.binary(function, a, b),
        other => Err(format!("needs bools, not {other}")),
    }
}

pub fn xor(builder: &mut Builder, call: &mut Call) -> Results {
    let same = of_bools(builder, call, Binary::Equal)?;
    one(builder.not(same)?)
}

pub fn is_inf(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let (tested, wanted) =
        match (call.flag("detect_positive", true)?, call.flag("detect_negative", true)?) {
            (true, true) => (builder.magnitude(x)?, f32::INFINITY),
            (true, false) => (x, f32::INFINITY),
            (false, true) => (x, f32::NEG_INFINITY),
            (false, false) => (x, f32::NAN),
        };
    one(builder.with_float(Binary::Equal, tested, wanted)?)
}

pub fn select(builder: &mut Builder, call: &mut Call) -> Results {
    one(builder.select(call.operand(0)?, call.operand(1)?, call.operand(2)?)?)
}

pub fn trilu(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let ty = builder.ty(x);
    let [.., rows, columns] = ty.shape[..] else { return Err(format!("needs matrices, not {ty}")) };
    let offset = match call.optional_operand(1)? {
        Some(offset) => builder.reshape(offset, [])?,
        None => builder.integer(DType::I64, 0)?,
    };
    let (column, diagonal) = columns_and_diagonal(builder, [rows, columns], offset)?;
    let is_kept = match call.flag("upper", true)? {
        true => builder.binary(Binary::LessEqual, diagonal, column)?,
        false => builder.binary(Binary::LessEqual, column, diagonal)?,
    };
    let zero = builder.integer(ty.dtype, 0)?;
    one(builder.select(is_kept, x, zero)?)
}

/// The numbers of a matrix's columns, and the column in which each row meets the diagonal `offset`.
/// Only their comparison is as large as the matrix.
pub fn columns_and_diagonal(
    builder: &mut Builder,
    [rows, columns]: [usize; 2],
    offset: NodeId,
) -> Fallible<(NodeId, NodeId)> {
    let row = builder.counting(along(DType::I64, 2, 0, rows))?;
    let column = builder.counting(along(DType::I64, 2, 1, columns))?;
    // A diagonal beyond the matrix is as good as any further one, whose sum could wrap.
    let offset = builder.with_integer(Binary::Min, offset, columns as i64)?;
    Ok((column, builder.binary(Binary::Add, row, offset)?))
}
