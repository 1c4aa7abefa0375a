//! Chooses the scale of each f8 operand, from the largest value that it was seen to hold.

use crate::magnitude::largest_finite;
use ipu_nn::{DType, Error, F8_SCALES, F8Format, Graph, Node, NodeId, Op, Tensor, WeightFiles};
use std::collections::HashMap;

const FORMAT: F8Format = F8Format::E4M3;
/// Other inputs may give larger values than the samples did. Room for them costs little:
/// only the faintest values lose a bit.
const HEADROOM: f64 = 2.0;

/// The f8 types of the operands of each product that would otherwise run in f16.
pub fn choose(
    graph: &Graph,
    types: &[DType],
    samples: &[Vec<Tensor>],
) -> Result<HashMap<NodeId, [DType; 2]>, Error> {
    let known = graph.known_ahead();
    let is_quantised = |&(id, node): &(NodeId, &Node)| {
        matches!(node.op, Op::Contract { .. })
            && !known[id]
            && types[id] == DType::F16
            && !graph[node.operands[0]].ty.dtype.is_f8()
    };
    let products = || graph.nodes().iter().enumerate().filter(is_quantised);
    let operands: Vec<_> = products().flat_map(|(_, node)| node.operands.clone()).collect();

    let mut largest: HashMap<_, _> = operands.iter().map(|&id| (id, 0.0f32)).collect();
    let files = WeightFiles::default();
    for (index, sample) in samples.iter().enumerate() {
        ipu_reference::observe(graph, &operands, sample, &files, |id, value| {
            if let Some(so_far) = largest.get_mut(&id).filter(|_| index == 0 || !known[id]) {
                *so_far = so_far.max(largest_finite(&value.cast(DType::F32)));
            }
        })?;
    }
    let scale_of =
        |id: NodeId| least_scale(f64::from(largest[&id]) * if known[id] { 1.0 } else { HEADROOM });
    let typed = |(id, node): (NodeId, &Node)| {
        let scales = fit_together([scale_of(node.operands[0])?, scale_of(node.operands[1])?])?;
        Some((id, scales.map(|scale| DType::F8 { format: FORMAT, scale })))
    };
    Ok(products().filter_map(typed).collect())
}

/// The least scale at which `largest` does not saturate. Zeros alone say nothing of the range.
fn least_scale(largest: f64) -> Option<i8> {
    let holds = |&scale: &i8| largest <= f64::from(FORMAT.largest()) * 2f64.powi(scale.into());
    if largest == 0.0 { Some(0) } else { F8_SCALES.into_iter().find(holds) }
}

/// Raises the scales in turn until their sum is in range. Lowering one would saturate.
fn fit_together(mut scales: [i8; 2]) -> Option<[i8; 2]> {
    let shortfall = (F8_SCALES.start() - (scales[0] + scales[1])).max(0);
    scales[0] += shortfall / 2;
    scales[1] += shortfall - shortfall / 2;
    F8_SCALES.contains(&(scales[0] + scales[1])).then_some(scales)
}
