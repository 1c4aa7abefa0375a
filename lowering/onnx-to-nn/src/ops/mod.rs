//! The handler of each supported op. To add one, write it and list it in `table.rs`.

mod activation;
mod attention;
mod bits;
mod constant;
mod control_flow;
mod convolution;
mod einsum;
mod elementwise;
mod exact;
mod fourier;
mod fused;
mod fused_attention;
mod grid;
mod indexing;
mod logic;
mod lookup;
mod losses;
mod norms;
mod packed_weights;
mod pooling;
mod product;
mod quantised;
mod quantised_layers;
mod recurrent;
mod reduce;
mod resize;
mod rotary;
mod rows;
mod scatter;
mod shape;
mod table;
mod top_k;
mod transposed_convolution;

pub use indexing::start_and_count;
pub use table::OPS;

use crate::builder::{Builder, Value};
use crate::{Fallible, call::Call, proto::NodeProto};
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
    let name = node.full_op_type();
    OPS.binary_search_by_key(&&*name, |entry| entry.name).ok().map(|place| &OPS[place])
}

/// Lists every unsupported op, so that the user sees the whole gap at once.
pub fn check_supported<'a>(nodes: impl Iterator<Item = &'a NodeProto>) -> Fallible<()> {
    let counts = nodes.filter(|node| entry(node).is_none()).map(NodeProto::full_op_type).counts();
    if counts.is_empty() {
        return Ok(());
    }
    let mut entries = counts.iter().sorted().map(|(name, count)| format!("{name} ({count})"));
    Err(format!("the model uses unsupported ops: {}", entries.join(", ")))
}

fn one(value: impl Into<Value>) -> Results {
    Ok(vec![value.into()])
}
