//! The handler of each supported op. To add one, write it and list it in `table.rs`.

mod activation;
mod attention;
mod constant;
mod convolution;
mod elementwise;
mod indexing;
mod logic;
mod lookup;
mod pooling;
mod product;
mod reduce;
mod resize;
mod rows;
mod shape;
mod table;

pub use table::OPS;

use crate::builder::{Builder, Value};
use crate::{Fallible, call::Call, model::is_standard_domain, proto::NodeProto};
use itertools::Itertools;

/// The values of a node's outputs, in order.
type Results = Fallible<Vec<Value>>;
type Handler = fn(&mut Builder, &mut Call) -> Results;

pub struct Entry {
    pub name: &'static str,
    /// The first supported opset that has the op.
    pub since: i64,
    pub handler: Handler,
    /// What the manual says of it.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test generates the manual's page"))]
    pub limits: &'static str,
}

pub fn entry(node: &NodeProto) -> Option<&'static Entry> {
    OPS.iter().find(|entry| entry.name == node.op_type).filter(|_| is_standard_domain(&node.domain))
}

/// Lists every unsupported op, so that the user sees the whole gap at once.
pub fn check_supported<'a>(nodes: impl Iterator<Item = &'a NodeProto>) -> Fallible<()> {
    let full_name = |node: &NodeProto| match is_standard_domain(&node.domain) {
        true => node.op_type.clone(),
        false => format!("{}.{}", node.domain, node.op_type),
    };
    let counts = nodes.filter(|node| entry(node).is_none()).map(full_name).counts();
    if counts.is_empty() {
        return Ok(());
    }
    let mut entries = counts.iter().sorted().map(|(name, count)| format!("{name} ({count})"));
    Err(format!("the model uses unsupported ops: {}", entries.join(", ")))
}

fn one(value: impl Into<Value>) -> Results {
    Ok(vec![value.into()])
}
