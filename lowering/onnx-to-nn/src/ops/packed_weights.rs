//! ONNX Runtime's weights of a few bits, in blocks. They become floats ahead of the run.

use super::quantised::{real, spread};
use super::{Results, one, product::multiply};
use crate::call::{Call, resolve_axis};
use crate::foreign::Foreign;
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId};

/// The first `count` numbers of `bits` in each row of bytes, the low bits first.
fn unpacked(builder: &mut Builder, bytes: NodeId, bits: usize, count: usize) -> Fallible<NodeId> {
    let last = builder.ty(bytes).rank().checked_sub(1).ok_or("needs rows of bytes")?;
    if ![2, 4, 8].contains(&bits) {
        return Err(format!("bits={bits} is not supported"));
    }
    let worths = builder
        .integer_table(ipu_nn::TensorType::new(DType::I32, [8 / bits]), |place| {
            1 << (place * bits)
        })?;
    let shifted = builder.unsqueeze(bytes, last + 1).and_then(|it| builder.div(it, worths))?;
    let numbers = builder.with_integer(Binary::And, shifted, (1 << bits) - 1)?;
    let numbers = builder.merge_from(numbers, last)?;
    builder.part(numbers, last, 0..count)
}

pub fn mat_mul_n_bits(builder: &mut Builder, call: &mut Call) -> Results {
    let (depth, columns, block) = (call.count("K")?, call.count("N")?, call.count("block_size")?);
    let (a, bits, shape) =
        (call.operand(0)?, call.optional_count("bits")?.unwrap_or(4), [columns, depth]);
    // It allows the operand to be quantised too, and does not ask for that.
    call.ignore("accuracy_level");
    call.only("weight_prepacked", 0)?;
    call.without(4)?;
    let rows = |builder: &mut Builder, bytes, count| {
        let rows = builder.reshape(bytes, [columns, builder.ty(bytes).elements() / columns])?;
        unpacked(builder, rows, bits, count)
    };
    let numbers = rows(builder, call.operand(1)?, depth)?;
    let zeros = match call.optional_operand(3)? {
        Some(zeros) if builder.ty(zeros).dtype.is_float() => builder.widened(zeros)?,
        Some(zeros) => rows(builder, zeros, depth.div_ceil(block))
            .and_then(|it| builder.cast(it, DType::F32))?,
        None => builder.scalar(DType::F32, (1 << (bits - 1)) as f32)?,
    };
    let (numbers, zeros) =
        (builder.cast(numbers, DType::F32)?, spread(builder, zeros, &shape, 1, Some(block))?);
    let scales = spread(builder, call.operand(2)?, &shape, 1, Some(block))?;
    let weights = real(builder, numbers, scales, Some(zeros))
        .and_then(|it| builder.cast(it, builder.ty(a).dtype))?;
    let y = builder.transpose(weights, [1, 0]).and_then(|it| multiply(builder, a, it))?;
    one(builder.plus(y, call.optional_operand(5)?)?)
}

pub fn gather_block_quantized(builder: &mut Builder, call: &mut Call) -> Results {
    let (mut numbers, scales, mut zeros) =
        (call.operand(0)?, call.operand(2)?, call.optional_operand(3)?);
    let (bits, block) = (
        call.optional_count("bits")?.unwrap_or(4),
        call.optional_count("block_size")?.unwrap_or(128),
    );
    let (axis, rank) = (call.int("quantize_axis")?.unwrap_or(1), builder.ty(numbers).rank());
    let last = |shape: Vec<usize>| shape.last().copied().unwrap_or(1);
    if call.typed(0).and_then(|it| it.foreign) == Some(Foreign::UINT8) {
        numbers = unpacked(builder, numbers, bits, last(builder.shape(numbers)) * 8 / bits)?;
        zeros = Some(match zeros {
            Some(zeros) => unpacked(builder, zeros, bits, last(builder.shape(scales)))?,
            None => builder.integer(DType::I32, 1 << (bits - 1))?,
        });
    }
    let shape = builder.shape(numbers);
    let zeros = zeros.map(|it| spread(builder, it, &shape, axis, Some(block))).transpose()?;
    let scales = spread(builder, scales, &shape, axis, Some(block))?;
    let table = real(builder, numbers, scales, zeros)
        .and_then(|it| builder.cast(it, builder.ty(scales).dtype))?;
    let found = builder.gather(
        table,
        resolve_axis(call.int("gather_axis")?.unwrap_or(0), rank)?,
        call.operand(1)?,
    )?;
    call.give(vec![found.into()])
}
