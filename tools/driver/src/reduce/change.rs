//! Builds a graph again, with some of its nodes changed.

use crate::reduce::Example;
use ipu_nn::{Graph, NodeId, Op, Output, Tensor};
use itertools::Itertools;

/// What becomes of a node.
pub enum Change {
    Keep(Op),
    /// An input with this value takes its place.
    Feed(Tensor),
    /// An earlier node does.
    Bypass(NodeId),
}

impl Change {
    /// The change for a graph whose shapes have all been `cut`.
    pub fn narrowed(self, value: &Tensor, cut: impl Fn(&[usize]) -> Vec<usize>) -> Self {
        let (rank, shape) = (value.ty().rank(), cut(&value.ty().shape));
        let is_cut = shape != value.ty().shape;
        let cropped = || {
            let corner = Op::Slice { starts: vec![0; rank], steps: vec![1; rank], shape };
            ipu_reference::apply(&corner, &[value]).expect("a smaller shape is a slice")
        };
        match self {
            Self::Keep(Op::Constant(_)) if is_cut => Self::Keep(Op::Constant(cropped())),
            Self::Keep(Op::Weight(_)) | Self::Feed(_) if is_cut => Self::Feed(cropped()),
            Self::Keep(mut op) => {
                if let Op::Reshape { shape } | Op::Slice { shape, .. } | Op::Windows { shape, .. } =
                    &mut op
                {
                    *shape = cut(shape);
                }
                Self::Keep(op)
            }
            other => other,
        }
    }
}

/// What `outputs` need of the changed graph, if that is well typed and has an input.
pub fn rebuilt(
    old: &Graph,
    outputs: &[NodeId],
    change: impl Fn(NodeId) -> Change,
) -> Option<Example> {
    let changes = (0..old.nodes().len()).map(change).collect_vec();
    let mut is_needed = (0..changes.len()).map(|id| outputs.contains(&id)).collect_vec();
    for (id, change) in changes.iter().enumerate().rev() {
        match change {
            Change::Keep(_) if is_needed[id] => {
                old[id].operands.iter().for_each(|&it| is_needed[it] = true)
            }
            &Change::Bypass(other) if is_needed[id] => is_needed[other] = true,
            _ => {}
        }
    }
    let (mut graph, mut inputs, mut ids) = (Graph::default(), Vec::new(), vec![0; changes.len()]);
    for (id, change) in changes.into_iter().enumerate().filter(|(id, _)| is_needed[*id]) {
        let location = &old[id].location;
        ids[id] = match change {
            Change::Keep(op) => graph
                .push(op, &old[id].operands.iter().map(|&it| ids[it]).collect_vec(), location)
                .ok()?,
            Change::Feed(value) => {
                let op = Op::Input { name: format!("x{}", inputs.len()), ty: value.ty().clone() };
                inputs.push(value);
                graph.push(op, &[], location).ok()?
            }
            Change::Bypass(other) => ids[other],
        };
    }
    let output = |(at, &id): (usize, &NodeId)| Output { name: format!("y{at}"), node: ids[id] };
    graph.outputs = outputs.iter().enumerate().map(output).collect();
    // An archive cannot tell f8 from integers.
    let ports = graph.inputs().map(|(_, id)| id).chain(graph.outputs.iter().map(|it| it.node));
    let has_f8 = { ports }.any(|id| graph[id].ty.dtype.is_f8());
    (!has_f8 && !inputs.is_empty()).then(|| Example { graph: graph.pruned(), inputs })
}
