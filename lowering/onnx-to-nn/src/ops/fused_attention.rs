//! The attention ops of ONNX Runtime's own domain.

use super::attention::{Attention, after_past, by_heads, merge_heads};
use super::rotary::{angles_at, rotated};
use super::scatter::written_by_batch;
use super::{Results, norms::rms_norm, product::multiply, quantised::scaled_product};
use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::call::{Call, extents, missing};
use crate::movement::with_extent;
use crate::scope::Typed;
use ipu_nn::{Binary, DType, NodeId, TensorType};
use itertools::Itertools;

/// Consecutive parts of the last axis.
fn parts(builder: &mut Builder, x: NodeId, widths: [usize; 3]) -> Fallible<[NodeId; 3]> {
    let (shape, mut end) = (builder.shape(x), 0);
    if shape.last() != Some(&widths.iter().sum()) {
        return Err(format!("cannot divide {shape:?} into queries, keys and values of {widths:?}"));
    }
    let [a, b, c] = widths.map(|width| {
        end += width;
        builder.part(x, shape.len() - 1, end - width..end)
    });
    Ok([a?, b?, c?])
}

/// A scale of 0 stands for the usual one.
fn attention_of(call: &mut Call, operands: [NodeId; 3]) -> Fallible<Attention> {
    Attention::new(call, operands)
        .map(|it| Attention { scale: it.scale.filter(|&it| it != 0.0), ..it })
}

/// The operand `mask` has lengths, ends and then starts, or a 0 for each key that is hidden.
fn add_masks(
    builder: &mut Builder,
    call: &mut Call,
    attention: &mut Attention,
    mask: usize,
    earlier: NodeId,
) -> Fallible<()> {
    let (batch, penalty) =
        (builder.shape(attention.query)[0], call.float("mask_filter_value")?.unwrap_or(-10000.0));
    if let Some(mask) = call.optional_operand(mask)? {
        match builder.shape(mask)[..] {
            [count] if count == batch => attention.see_first(builder, mask, penalty)?,
            [count] if count == 2 * batch => {
                let bounds = builder.reshape(mask, [2, batch, 1, 1, 1])?;
                let (ends, starts) =
                    (builder.at_index(bounds, 0, 0)?, builder.at_index(bounds, 0, 1)?);
                let places = builder
                    .counting(TensorType::new(DType::I32, [attention.tokens(builder)[1]]))?;
                let (is_before, is_after) = (
                    builder.binary(Binary::Less, places, ends)?,
                    builder.binary(Binary::LessEqual, starts, places)?,
                );
                let is_seen = builder.binary(Binary::Min, is_before, is_after)?;
                attention.see_only(builder, is_seen, penalty)?
            }
            ref shape @ ([_, keys] | [_, _, keys]) => {
                let rows = builder.reshape(
                    mask,
                    [shape[0], 1, shape[1..].iter().product::<usize>() / keys, keys],
                )?;
                let is_seen = builder.cast(rows, DType::Bool)?;
                attention.see_only(builder, is_seen, penalty)?
            }
            _ => return Err(format!("a mask of {} is not supported", builder.ty(mask))),
        }
    }
    if call.flag("unidirectional", false)? {
        attention.make_causal(builder, earlier, None)?;
    }
    Ok(())
}

/// Self-attention of packed projections. Its past has keys and values along a first axis.
fn of_projections(
    builder: &mut Builder,
    call: &mut Call,
    product: NodeId,
    [mask, past]: [usize; 2],
    bias: Option<NodeId>,
) -> Results {
    call.only("do_rotary", 0)?;
    call.only("past_present_share_buffer", 0)?;
    call.ignore("rotary_embedding_dim");
    let (heads, projected) =
        (call.count("num_heads")?, builder.plus(product, call.optional_operand(2)?)?);
    let widths = match call.ints("qkv_hidden_sizes")? {
        Some(widths) => {
            extents(&widths)?.try_into().map_err(|_| "qkv_hidden_sizes must be three numbers")?
        }
        None => [builder.extents::<3>(projected)?[2] / 3; 3],
    };
    let [query, keys, values] =
        parts(builder, projected, widths)?.map(|it| by_heads(builder, it, Some(heads)));
    let (mut operands, mut present, mut earlier) =
        ([query?, keys?, values?], None, builder.integer(DType::I32, 0)?);
    if call.wants_result(1) || call.optional_value(past).is_some() {
        let new = builder.stack(&operands[1..], 0)?;
        let (all, length) = after_past(builder, call, past, new)?;
        (operands[1], operands[2]) = (builder.at_index(all, 0, 0)?, builder.at_index(all, 0, 1)?);
        (present, earlier) = (Some(all), length);
    }
    let mut attention = attention_of(call, operands)?;
    attention.masks.extend(bias);
    add_masks(builder, call, &mut attention, mask, earlier)?;
    attention.hide_padding(builder, call, [past; 2])?;
    let y = attention.build(builder).and_then(|(y, _)| merge_heads(builder, y))?;
    call.give([y].into_iter().chain(present).map(Typed::from).collect())
}

pub fn packed(builder: &mut Builder, call: &mut Call) -> Results {
    let (product, bias) =
        (multiply(builder, call.operand(0)?, call.operand(1)?)?, call.optional_operand(5)?);
    of_projections(builder, call, product, [3, 4], bias)
}

pub fn quantised(builder: &mut Builder, call: &mut Call) -> Results {
    let product = scaled_product(builder, call, [3, 4], [6, 7])?;
    of_projections(builder, call, product, [5, 8], None)
}

