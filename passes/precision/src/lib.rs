//! Chooses the element type of each nn op.
//!
//! `docs/precision.md` lists what stays in f32, and why.

mod magnitude;
mod mixed;
mod retype;
mod scales;
mod seeded;

use ipu_nn::{DType, Error, Graph, Tensor};
use std::collections::HashMap;
use strum::{Display, EnumString};

/// The type that float ops run in. Written `f32`, `f16` or `f8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    /// Every float op runs in f32.
    F32,
    /// Float ops run in f16, except where that could overflow or flush to zero.
    F16,
    /// As `F16`, but the operands of f16 products are f8.
    F8,
}

/// The interpreter holds a whole tensor on the host to measure it.
const MAX_MEASURED_ELEMENTS: usize = 1 << 30;

/// Retypes the float ops of `graph` and inserts the casts between them.
///
/// Inputs and outputs keep their types. The result is pruned.
///
/// # Errors
/// If the graph already has layouts, or if a weight cannot be read.
pub fn assign(graph: &Graph, precision: Precision) -> Result<Graph, Error> {
    assign_calibrated(graph, precision, &[])
}

/// As [`assign`], with f8 scales measured on `samples`. Each holds the graph's inputs,
/// in order. With none, seeded random inputs take their place.
pub fn assign_calibrated(
    graph: &Graph,
    precision: Precision,
    samples: &[Vec<Tensor>],
) -> Result<Graph, Error> {
    if let Some(node) = graph.nodes().iter().find(|node| node.layout.is_some()) {
        let message = "has a layout, but precision must be assigned before planning";
        return Err(Error::invalid(&node.location, message));
    }
    let graph = graph.pruned();
    let types = match precision {
        Precision::F32 => vec![DType::F32; graph.nodes().len()],
        Precision::F16 | Precision::F8 => mixed::choose_types(&graph)?,
    };
    if precision != Precision::F8 {
        return retype::retype(&graph, &types, &HashMap::new());
    }
    if let Some(node) = graph.nodes().iter().find(|n| n.ty.elements() > MAX_MEASURED_ELEMENTS) {
        let message = format!("{} is too large to measure for f8 scales", node.ty);
        return Err(Error::does_not_fit(&node.location, message));
    }
    let quantised = match samples {
        [] => scales::choose(&graph, &types, &[seeded::sample(&graph)]),
        _ => scales::choose(&graph, &types, samples),
    };
    let explained = |error: Error| Error {
        message: format!("{}, while measuring f8 scales", error.message),
        ..error
    };
    retype::retype(&graph, &types, &quantised.map_err(explained)?)
}
