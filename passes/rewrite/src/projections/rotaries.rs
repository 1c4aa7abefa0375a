//! Joins the rotary embeddings of slices of one value, as the queries and keys of a merged product are.

use crate::Scope;
use crate::copier::Copier;
use ipu_nn::{Error, Graph, NodeId, Op};
use ipu_ops::{Definitions, nn::Rotary};
use itertools::Itertools;
use std::collections::hash_map::{Entry, HashMap};

/// The new graph, and how many groups were joined.
pub fn merge_rotaries(graph: &Graph, scope: &Scope) -> Result<(Graph, usize), Error> {
    // The operands of a rotary embedding of all that `id`'s is a slice of.
    let of_whole = |id: NodeId| {
        let node = Some(&graph[id]).filter(|it| it.op.is::<Rotary>() && !scope.is_pinned(it))?;
        let (slice, tables) = (&graph[node.operands[0]], &node.operands[1..]);
        let whole = *slice.operands.first().filter(|_| matches!(slice.op, Op::Slice { .. }))?;
        let shape = &graph[whole].ty.shape;
        let (axis, _) = slice.op.sliced_range(shape)?;
        let is_broadcast = |&table: &NodeId| {
            graph[table].ty.shape.iter().rev().nth(shape.len() - 1 - axis).is_none_or(|&it| it == 1)
        };
        tables.iter().all(is_broadcast).then(|| [whole, tables[0], tables[1]])
    };
    let sizes = (0..graph.nodes().len()).filter_map(of_whole).counts();
    let (mut copier, mut joined) = (Copier::new(graph), HashMap::new());
    for (id, node) in graph.nodes().iter().enumerate() {
        if let Some(operands) = of_whole(id).filter(|it| sizes[it] > 1) {
            if let Entry::Vacant(first) = joined.entry(operands) {
                let copies: Vec<_> = operands.iter().map(|&it| copier.copy(it)).try_collect()?;
                first.insert(copier.push(node.op.clone(), &copies, id)?);
            }
            let slice = graph[node.operands[0]].op.clone();
            copier.copies[id] = Some(copier.push(slice, &[joined[&operands]], id)?);
        }
        copier.copy(id)?;
    }
    Ok((copier.finish()?, joined.len()))
}
