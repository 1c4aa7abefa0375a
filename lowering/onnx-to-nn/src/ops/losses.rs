//! The losses of a classifier.

use super::{Results, lookup::elements_at, one, reduce, rows::log_shares};
use crate::{Fallible, builder::Builder, call::Call};
use ipu_nn::{Binary, NodeId};

pub fn negative_log_likelihood(builder: &mut Builder, call: &mut Call) -> Results {
    let logs = call.operand(0)?;
    one(loss(builder, call, logs)?)
}

pub fn softmax_cross_entropy(builder: &mut Builder, call: &mut Call) -> Results {
    let logs = log_shares(builder, call.operand(0)?, 1)?;
    Ok(vec![loss(builder, call, logs)?.into(), logs.into()])
}

fn loss(builder: &mut Builder, call: &mut Call, logs: NodeId) -> Fallible<NodeId> {
    let (mut labels, dtype) = (call.operand(1)?, builder.float_type(logs)?);
    let (shape, zero) = (builder.shape(labels), builder.scalar(dtype, 0.0)?);
    let ignored = call
        .int("ignore_index")?
        .map(|it| builder.with_integer(Binary::Equal, labels, it))
        .transpose()?;
    if let Some(is_ignored) = ignored {
        let first = builder.integer(builder.ty(labels).dtype, 0)?;
        labels = builder.select(is_ignored, first, labels)?;
    }
    let places = builder.unsqueeze(labels, 1)?;
    let picked = elements_at(builder, logs, 1, places)?;
    let picked = builder.reshape(picked, shape.clone())?;
    let mut weights = match call.optional_operand(2)? {
        Some(all) => builder
            .reshape(all, [builder.shape(logs)[1]])
            .and_then(|all| builder.gather(all, 0, labels))?,
        None => builder.scalar(dtype, 1.0).and_then(|one| builder.broadcast(one, &shape))?,
    };
    let weighted = builder.mul(picked, weights)?;
    let mut losses = builder.negate(weighted)?;
    if let Some(is_ignored) = ignored {
        (losses, weights) =
            (builder.select(is_ignored, zero, losses)?, builder.select(is_ignored, zero, weights)?);
    }
    let mut total = |x| {
        let all = builder.merge_from(x, 0).and_then(|all| builder.widened(all))?;
        reduce::sum(builder, all, &[0]).and_then(|sum| builder.reshape(sum, []))
    };
    let result = match call.string("reduction")?.as_deref() {
        Some("none") => losses,
        Some("sum") => total(losses)?,
        None | Some("mean") => {
            let (losses, weights) = (total(losses)?, total(weights)?);
            builder.div(losses, weights)?
        }
        Some(other) => return Err(format!("the reduction {other:?} is not supported")),
    };
    builder.cast(result, dtype)
}
