//! Changes single choices in a graph that already has its types.

use crate::Precision;
use ipu_nn::{DType, Error, Graph, NodeId, Op, Output};

/// The graph with each pinned op in f32. It takes its operands from before the casts that were
/// inserted for it, and each of its users casts its result to the type that it took before.
pub fn widened(graph: &Graph, pins: &[(String, Precision)]) -> Result<Graph, Error> {
    let (mut new, mut new_ids) = (graph.emptied(), Vec::<NodeId>::new());
    for (node, known_ahead) in graph.nodes().iter().zip(graph.known_ahead()) {
        let label = node.location.label();
        let is_cast = matches!(node.op, Op::Cast(_));
        let is_pinned = pins.iter().any(|(name, _)| Some(name) == label.as_ref())
            && !(known_ahead || is_cast || node.operands.is_empty());
        let mut operands = Vec::new();
        for &operand in &node.operands {
            let dtype = graph[operand].ty.dtype;
            operands.push(match is_pinned && dtype.is_float() {
                true => as_type(&mut new, new_ids[uncast(graph, operand)], DType::F32)?,
                false if is_cast => new_ids[operand],
                false => as_type(&mut new, new_ids[operand], dtype)?,
            });
        }
        let op = match &node.op {
            Op::Contract { axes, .. } if is_pinned => Op::contract(axes.clone()),
            op => op.clone(),
        };
        new_ids.push(new.push(op, &operands, &node.location)?);
    }
    for output in &graph.outputs {
        let node = as_type(&mut new, new_ids[output.node], graph[output.node].ty.dtype)?;
        new.outputs.push(Output { node, ..output.clone() });
    }
    Ok(new.pruned())
}

/// An inserted cast is named after its operand. One that the model asks for has a name of its own.
fn uncast(graph: &Graph, mut id: NodeId) -> NodeId {
    while let (Op::Cast(_), &[source]) = (&graph[id].op, &graph[id].operands[..])
        && graph[source].ty.dtype.is_float()
        && graph[source].location == graph[id].location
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
