//! Masks that exporters write larger than they need be, or for models that attend everywhere.

use crate::Scope;
use crate::copier::Copier;
use ipu_nn::{Binary, DType, Error, Graph, Node, NodeId, Op, WeightFiles};
use std::collections::{HashMap, HashSet};

/// A mask is computed here only if nothing on the way to it is larger than this.
const MAX_ELEMENTS: usize = 1 << 24;

/// Drops each sum with a selection that is known ahead and is all zeros. Also counts them.
pub fn drop_empty(graph: &Graph, _: &Scope) -> Result<(Graph, usize), Error> {
    let known = graph.known_ahead();
    let mut is_small = Vec::with_capacity(known.len());
    for node in graph.nodes() {
        is_small.push(
            node.ty.elements() <= MAX_ELEMENTS && node.operands.iter().all(|&id| is_small[id]),
        );
    }
    let scores_and_mask = |node: &Node| {
        let (&Op::Binary(Binary::Add), &[a, b]) = (&node.op, &node.operands[..]) else {
            return None;
        };
        [(a, b), (b, a)].into_iter().find(|&(scores, mask)| {
            !known[scores]
                && graph[scores].ty == node.ty
                && known[mask]
                && is_small[mask]
                && graph[mask].op == Op::Select
        })
    };
    let masks: Vec<_> = graph.nodes().iter().filter_map(scores_and_mask).map(|it| it.1).collect();
    let mut empty: HashSet<NodeId> = HashSet::new();
    ipu_reference::observe(graph, &masks, &[], &WeightFiles::default(), |id, value| {
        if graph[id].op == Op::Select && value.to_f32().iter().all(|&element| element == 0.0) {
            empty.insert(id);
        }
    })?;

    let (mut copier, mut count) = (Copier::new(graph), 0);
    for (id, node) in graph.nodes().iter().enumerate() {
        if let Some((scores, _)) = scores_and_mask(node).filter(|(_, mask)| empty.contains(mask)) {
            copier.copies[id] = copier.copies[scores];
            count += 1;
        }
        copier.copy(id)?;
    }
    Ok((copier.finish()?, count))
}

/// An `and` with all true only repeats its other operand, as a padding mask for each query.
/// Leaves that to the first elementwise op that broadcasts as far anyway. Also counts those ops.
pub fn drop_repeats(graph: &Graph, _: &Scope) -> Result<(Graph, usize), Error> {
    let is_true = |id: NodeId| {
        matches!(&graph[id].op, Op::Constant(value)
            if value.ty().dtype == DType::Bool && !value.to_i64().contains(&0))
    };
    let (mut copier, mut count) = (Copier::new(graph), 0);
    // For a node that repeats a smaller value, that value in the new graph.
    let mut unrepeated: HashMap<NodeId, NodeId> = HashMap::new();
    for (id, node) in graph.nodes().iter().enumerate() {
        let smallest = |id: &NodeId| unrepeated.get(id).copied().or(copier.copies[*id]);
        let has_repeats = node.operands.iter().any(|id| unrepeated.contains_key(id));
        let value = match (&node.op, &node.operands[..]) {
            (Op::Binary(Binary::Min), &[a, b] | &[b, a]) if is_true(a) => smallest(&b),
            (Op::Binary(_) | Op::Unary(_) | Op::Cast(_) | Op::Select, operands) if has_repeats => {
                let operands: Vec<_> = operands.iter().filter_map(smallest).collect();
                Some(copier.push(node.op.clone(), &operands, id)?)
            }
            _ => None,
        };
        match value {
            Some(value) if copier.new[value].ty == node.ty => {
                copier.copies[id] = Some(value);
                count += 1;
            }
            value => unrepeated.extend(value.map(|value| (id, value))),
        }
        copier.copy(id)?;
    }
    Ok((copier.finish()?, count))
}
