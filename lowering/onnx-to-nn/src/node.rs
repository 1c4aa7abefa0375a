//! Hands one node to its op's handler, in types that the handler has.

use crate::builder::{Builder, Value};
use crate::empty::StandIns;
use crate::functions::Node;
use crate::outside::OnnxNode;
use crate::scope::Typed;
use crate::{Fallible, call::Call, foreign, ops};
use ipu_nn::DType;
use itertools::Itertools;

/// These compute with uint32, which tiles only move. They do so in int64.
const UNSIGNED_ARITHMETIC: &str = "Add BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Clip Div \
    Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Sub";

/// `captured` is what its subgraphs read from outside.
pub fn import(
    builder: &mut Builder,
    node: &Node,
    mut operands: Vec<Option<Typed>>,
    captured: &[Typed],
) -> Fallible<Vec<Typed>> {
    let types = operands.iter().map(|it| it.as_ref()?.foreign).collect_vec();
    let from = operands.iter().flatten().next().map(|it| it.value.ty(builder).dtype);
    let is_unsigned = from == Some(DType::U32) && node.proto.is_among(UNSIGNED_ARITHMETIC);
    for operand in operands.iter_mut().flatten().filter(|_| is_unsigned) {
        operand.value = retyped(builder, operand.value.clone(), [DType::U32, DType::I64])?;
        operand.foreign = Some(foreign::Foreign::Integer { bits: 32, is_signed: false });
    }
    let (results, given) = apply(builder, node, operands, captured)?;
    if let Some(given) = given {
        return Ok(results
            .into_iter()
            .zip(given)
            .map(|(value, own)| Typed { value, ..own })
            .collect());
    }
    let typed = |mut value: Value| {
        if is_unsigned {
            value = retyped(builder, value, [DType::I64, DType::U32])?;
        }
        let ty =
            foreign::of_results(builder, &node.proto, &types, (from, value.ty(builder).dtype))?;
        Ok(Typed::new(foreign::wrapped(builder, &node.proto, value, ty)?, ty))
    };
    results.into_iter().map(typed).collect()
}

fn retyped(builder: &mut Builder, value: Value, [from, to]: [DType; 2]) -> Fallible<Value> {
    match value {
        _ if value.ty(builder).dtype != from => Ok(value),
        Value::Node(x) => builder.cast(x, to).map(Value::Node),
        Value::Empty(ty) => Ok(Value::Empty(ipu_nn::TensorType { dtype: to, ..ty })),
    }
}

fn handle(builder: &mut Builder, node: &Node, call: &mut Call) -> Fallible<Vec<Value>> {
    if let Some(importer) = builder.importers.iter().find(|it| it.takes(&node.proto)) {
        let results = (importer.import)(&mut OnnxNode { builder, call })?;
        return Ok(results.into_iter().map(Value::Node).collect());
    }
    let entry = ops::entry(&node.proto).ok_or("is not supported")?;
    if node.opset < entry.since {
        return Err(format!("needs opset {}, but the model has {}", entry.since, node.opset));
    }
    (entry.handler)(builder, call)
}

/// Runs the handler, and again with a stand-in for each empty operand that it cannot take.
fn apply(
    builder: &mut Builder,
    node: &Node,
    mut operands: Vec<Option<Typed>>,
    captured: &[Typed],
) -> Fallible<(Vec<Value>, Option<Vec<Typed>>)> {
    let types = operands.iter().flatten().map(|it| it.value.ty(builder)).collect_vec();
    let mut stand_ins = None;
    let (mut results, given) = loop {
        let mut call = Call::new(node, operands.clone(), captured);
        let results = handle(builder, node, &mut call);
        let Some(Some(empty)) = call.met_empty.map(|index| &mut operands[index]) else {
            break (
                results.and_then(|results| call.refuse_unread().map(|()| results))?,
                call.given,
            );
        };
        let stand_ins = stand_ins.get_or_insert_with(|| StandIns::new(&node.proto.op_type, &types));
        empty.value = stand_ins.operand(builder, &empty.value.ty(builder))?.into();
    };
    if let Some(name) = node.proto.output.iter().skip(results.len()).find(|name| !name.is_empty()) {
        return Err(format!("the result {name:?} is one too many"));
    }
    if let Some(stand_ins) = stand_ins {
        results = results.into_iter().map(|it| stand_ins.result(builder, it)).try_collect()?;
    }
    Ok((results, given))
}
