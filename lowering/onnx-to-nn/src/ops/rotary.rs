//! Rotary position embeddings.

use super::attention::{by_heads, merge_heads};
use super::{Results, one};
use crate::movement::with_extent;
use crate::{Fallible, builder::Builder, call::Call};
use ipu_nn::{DType, NodeId, TensorType};

/// Turns pairs of the first features of `x`, which is batch, heads, tokens and features. The cosines
/// and sines are batch, tokens and pairs.
pub fn rotated(
    builder: &mut Builder,
    x: NodeId,
    [cosines, sines]: [NodeId; 2],
    is_interleaved: bool,
) -> Fallible<NodeId> {
    let (shape, [_, _, pairs]) = (builder.shape(x), builder.extents(cosines)?);
    // Both tables are made as wide as a head, since all layers can share that work.
    let negated = builder.negate(sines)?;
    let [cosines, sines] = [[cosines, cosines], [negated, sines]].map(|halves| {
        let whole = builder
            .stack(&halves, 2 + usize::from(is_interleaved))
            .and_then(|it| builder.merge_from(it, 2))?;
        builder.unsqueeze(whole, 1)
    });
    let turned = builder.part(x, 3, 0..2 * pairs)?;
    let swapped = if is_interleaved {
        let split = builder.reshape(turned, [&shape[..3], &[pairs, 2]].concat())?;
        builder
            .stepped(split, 4, 1, -1, 2)
            .and_then(|it| builder.reshape(it, with_extent(&shape, 3, 2 * pairs)))?
    } else {
        let halves = [builder.part(x, 3, pairs..2 * pairs)?, builder.part(x, 3, 0..pairs)?];
        builder.concat(&halves, 3)?
    };
    let own = builder.binary_onto(ipu_nn::Binary::Mul, turned, cosines?)?;
    let other = builder.mul(swapped, sines?)?;
    let mut parts = vec![builder.add(own, other)?];
    parts.extend(
        (2 * pairs < shape[3]).then(|| builder.part(x, 3, 2 * pairs..shape[3])).transpose()?,
    );
    builder.concat(&parts, 3)
}

/// The rows of two tables, which are the operand `first` and the next.
pub fn angles_at(
    builder: &mut Builder,
    call: &mut Call,
    first: usize,
    positions: NodeId,
) -> Fallible<[NodeId; 2]> {
    let [cosines, sines] = [first, first + 1].map(|index| {
        let table = call.operand(index)?;
        builder.extents::<2>(table).and_then(|_| builder.gather(table, 0, positions))
    });
    Ok([cosines?, sines?])
}

fn embedded(
    builder: &mut Builder,
    call: &mut Call,
    heads: Option<usize>,
    mut angles: [NodeId; 2],
) -> Results {
    let x = call.operand(0)?;
    let is_flat = builder.ty(x).rank() == 3;
    let split = by_heads(builder, x, heads.filter(|_| is_flat))?;
    if let Some(features) = call.optional_count("rotary_embedding_dim")? {
        angles = [
            builder.part(angles[0], 2, 0..features / 2)?,
            builder.part(angles[1], 2, 0..features / 2)?,
        ];
    }
    let y = rotated(builder, split, angles, call.flag("interleaved", false)?)?;
    one(if is_flat { merge_heads(builder, y)? } else { y })
}

pub fn rotary_embedding(builder: &mut Builder, call: &mut Call) -> Results {
    let angles = match call.optional_operand(3)? {
        Some(positions) => angles_at(builder, call, 1, positions)?,
        None => [call.operand(1)?, call.operand(2)?],
    };
    let heads = call.optional_count("num_heads")?;
    embedded(builder, call, heads, angles)
}

/// ONNX Runtime's, whose one position may be the first of several.
pub fn fused_rotary_embedding(builder: &mut Builder, call: &mut Call) -> Results {
    let (shape, mut positions) = (builder.shape(call.operand(0)?), call.operand(1)?);
    let [.., tokens, width] = shape[..] else {
        return Err(format!("needs tokens and features, not {shape:?}"));
    };
    call.only("is_packed_batching", 0)?;
    call.ignore("scale");
    if builder.ty(positions).rank() < 2 {
        let offsets = builder.counting(TensorType::new(DType::I64, [1, tokens]))?;
        positions = builder.binary_onto(ipu_nn::Binary::Add, offsets, positions)?;
    }
    let angles = angles_at(builder, call, 2, positions)?;
    let heads = call
        .optional_count("num_heads")?
        .unwrap_or((width / (2 * builder.extents::<3>(angles[0])?[2])).max(1));
    embedded(builder, call, Some(heads), angles)
}
