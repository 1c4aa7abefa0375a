//! How much the products of a graph multiply.

use ipu_nn::{Graph, MOST_F16_ROUNDS, NodeId, Op};
use itertools::Itertools;

/// The share of all multiply-adds that `f8` leaves in f16.
const SPARED_SHARE: f64 = 0.01;
const TERMS_PER_ROUND: usize = 16;

/// The multiply-adds of a product, and 0 for any other node.
pub fn multiply_adds(graph: &Graph, id: NodeId) -> f64 {
    let node = &graph[id];
    let Op::Contract { axes, .. } = &node.op else { return 0.0 };
    let extents = axes.lhs().iter().zip(&graph[node.operands[0]].ty.shape);
    let summed = extents.filter(|(label, _)| !axes.result().contains(label));
    summed.fold(node.ty.elements() as f64, |work, (_, &extent)| work * extent as f64)
}

/// Whether even half the tiles would each have more of a product's sum than f16 can add up.
pub fn is_too_deep_for_f16(graph: &Graph, id: NodeId, tiles: usize) -> bool {
    let Op::Contract { axes, .. } = &graph[id].op else { return false };
    let extents = axes.lhs().iter().zip(&graph[graph[id].operands[0]].ty.shape);
    let summed = extents.filter(|(label, _)| !axes.result().contains(label)).map(|it| *it.1);
    let terms: usize = summed.clone().product();
    let rounds = summed.map(|extent| terms / extent * extent.div_ceil(TERMS_PER_ROUND)).min();
    rounds.unwrap_or(0).div_ceil(MOST_F16_ROUNDS) > (tiles / 2).max(1)
}

/// The products that do too little to be worth f8: it would save them next to nothing, and a
/// model's first and last can lose more accuracy to it than all the rest. Those of one shape go
/// together, so that identical layers stay identical.
pub fn minor_products(graph: &Graph) -> Vec<NodeId> {
    let known = graph.known_ahead();
    let products = (0..known.len()).filter(|&id| !known[id] && multiply_adds(graph, id) > 0.0);
    let kinds = products.into_group_map_by(|&id| {
        (&graph[id].op, graph[id].operands.iter().map(|&it| &graph[it].ty.shape).collect_vec())
    });
    let work = |ids: &Vec<NodeId>| ids.len() as f64 * multiply_adds(graph, ids[0]);
    let kinds = kinds.into_values().sorted_by(|a, b| work(a).total_cmp(&work(b)).then(a.cmp(b)));
    let kinds = kinds.collect_vec();
    let mut spare = SPARED_SHARE * kinds.iter().map(work).sum::<f64>();
    let is_spared = |ids: &Vec<NodeId>| {
        spare -= work(ids);
        spare >= 0.0
    };
    kinds.into_iter().take_while(is_spared).flatten().collect()
}
