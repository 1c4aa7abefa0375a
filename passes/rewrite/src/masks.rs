//! Masks that hide nothing. Exporters write them for models that attend everywhere.

use crate::Scope;
use crate::copier::Copier;
use ipu_nn::{Binary, Error, Graph, Node, NodeId, Op, WeightFiles};
use std::collections::HashSet;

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
