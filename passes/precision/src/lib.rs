//! Chooses the element type of each nn op.
//!
//! `docs/precision.md` lists what stays in f32, and why.

mod auto;
mod choices;
mod infinities;
mod magnitude;
mod mixed;
mod overflow;
mod pins;
mod ranges;
mod retype;
mod revise;
mod scales;
mod seeded;
mod work;

pub use auto::{Goal, Report, Trial, choose};
pub use overflow::{Overflow, overflows};
pub use seeded::sample as seeded_inputs;

use choices::Choices;
use ipu_nn::{Error, Graph, Tensor};
use ranges::Ranges;
use strum::{Display, EnumString};

/// The type that float ops run in. Written `declared`, `f32`, `f16-wide`, `f16` or `f8`; the narrower is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Precision {
    /// The model's own types. Where its f16 could overflow, that is f32.
    Declared,
    /// Every float op runs in f32.
    F32,
    /// As `F16`, but products have f32 partial sums.
    #[strum(serialize = "f16-wide")]
    F16Wide,
    /// Float ops run in f16, except where that could overflow or flush to zero.
    F16,
    /// As `F16`, but the operands of f16 products are f8.
    F8,
}

/// Retypes the float ops of `graph` and inserts the casts between them.
///
/// Inputs and outputs keep their types. The result is pruned.
///
/// # Errors
/// If the graph already has layouts, or if a weight cannot be read.
pub fn assign(graph: &Graph, precision: Precision) -> Result<Graph, Error> {
    assign_pinned(graph, (precision, usize::MAX), &[], &[])
}

/// As [`assign`], but the ops whose location has a name in `pins` take that pin's precision,
/// and a sum that is too long for f16 on so many tiles is f32.
///
/// f8 scales are measured on `samples`. Each holds the graph's inputs, in order. With none,
/// seeded random inputs take their place.
///
/// # Errors
/// Also if a pin names no op, or cannot hold.
pub fn assign_pinned(
    graph: &Graph,
    (precision, tiles): (Precision, usize),
    samples: &[Vec<Tensor>],
    pins: &[(String, Precision)],
) -> Result<Graph, Error> {
    let graph = &unplanned(graph)?;
    with_pins(graph, Choices::uniform(graph, precision, tiles)?, samples, pins)
}

/// As [`assign_pinned`] for f8, but quickly and with arbitrary scales: the result shows what would fit.
pub fn sized_for_f8(
    graph: &Graph,
    tiles: usize,
    pins: &[(String, Precision)],
) -> Result<Graph, Error> {
    let graph = &unplanned(graph)?;
    let mut choices = Choices::uniform(graph, Precision::F8, tiles)?;
    choices.pin(graph, &pins::resolve(graph, pins)?);
    let ranges = Ranges::assumed(graph, &choices.quantised_operands(graph));
    choices.apply(graph, &ranges)
}

/// Changes the ops in `pins` of a graph that has been through [`assign`] or [`choose`].
///
/// # Errors
/// As for [`assign_pinned`].
pub fn revise(
    graph: &Graph,
    samples: &[Vec<Tensor>],
    pins: &[(String, Precision)],
) -> Result<Graph, Error> {
    let graph = &revise::widened(&unplanned(graph)?, pins)?;
    with_pins(graph, Choices::as_they_are(graph)?, samples, pins)
}

fn with_pins(
    graph: &Graph,
    mut choices: Choices,
    samples: &[Vec<Tensor>],
    pins: &[(String, Precision)],
) -> Result<Graph, Error> {
    let pins = pins::resolve(graph, pins)?;
    choices.pin(graph, &pins);
    let operands = choices.quantised_operands(graph);
    let ranges = match samples {
        _ if operands.is_empty() => Ranges::default(),
        [] => Ranges::measure(graph, &operands, &[seeded::sample(graph)?])?,
        _ => Ranges::measure(graph, &operands, samples)?,
    };
    pins::check_scales(graph, &pins, &ranges)?;
    choices.apply(graph, &ranges)
}

fn unplanned(graph: &Graph) -> Result<Graph, Error> {
    if let Some(node) = graph.nodes().iter().find(|node| node.layout.is_some()) {
        let message = "has a layout, but precision must be assigned before planning";
        return Err(Error::invalid(&node.location, message));
    }
    Ok(graph.pruned())
}
