//! The supported ops. To add one, write its handler and list it here and in `docs/onnx.md`.

mod constant;
mod elementwise;
mod indexing;
mod product;
mod rows;
mod shape;

use crate::builder::{Builder, Value};
use crate::{Fallible, call::Call, model::is_standard_domain, proto::NodeProto};
use ipu_nn::{Binary, Reduction, Unary};
use itertools::Itertools;

/// The values of a node's outputs, in order.
type Results = Fallible<Vec<Value>>;
type Handler = fn(&mut Builder, &mut Call) -> Results;

pub const HANDLERS: &[(&str, Handler)] = &[
    ("Add", |builder, call| elementwise::binary(builder, call, Binary::Add)),
    ("Cast", elementwise::cast),
    ("Concat", indexing::concat),
    ("Constant", constant::constant),
    ("Div", |builder, call| elementwise::binary(builder, call, Binary::Div)),
    ("Erf", |builder, call| elementwise::unary(builder, call, Unary::Erf)),
    ("Flatten", shape::flatten),
    ("Gather", indexing::gather),
    ("Gelu", elementwise::gelu),
    ("Gemm", product::gemm),
    ("Identity", |_, call| one(call.value(0)?)),
    ("LayerNormalization", rows::layer_normalization),
    ("MatMul", product::mat_mul),
    ("Mul", |builder, call| elementwise::binary(builder, call, Binary::Mul)),
    ("Pow", elementwise::pow),
    ("ReduceMean", |builder, call| rows::reduce(builder, call, Reduction::Mean)),
    ("ReduceSum", |builder, call| rows::reduce(builder, call, Reduction::Sum)),
    ("Relu", |builder, call| elementwise::unary(builder, call, Unary::Relu)),
    ("Reshape", shape::reshape),
    ("Shape", constant::shape),
    ("Slice", indexing::slice),
    ("Softmax", rows::softmax),
    ("Sqrt", |builder, call| elementwise::unary(builder, call, Unary::Sqrt)),
    ("Squeeze", shape::squeeze),
    ("Sub", |builder, call| elementwise::binary(builder, call, Binary::Sub)),
    ("Tanh", |builder, call| elementwise::unary(builder, call, Unary::Tanh)),
    ("Transpose", shape::transpose),
    ("Unsqueeze", shape::unsqueeze),
];

pub fn handler(node: &NodeProto) -> Option<Handler> {
    let entry = HANDLERS.iter().find(|(name, _)| *name == node.op_type);
    entry.filter(|_| is_standard_domain(&node.domain)).map(|(_, handler)| *handler)
}

/// Lists every unsupported op, so that the user sees the whole gap at once.
pub fn check_supported(nodes: &[NodeProto]) -> Fallible<()> {
    let full_name = |node: &NodeProto| match is_standard_domain(&node.domain) {
        true => node.op_type.clone(),
        false => format!("{}.{}", node.domain, node.op_type),
    };
    let counts = nodes.iter().filter(|node| handler(node).is_none()).map(full_name).counts();
    if counts.is_empty() {
        return Ok(());
    }
    let mut entries = counts.iter().sorted().map(|(name, count)| format!("{name} ({count})"));
    Err(format!("the model uses unsupported ops: {}", entries.join(", ")))
}

fn one(value: impl Into<Value>) -> Results {
    Ok(vec![value.into()])
}
