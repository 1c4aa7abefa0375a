//! Where a low f16 can stand for the -∞ that the chip's f16 lacks: in a mask and in a pool's padding.

use crate::magnitude::Magnitude;
use ipu_nn::{Binary, DType, Error, Graph, Node, NodeId, Op, Tensor};
use ipu_ops::Definitions;
use ipu_ops::nn::{Reduce, Reduction, Softmax};

/// Halfway between the lowest score and the lowest f16, so that adding a score raises no flag.
const MASKED: f32 = -49152.0;

fn carries_mask(node: &Node) -> bool {
    node.op.is_movement()
        || matches!(node.op, Op::Binary(Binary::Add) | Op::Select | Op::Cast(DType::F32))
}

fn masks(graph: &Graph) -> Vec<bool> {
    let takes_mask = |node: &Node| matches!(node.op.get(), Some(Softmax { masked: true, .. }));
    only_reaches(graph, carries_mask, takes_mask)
}

/// Gives each selection of a mask in f16 [`MASKED`] in the place of -∞.
pub fn with_finite_masks(graph: Graph) -> Result<Graph, Error> {
    let is_mask = masks(&graph);
    let is_infinite = |id: NodeId| matches!(&graph[id].op, Op::Constant(value) if value.floats().iter().all(|&it| it == f32::NEG_INFINITY));
    let finite = graph.replacing(|new, id, copies| {
        let Node { op, operands, ty, location, .. } = &graph[id];
        let is_selection = *op == Op::Select && ty.dtype == DType::F16 && is_mask[id];
        let Some(place) = (1..3).find(|&it| is_selection && is_infinite(operands[it])) else {
            return Ok(None);
        };
        let ty = graph[operands[place]].ty.clone();
        let value = Tensor::from_f32(ty.clone(), &vec![MASKED; ty.elements()]);
        let mut operands: Vec<_> = operands.iter().map(|&it| copies[it]).collect();
        operands[place] = new.push(Op::Constant(value), &[], location)?;
        new.push(Op::Select, &operands, location).map(Some)
    })?;
    Ok(finite.pruned())
}

/// The run-time values that hold such a stand-in, if they are f16.
pub fn stand_ins(graph: &Graph, magnitudes: &[Option<Magnitude>]) -> Vec<bool> {
    let takes_padding = |node: &Node| {
        node.op == Op::Binary(Binary::Max)
            || matches!(node.op.get(), Some(Reduce { kind: Reduction::Max, .. }))
    };
    let is_mask = masks(graph);
    let is_maximised = only_reaches(graph, |node| node.op.is_movement(), takes_padding);
    let (mut is_windowed, mut holds) = (Vec::new(), Vec::new());
    for (id, node) in graph.nodes().iter().enumerate() {
        let any = |flags: &[bool]| node.operands.iter().any(|&operand| flags[operand]);
        let hides = |&id: &NodeId| magnitudes[id].is_some_and(|it| it.has_minus_infinity);
        let is_harmless = is_mask[id] || is_maximised[id] && (any(&is_windowed) || any(&holds));
        let meets_one = node.operands.iter().any(hides) || any(&holds);
        holds.push(carries_mask(node) && is_harmless && meets_one);
        let is_window = matches!(node.op, Op::Windows { .. });
        is_windowed.push(is_window || node.op.is_movement() && any(&is_windowed));
    }
    holds
}

/// The values whose every use leads, by ops that `pass` it on, to one that `takes` it.
fn only_reaches(
    graph: &Graph,
    passes: impl Fn(&Node) -> bool,
    takes: impl Fn(&Node) -> bool,
) -> Vec<bool> {
    let mut reaches = vec![true; graph.nodes().len()];
    graph.outputs.iter().for_each(|output| reaches[output.node] = false);
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        let is_on_the_way = takes(node) || passes(node) && reaches[id];
        node.operands.iter().for_each(|&operand| reaches[operand] &= is_on_the_way);
    }
    reaches
}

/// An op in f32 would take a stand-in at its word, so what feeds it one is widened too.
pub fn widen_before_f32(graph: &Graph, stand_ins: &[bool], types: &mut [DType]) {
    for (id, node) in graph.nodes().iter().enumerate().rev() {
        if types[id] == DType::F32 {
            let holders = node.operands.iter().filter(|&&operand| stand_ins[operand]);
            holders.for_each(|&operand| types[operand] = DType::F32);
        }
    }
}
