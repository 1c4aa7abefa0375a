//! Shape arithmetic on the length of the past. It is followed for as long as it stays linear.

use crate::builder::{Builder, Value};
use crate::functions::Node;
use crate::scope::Typed;
use crate::{Fallible, node};
use ipu_nn::{Binary, Op, Tensor};
use itertools::Itertools;

/// They are linear in all operands together, or in the first alone.
const LINEAR: &str = "Add Concat Sub";
const LINEAR_IN_FIRST: &str =
    "Cast Expand Gather Identity Neg Reshape Slice Split Squeeze Unsqueeze";
/// They are linear, or constant, while their operands keep their order.
const ORDERING: &str = "Equal Greater GreaterOrEqual Less LessOrEqual Max Min";

/// The values of a length or a constant with no past, and with the most.
pub(super) fn ends(builder: &Builder, value: &Typed) -> Option<[Tensor; 2]> {
    let Value::Node(id) = value.value else { return None };
    let constant =
        || builder.known(id).filter(|_| !value.grows()).map(|it| [it.clone(), it.clone()]);
    value.growth.ends.clone().or_else(constant)
}

/// The integers that go evenly from `least` to `most` as the past grows.
pub(super) fn between(builder: &mut Builder, [least, most]: [Tensor; 2]) -> Fallible<Typed> {
    if least == most {
        return builder.constant(most).map(Typed::from);
    }
    let past = builder.past.as_ref().ok_or_else(super::unsupported)?;
    let (length, span, ty) = (past.length, past.most as i64, least.ty().clone());
    let slopes =
        least.to_i64().into_iter().zip(most.to_i64()).map(|(a, b)| b.wrapping_sub(a) / span);
    let slopes = builder.constant(Tensor::from_i64(ty.clone(), &slopes.collect_vec()))?;
    let (length, start) = (builder.cast(length, ty.dtype)?, builder.constant(least.clone())?);
    let added = builder.mul(length, slopes)?;
    let mut value = Typed::from(builder.add(added, start)?);
    value.growth.ends = Some([least, most]);
    Ok(value)
}

/// The node's results, if they are lengths too.
pub(super) fn folded(
    builder: &mut Builder,
    node: &Node,
    operands: &[Option<Typed>],
) -> Fallible<Option<Vec<Typed>>> {
    let known: Option<Vec<_>> = operands.iter().flatten().map(|it| ends(builder, it)).collect();
    let Some(known) = known else { return Ok(None) };
    let (proto, varies) = (&node.proto, known.iter().map(|[a, b]| a != b).collect_vec());
    let is_linear = match (&*proto.op_type, &known[..]) {
        ("Mul", [_, _]) => !(varies[0] && varies[1]),
        ("Where", _) => !varies[0],
        (_, [a, b]) if proto.is_among(ORDERING) => keep_order(a, b, proto.is_among("Max Min"))?,
        _ => {
            proto.is_among(LINEAR)
                || proto.is_among(LINEAR_IN_FIRST) && !varies[1..].contains(&true)
        }
    };
    if !is_linear {
        return Ok(None);
    }
    let mut at_ends = Vec::new();
    for end in 0..2 {
        let mut constants = operands.to_vec();
        for operand in constants.iter_mut().flatten() {
            if let Some(ends) = operand.growth.ends.take() {
                operand.value = builder.constant(ends[end].clone())?.into();
            }
        }
        at_ends.push(node::import(builder, node, constants, &[])?);
    }
    let mut results = Vec::new();
    for (least, most) in at_ends[0].iter().zip(&at_ends[1]) {
        let is_whole = |it: &Tensor| it.ty().dtype.is_signed_integer() || proto.is_among(ORDERING);
        results.push(match (ends(builder, least), ends(builder, most), &most.value) {
            (_, _, Value::Empty(_)) => most.clone(),
            (Some([a, _]), Some([b, _]), _) if is_whole(&a) && most.foreign.is_none() => {
                between(builder, [a, b])?
            }
            _ => return Ok(None),
        });
    }
    Ok(Some(results))
}

fn keep_order(a: &[Tensor; 2], b: &[Tensor; 2], may_meet: bool) -> Fallible<bool> {
    let [first, last] =
        [0, 1].map(|end| ipu_reference::apply(&Op::Binary(Binary::Sub), &[&a[end], &b[end]]));
    let mut signs =
        first?.to_i64().into_iter().zip(last?.to_i64()).map(|(a, b)| (a.signum(), b.signum()));
    Ok(signs.all(|(a, b)| a == b || may_meet && a * b == 0))
}
