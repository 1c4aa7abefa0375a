//! Attention, as two contractions around a softmax.

use super::Results;
use super::logic::columns_and_diagonal;
use crate::builder::{Builder, Value};
use crate::growing::{real_length, written};
use crate::movement::along;
use crate::{Fallible, call::Call, element_type::element_type};
use ipu_nn::{Binary, DType, NodeId, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;

/// Its tensors are batch, heads, tokens and features.
pub struct Attention {
    pub query: NodeId,
    pub keys: NodeId,
    pub values: NodeId,
    pub scale: Option<f32>,
    pub softcap: Option<f32>,
    /// They are added to the scores.
    pub masks: Vec<NodeId>,
    pub softmax_type: Option<DType>,
}

impl Attention {
    pub fn new(call: &mut Call, [query, keys, values]: [NodeId; 3]) -> Fallible<Self> {
        let scale = call.float("scale")?;
        Ok(Self {
            query,
            keys,
            values,
            scale,
            softcap: None,
            masks: Vec::new(),
            softmax_type: None,
        })
    }

    /// The numbers of queries and of keys.
    pub fn tokens(&self, builder: &Builder) -> [usize; 2] {
        [self.query, self.keys].map(|it| builder.shape(it)[2])
    }

    /// Adds `penalty` to the score of each key that is not seen.
    pub fn see_only(
        &mut self,
        builder: &mut Builder,
        is_seen: NodeId,
        penalty: f32,
    ) -> Fallible<()> {
        let (kept, hidden) =
            (builder.float_like(self.query, 0.0)?, builder.float_like(self.query, penalty)?);
        self.masks.push(builder.select(is_seen, kept, hidden)?);
        Ok(())
    }

    /// A query sees `earlier` keys, those of the queries before it, and its own; of those, only the
    /// last `window`.
    pub fn make_causal(
        &mut self,
        builder: &mut Builder,
        earlier: NodeId,
        window: Option<usize>,
    ) -> Fallible<()> {
        let earlier = builder.cast(earlier, DType::I64)?;
        let (key, last_seen) = columns_and_diagonal(builder, self.tokens(builder), earlier)?;
        let mut is_seen = builder.binary(Binary::LessEqual, key, last_seen)?;
        if let Some(window) = window {
            let last_hidden = builder.with_integer(Binary::Sub, last_seen, window as i64)?;
            let is_near = builder.binary(Binary::Less, last_hidden, key)?;
            is_seen = builder.binary(Binary::Min, is_seen, is_near)?;
        }
        self.see_only(builder, is_seen, f32::NEG_INFINITY)
    }

    /// `lengths` has one number, or one for each of the batch.
    pub fn see_first(
        &mut self,
        builder: &mut Builder,
        lengths: NodeId,
        penalty: f32,
    ) -> Fallible<()> {
        let ty = builder.ty(lengths);
        let places = builder.counting(along(ty.dtype, 1, 0, self.tokens(builder)[1]))?;
        let lengths = builder.reshape(lengths, [ty.elements(), 1, 1, 1])?;
        let is_real = builder.binary(Binary::Less, places, lengths)?;
        self.see_only(builder, is_real, penalty)
    }

    /// Hides the padding of a cache, if one of these operands has any.
    pub fn hide_padding(
        &mut self,
        builder: &mut Builder,
        call: &mut Call,
        operands: [usize; 2],
    ) -> Fallible<()> {
        if !operands.into_iter().any(|index| call.typed(index).is_some_and(|it| it.grows())) {
            return Ok(());
        }
        let length = real_length(builder, self.tokens(builder)[1])?;
        self.see_first(builder, length, f32::NEG_INFINITY)
    }

    /// The result, and the scores: as they are, capped, masked, and as shares.
    pub fn build(&self, builder: &mut Builder) -> Fallible<(NodeId, [NodeId; 4])> {
        let scale = self.scale.unwrap_or((builder.shape(self.query)[3] as f32).sqrt().recip());
        let query = builder.scale(self.query, scale)?;
        let products = grouped_product(builder, query, self.keys, "sd")?;
        let capped = match self.softcap.filter(|&cap| cap > 0.0) {
            None => products,
            Some(cap) => {
                let scaled = builder.scale(products, cap.recip())?;
                let bounded = builder.unary(Unary::Tanh, scaled)?;
                builder.scale(bounded, cap)?
            }
        };
        let scores =
            self.masks.iter().try_fold(capped, |scores, &mask| builder.plus(scores, Some(mask)))?;
        let dtype = builder.ty(scores).dtype;
        let wide = builder.cast(scores, self.softmax_type.unwrap_or(dtype))?;
        let shares =
            builder.op(Softmax { axis: 3, masked: scores != capped }.into_op(), &[wide])?;
        let (shares, values) = (builder.cast(shares, dtype)?, builder.cast(self.values, dtype)?);
        Ok((grouped_product(builder, shares, values, "ds")?, [products, capped, scores, shares]))
    }
}

/// The operand `past`, if it is there, and then `new`. Also gives how many tokens the past has.
pub fn after_past(
    builder: &mut Builder,
    call: &mut Call,
    past: usize,
    new: NodeId,
) -> Fallible<(NodeId, NodeId)> {
    let (past, axis) = (call.typed(past), builder.ty(new).rank() - 2);
    let Some((&Value::Node(old), grows)) = past.as_ref().map(|it| (&it.value, it.grows())) else {
        return Ok((new, builder.integer(DType::I32, 0)?));
    };
    let all = builder.concat(&[old, new], axis)?;
    let (earlier, extent) = (builder.shape(old)[axis], builder.shape(all)[axis]);
    if !grows {
        return Ok((all, builder.integer(DType::I32, earlier as i64)?));
    }
    let earlier = real_length(builder, earlier)?;
    Ok((written(builder, old, (axis, extent), new, earlier)?, earlier))
}

pub fn attention(builder: &mut Builder, call: &mut Call) -> Results {
    let is_flat = builder.ty(call.operand(0)?).rank() == 3;
    let (query_heads, key_heads) =
        (call.optional_count("q_num_heads")?, call.optional_count("kv_num_heads")?);
    let query = by_heads(builder, call.operand(0)?, query_heads)?;
    let new_keys = by_heads(builder, call.operand(1)?, key_heads)?;
    let new_values = by_heads(builder, call.operand(2)?, key_heads)?;
    let ((keys, past), (values, _)) =
        (after_past(builder, call, 4, new_keys)?, after_past(builder, call, 5, new_values)?);
    if (keys == new_keys) != (values == new_values) {
        return Err("past_key and past_value must come together".into());
    }
    let mut attention = Attention::new(call, [query, keys, values])?;
    attention.softcap = call.float("softcap")?;
    attention.softmax_type = call.int("softmax_precision")?.map(element_type).transpose()?;
    add_masks(builder, call, &mut attention, (keys != new_keys).then_some(past))?;
    let (y, stages) = attention.build(builder)?;
    let y = if is_flat { merge_heads(builder, y)? } else { y };
    let mode = call.int("qk_matmul_output_mode")?.unwrap_or(0);
    let stage = usize::try_from(mode).ok().and_then(|mode| stages.get(mode));
    let stage = *stage.ok_or_else(|| format!("there is no qk_matmul_output_mode {mode}"))?;
    Ok([y, keys, values, stage].map(Into::into).into())
}

/// `x` as batch, heads, tokens and features.
pub fn by_heads(builder: &mut Builder, x: NodeId, heads: Option<usize>) -> Fallible<NodeId> {
    match (&builder.shape(x)[..], heads) {
        (&[_, own, _, _], _) if heads.is_none_or(|heads| heads == own) => Ok(x),
        (&[batch, tokens, width], Some(heads)) if width.is_multiple_of(heads) => {
            let split = builder.reshape(x, [batch, tokens, heads, width / heads])?;
            builder.move_axis(split, 1, 2)
        }
        _ => Err(format!("cannot divide {} among the heads that are given", builder.ty(x))),
    }
}

/// Back to batch, tokens and features.
pub fn merge_heads(builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
    builder.move_axis(x, 1, 2).and_then(|it| builder.merge_from(it, 2))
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

/// `past` is the number of keys from earlier calls.
fn add_masks(
    builder: &mut Builder,
    call: &mut Call,
    attention: &mut Attention,
    past: Option<NodeId>,
) -> Fallible<()> {
    let ([queries, keys], dtype) = (attention.tokens(builder), builder.ty(attention.query).dtype);
    if let Some(given) = call.optional_operand(3)? {
        let own = builder.ty(given);
        match own.dtype {
            DType::Bool => attention.see_only(builder, given, f32::NEG_INFINITY)?,
            _ => attention.masks.push(builder.cast(given, dtype)?),
        }
        if call.opset >= 24 && own.shape.last().is_some_and(|&length| length < keys) {
            let hidden = builder.scalar(dtype, f32::NEG_INFINITY)?;
            attention.masks[0] =
                builder.shifted_among(attention.masks[0], own.rank() - 1, 0, keys, hidden)?;
        }
    }
    let lengths = if call.opset >= 24 { call.optional_operand(6)? } else { None };
    let lengths = lengths
        .map(|it| builder.reshape(it, [builder.shape(attention.query)[0], 1, 1, 1]))
        .transpose()?;
    if call.flag("is_causal", false)? {
        // In a cache of a fixed size, the queries are the last of the keys that are real.
        let earlier = match (past, lengths) {
            (Some(past), _) => past,
            (None, Some(lengths)) => builder.with_integer(Binary::Sub, lengths, queries as i64)?,
            (None, None) => builder.integer(DType::I64, 0)?,
        };
        attention.make_causal(builder, earlier, None)?;
    }
    lengths.into_iter().try_for_each(|it| attention.see_first(builder, it, f32::NEG_INFINITY))?;
    attention.hide_padding(builder, call, [1, 4])
}
