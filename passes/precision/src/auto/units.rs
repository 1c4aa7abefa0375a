//! The sets of ops that get one precision.

use crate::choices::can_quantise;
use crate::pins::{Pins, computes_floats};
use ipu_nn::{Graph, NodeId};
use std::collections::BTreeMap;

/// Each op that is free to choose, with the same op of every identical layer. In graph order.
pub fn of(graph: &Graph, pins: &Pins) -> Vec<Vec<NodeId>> {
    let known = graph.known_ahead();
    let mut leaders: Vec<_> = (0..known.len()).collect();
    for repeat in graph.repeats() {
        for trip in &repeat.trips {
            trip.iter().zip(&repeat.trips[0]).for_each(|(&id, &first)| leaders[id] = first);
        }
    }
    let is_free =
        |id: &NodeId| !known[*id] && computes_floats(graph, *id) && !pins.contains_key(id);
    let mut units: BTreeMap<NodeId, Vec<NodeId>> = BTreeMap::new();
    for id in (0..known.len()).filter(is_free) {
        units.entry(leaders[id]).or_default().push(id);
    }
    units.into_values().collect()
}

/// Each product, and each run of other ops. Choosing within a run would mostly add casts.
pub fn segments(graph: &Graph, units: &[&Vec<NodeId>]) -> Vec<Vec<NodeId>> {
    let is_product = |unit: &[NodeId]| can_quantise(graph, unit[0]);
    let runs = units.chunk_by(|a, b| !is_product(a) && !is_product(b));
    runs.map(|run| run.iter().copied().flatten().copied().collect()).collect()
}

/// Joins neighbours until at most `count` groups are left, the pair with the fewest ops first.
pub fn at_most(count: usize, mut groups: Vec<Vec<NodeId>>) -> Vec<Vec<NodeId>> {
    while groups.len() > count {
        let size = |&second: &usize| groups[second - 1].len() + groups[second].len();
        let Some(second) = (1..groups.len()).min_by_key(size) else { break };
        let joined = groups.remove(second);
        groups[second - 1].extend(joined);
    }
    groups
}
