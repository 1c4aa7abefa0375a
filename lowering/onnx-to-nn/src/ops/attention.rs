//! Attention, as two contractions around a softmax.

use super::Results;
use super::logic::columns_and_diagonal;
use crate::builder::{Builder, Value};
use crate::movement::along;
use crate::{Fallible, call::Call, element_type::element_type};
use ipu_nn::{Binary, DType, NodeId, Op, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;

/// Between the order of tokens and then heads, and that of heads and then tokens.
fn swap_heads(builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    builder.op(Op::Transpose { permutation: vec![0, 2, 1, 3] }, &[x])
}

pub fn attention(builder: &mut Builder, call: &mut Call) -> Results {
    let is_flat = builder.ty(call.operand(0)?).rank() == 3;
    let (query_heads, key_heads) = (call.int("q_num_heads")?, call.int("kv_num_heads")?);
    let query = by_heads(builder, call.operand(0)?, query_heads)?;
    let new_keys = by_heads(builder, call.operand(1)?, key_heads)?;
    let new_values = by_heads(builder, call.operand(2)?, key_heads)?;
    let (keys, values) = match (call.optional_value(4), call.optional_value(5)) {
        (None, None) | (Some(Value::Empty(_)), Some(Value::Empty(_))) => (new_keys, new_values),
        (Some(Value::Node(keys)), Some(Value::Node(values))) => (
            builder.op(Op::Concat { axis: 2 }, &[keys, new_keys])?,
            builder.op(Op::Concat { axis: 2 }, &[values, new_values])?,
        ),
        _ => return Err("past_key and past_value must come together".into()),
    };
    let past = builder.shape(keys)[2] - builder.shape(new_keys)[2];

    let scale = call.float("scale")?.unwrap_or((builder.shape(query)[3] as f32).sqrt().recip());
    let query = builder.scale(query, scale)?;
    let products = grouped_product(builder, query, keys, "sd")?;
    let capped = match call.float("softcap")?.filter(|&cap| cap > 0.0) {
        None => products,
        Some(cap) => {
            let scaled = builder.scale(products, cap.recip())?;
            let bounded = builder.unary(Unary::Tanh, scaled)?;
            builder.scale(bounded, cap)?
        }
    };
    let mut scores = capped;
    for mask in masks(builder, call, capped, past)? {
        scores = builder.binary_onto(Binary::Add, scores, mask)?;
    }
    let dtype = builder.ty(scores).dtype;
    let precision = call.int("softmax_precision")?.map(element_type).transpose()?;
    let wide = builder.cast(scores, precision.unwrap_or(dtype))?;
    let shares = builder.op(Softmax { axis: 3, masked: scores != capped }.into_op(), &[wide])?;
    let shares = builder.cast(shares, dtype)?;

    let same_type = builder.cast(values, dtype)?;
    let mut y = grouped_product(builder, shares, same_type, "ds")?;
    if is_flat {
        y = swap_heads(builder, y)?;
        y = builder.merge_from(y, 2)?;
    }
    let mode = call.int("qk_matmul_output_mode")?.unwrap_or(0);
    let stages = [products, capped, scores, shares];
    let stage = usize::try_from(mode).ok().and_then(|mode| stages.get(mode));
    let stage = *stage.ok_or_else(|| format!("there is no qk_matmul_output_mode {mode}"))?;
    Ok([y, keys, values, stage].map(Into::into).into())
}

/// `x` as batch, heads, tokens and features.
fn by_heads(builder: &mut Builder, x: NodeId, heads: Option<i64>) -> Fallible<NodeId> {
    match (&builder.shape(x)[..], heads.map(usize::try_from)) {
        ([_, _, _, _], None) => Ok(x),
        (&[_, own, _, _], Some(Ok(heads))) if own == heads => Ok(x),
        (&[batch, tokens, width], Some(Ok(heads))) if width.is_multiple_of(heads) => {
            let split = builder.reshape(x, [batch, tokens, heads, width / heads])?;
            swap_heads(builder, split)
        }
        _ => Err(format!("cannot divide {} among the heads that are given", builder.ty(x))),
    }
}

/// Sums over the last axis of `x`, called `d`, into a new one, `s`. `matrix` names the last
/// two axes of `shared`, each of whose heads serves a run of those of `x`.
fn grouped_product(
    builder: &mut Builder,
    x: NodeId,
    shared: NodeId,
    matrix: &str,
) -> Fallible<NodeId> {
    let (shape, groups) = (builder.shape(x), builder.shape(shared)[1]);
    let [batch, heads, tokens, depth] = shape[..] else { unreachable!("both have four axes") };
    if heads == groups {
        return builder.contract(x, shared, format!("bhtd,bh{matrix}->bhts").parse()?);
    }
    if !heads.is_multiple_of(groups) {
        return Err(format!("{heads} heads of queries cannot share {groups} of keys and values"));
    }
    let grouped = builder.reshape(x, [batch, groups, heads / groups, tokens, depth])?;
    let product = builder.contract(grouped, shared, format!("bhgtd,bh{matrix}->bhgts").parse()?)?;
    builder.reshape(product, [batch, heads, tokens, builder.shape(product)[4]])
}

/// What is to be added to `scores`. The first `past` keys are from earlier calls.
fn masks(
    builder: &mut Builder,
    call: &mut Call,
    scores: NodeId,
    past: usize,
) -> Fallible<Vec<NodeId>> {
    let ty = builder.ty(scores);
    let (batch, queries, keys) = (ty.shape[0], ty.shape[2], ty.shape[3]);
    let (kept, hidden) =
        (builder.scalar(ty.dtype, 0.0)?, builder.scalar(ty.dtype, f32::NEG_INFINITY)?);
    let mut masks = Vec::new();
    if let Some(given) = call.optional_operand(3)? {
        let own = builder.ty(given);
        let mask = match own.dtype {
            DType::Bool => builder.select(given, kept, hidden)?,
            _ => builder.cast(given, ty.dtype)?,
        };
        masks.push(match own.shape.last() {
            Some(&length) if call.opset >= 24 && length < keys => {
                builder.shifted_among(mask, own.rank() - 1, 0, keys, hidden)?
            }
            _ => mask,
        });
    }
    let lengths = if call.opset >= 24 { call.optional_operand(6)? } else { None };
    let lengths = lengths.map(|it| builder.reshape(it, [batch, 1, 1, 1])).transpose()?;
    if call.flag("is_causal", false)? {
        // In a cache of a fixed size, the queries are the last of the keys that are real.
        let earlier = match lengths.filter(|_| past == 0) {
            Some(lengths) => builder.with_integer(Binary::Sub, lengths, queries as i64)?,
            None => builder.integer(DType::I64, past as i64)?,
        };
        let (key, last_seen) = columns_and_diagonal(builder, [queries, keys], earlier)?;
        let is_seen = builder.binary(Binary::LessEqual, key, last_seen)?;
        masks.push(builder.select(is_seen, kept, hidden)?);
    }
    if let Some(lengths) = lengths {
        let positions = builder.counting(along(DType::I64, 1, 0, keys))?;
        let is_real = builder.binary(Binary::Less, positions, lengths)?;
        masks.push(builder.select(is_real, kept, hidden)?);
    }
    Ok(masks)
}
