//! Precisions that the user has given to ops by name.

use crate::mixed::F16_LARGEST;
use crate::ranges::Ranges;
use crate::{Precision, choices, magnitude, scales};
use ipu_nn::{Error, Graph, Location, NodeId, Op};
use std::collections::BTreeMap;

pub type Pins = BTreeMap<NodeId, Precision>;

fn refusal(name: &str, precision: Precision, reason: &str) -> Error {
    Error::invalid(&Location::Unknown, format!("the pin {name}={precision} cannot hold: {reason}"))
}

/// The nodes that each pin means. One ONNX node may have become several.
pub fn resolve(graph: &Graph, named: &[(String, Precision)]) -> Result<Pins, Error> {
    let known = graph.known_ahead();
    let narrows = named.iter().any(|(_, precision)| *precision > Precision::F32);
    let magnitudes =
        if narrows { magnitude::measure(graph, &known)? } else { vec![None; known.len()] };
    let mut pins = Pins::new();
    for (name, precision) in named {
        let refuse = |reason: &str| Err(refusal(name, *precision, reason));
        let has_name = |&id: &NodeId| graph[id].location.label().as_deref() == Some(name);
        let mut ops: Vec<_> = (0..known.len()).filter(has_name).collect();
        if ops.is_empty() {
            return refuse("no op has that name; `--emit rewritten` shows those that are left");
        }
        ops.retain(|&id| !known[id] && computes_floats(graph, id));
        if ops.is_empty() {
            return refuse("the op does not compute on f16 or f32 at run time");
        }
        let is_for_products = matches!(precision, Precision::F8 | Precision::F16Wide);
        if is_for_products && !ops.iter().any(|&id| choices::can_quantise(graph, id)) {
            return refuse(&format!("only a product can take {precision}"));
        }
        let operands = ops.iter().flat_map(|&id| &graph[id].operands);
        let largest =
            operands.filter_map(|&id| magnitudes[id]).map(|it| it.largest).fold(0.0, f32::max);
        if matches!(precision, Precision::F16 | Precision::F16Wide) && largest > F16_LARGEST {
            return refuse(&format!("the op reads {largest:e}, which is too large for f16"));
        }
        for id in ops {
            if let Some(other) = pins.insert(id, *precision).filter(|other| other != precision) {
                return refuse(&format!("the op is also pinned to {other}"));
            }
        }
    }
    Ok(pins)
}

/// A cast has the types of its neighbours, and no precision of its own.
pub fn computes_floats(graph: &Graph, id: NodeId) -> bool {
    let is_wide_float = |&id: &NodeId| graph[id].ty.dtype.is_float() && !graph[id].ty.dtype.is_f8();
    !matches!(graph[id].op, Op::Cast(_)) && graph[id].operands.iter().any(is_wide_float)
}

pub fn check_scales(graph: &Graph, pins: &Pins, ranges: &Ranges) -> Result<(), Error> {
    let lacks_scales = |&(&id, &precision): &(&NodeId, &Precision)| {
        precision == Precision::F8
            && choices::can_quantise(graph, id)
            && scales::choose(&graph[id], ranges).is_none()
    };
    pins.iter().find(lacks_scales).map_or(Ok(()), |(&id, &precision)| {
        let name = graph[id].location.label().unwrap_or_default();
        Err(refusal(&name, precision, "its operands are too large for any f8 scales"))
    })
}
