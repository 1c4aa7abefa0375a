//! Chooses the element type of each nn op.
//!
//! `docs/precision.md` lists what stays in f32, and why.

mod magnitude;
mod mixed;
mod retype;

use ipu_nn::{DType, Error, Graph};
use strum::{Display, EnumString};

/// The type that float ops run in. Written `f32` or `f16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    /// Every float op runs in f32.
    F32,
    /// Float ops run in f16, except where that could overflow or flush to zero.
    F16,
}

/// Retypes the float ops of `graph` and inserts the casts between them.
///
/// Inputs and outputs keep their types. The result is pruned.
///
/// # Errors
/// If the graph already has layouts, or if a weight cannot be read.
pub fn assign(graph: &Graph, precision: Precision) -> Result<Graph, Error> {
    if let Some(node) = graph.nodes().iter().find(|node| node.layout.is_some()) {
        let message = "has a layout, but precision must be assigned before planning";
        return Err(Error::invalid(&node.location, message));
    }
    let graph = graph.pruned();
    let types = match precision {
        Precision::F32 => vec![DType::F32; graph.nodes().len()],
        Precision::F16 => mixed::choose_types(&graph)?,
    };
    retype::retype(&graph, &types)
}
