//! Changes single choices in a graph that already has its types.

use crate::Precision;
use ipu_nn::{DType, Error, Graph, NodeId, Op, Output};

/// The graph with each pinned op in f32, between casts from and to the types that it had.
/// An operand is taken from before the casts that narrowed it.
pub fn widened(graph: &Graph, pins: &[(String, Precision)]) -> Result<Graph, Error> {
    let (mut new, mut new_ids) = (Graph::default(), Vec::<NodeId>::new());
    for (node, known_ahead) in graph.nodes().iter().zip(graph.known_ahead()) {
        let (label, location) = (node.location.label(), &node.location);
        let is_pinned = pins.iter().any(|(name, _)| Some(name) == label.as_ref())
            && !known_ahead
            && !matches!(node.op, Op::Cast(_) | Op::Input { .. });
        let mut operands = Vec::new();
        for &operand in &node.operands {
            operands.push(match is_pinned && graph[operand].ty.dtype.is_float() {
                true => as_type(&mut new, new_ids[uncast(graph, operand)], DType::F32)?,
                false => new_ids[operand],
            });
        }
        let op = match &node.op {
            Op::Contract { axes, .. } if is_pinned => Op::contract(axes.clone()),
            op => op.clone(),
        };
        let id = new.push(op, &operands, location)?;
        new_ids.push(as_type(&mut new, id, node.ty.dtype)?);
    }
    let output = |output: &Output| Output { node: new_ids[output.node], ..output.clone() };
    new.outputs = graph.outputs.iter().map(output).collect();
    Ok(new.pruned())
}

fn uncast(graph: &Graph, mut id: NodeId) -> NodeId {
    while let (Op::Cast(_), &[source]) = (&graph[id].op, &graph[id].operands[..])
        && graph[source].ty.dtype.is_float()
    {
        id = source;
    }
    id
}

fn as_type(graph: &mut Graph, id: NodeId, dtype: DType) -> Result<NodeId, Error> {
    match graph[id].ty.dtype == dtype {
        true => Ok(id),
        false => graph.push(Op::Cast(dtype), &[id], &graph[id].location.clone()),
    }
}