pub fn multi_head(builder: &mut Builder, call: &mut Call) -> Results {
    let heads = call.count("num_heads")?;
    if call.optional_value(2).is_none() {
        return Err("packed queries, keys and values are not supported".into());
    }
    let mut operands = [call.operand(0)?, call.operand(1)?, call.operand(2)?];
    if let Some(biases) = call.optional_operand(3)? {
        let widths = operands.map(|it| builder.shape(it)).map(|shape| {
            if let [_, heads, _, each] = shape[..] {
                heads * each
            } else {
                shape.last().copied().unwrap_or(1)
            }
        });
        for (x, bias) in operands.iter_mut().zip(parts(builder, biases, widths)?) {
            // Keys and values that come by heads have been through a projection, bias and all.
            *x = builder.plus(*x, Some(bias).filter(|_| builder.ty(*x).rank() == 3))?;
        }
    }
    let [query, keys, values] = operands.map(|it| by_heads(builder, it, Some(heads)));
    let ((keys, earlier), (values, _)) =
        (after_past(builder, call, 6, keys?)?, after_past(builder, call, 7, values?)?);
    let mut attention = attention_of(call, [query?, keys, values])?;
    attention.masks.extend(call.optional_operand(5)?);
    add_masks(builder, call, &mut attention, 4, earlier)?;
    attention.hide_padding(builder, call, [1, 6])?;
    let y = attention.build(builder).and_then(|(y, _)| merge_heads(builder, y))?;
    Ok([y, keys, values].map(Into::into).into())
}

/// Its cache may be longer than its past: operand 5 has each sequence's last position.
pub fn group_query(builder: &mut Builder, call: &mut Call) -> Results {
    let (heads, groups, first) =
        (call.count("num_heads")?, call.count("kv_num_heads")?, call.operand(0)?);
    for (name, usual) in
        [("causal", 1), ("qk_output", 0), ("sliding_window_cache", 0), ("kv_cache_bit_width", 0)]
    {
        call.only(name, usual)?;
    }
    if call.int("smooth_softmax")? == Some(1) {
        return Err("smooth_softmax is not supported".into());
    }
    // These mean nothing without the scales of a quantised cache.
    ["k_quant_type", "v_quant_type"].into_iter().for_each(|name| call.ignore(name));
    (11..14).try_for_each(|index| call.without(index))?;
    let [batch, tokens, width] = builder.extents(first)?;
    let given = match call.optional_value(1) {
        Some(Value::Node(keys)) => [first, keys, call.operand(2)?],
        _ => parts(
            builder,
            first,
            [heads, groups, groups].map(|it| it * (width / (heads + 2 * groups))),
        )?,
    };
    let mut new: Vec<_> = given
        .into_iter()
        .zip([heads, groups, groups])
        .map(|(x, heads)| by_heads(builder, x, Some(heads)))
        .try_collect()?;

    let pasts = [3, 4].map(|index| call.optional_value(index).and_then(|it| it.node("").ok()));
    let held = pasts[0].map(|it| builder.extents::<4>(it)).transpose()?.map_or(0, |shape| shape[2]);
    let total = builder
        .evaluate(call.operand(6)?)?
        .map(|it| extents(&it.to_i64()))
        .transpose()?
        .map(|it| it[0]);
    let extent = held.max(total.unwrap_or(tokens));
    let last = builder.reshape(call.optional_operand(5)?.ok_or_else(|| missing(5))?, [batch, 1])?;
    let earlier = builder.with_integer(Binary::Sub, last, tokens as i64 - 1)?;
    // A first prompt may be padded at its end.
    let earlier = builder.with_integer(Binary::Max, earlier, 0)?;

    let (epsilon, positions) =
        (call.float("qk_norm_epsilon")?.unwrap_or(1e-6), call.optional_operand(9)?);
    for (index, x) in new[..2].iter_mut().enumerate() {
        *x = call
            .optional_operand(14 + index)?
            .map_or(Ok(*x), |gains| rms_norm(builder, *x, gains, 3, epsilon))?;
    }
    let is_interleaved = call.flag("rotary_interleaved", false)?;
    if call.flag("do_rotary", false)? {
        let offsets = builder.counting(TensorType::new(DType::I32, [tokens]))?;
        let positions = positions.map_or_else(|| builder.add(earlier, offsets), Ok)?;
        let angles = angles_at(builder, call, 7, positions)?;
        for x in &mut new[..2] {
            *x = rotated(builder, *x, angles, is_interleaved)?;
        }
    }
    for (x, past) in new[1..].iter_mut().zip(pasts) {
        let ty = builder.ty(*x);
        let old =
            past.map_or_else(|| builder.zeros(ty.dtype, &with_extent(&ty.shape, 2, extent)), Ok)?;
        *x = written_by_batch(builder, old, (2, extent), *x, earlier)?;
    }
    let mut attention = Attention {
        softcap: call.float("softcap")?,
        ..attention_of(call, [new[0], new[1], new[2]])?
    };
    attention.masks.extend(call.optional_operand(10)?);
    let window = call.int("local_window_size")?.and_then(|it| usize::try_from(it).ok());
    let earlier = builder.reshape(earlier, [batch, 1, 1, 1])?;
    attention.make_causal(builder, earlier, window)?;
    let y = attention.build(builder).and_then(|(y, _)| merge_heads(builder, y))?;
    Ok([y, new[1], new[2]].map(Into::into).into())
}
