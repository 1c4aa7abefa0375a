//! A layer that leaves its loop needs code and exchange programs of its own, which may not fit.

use ipu_nn::{Graph, NodeId, Op};

/// Whether `new` has code for no more products than `old`, apart from any that it adds.
pub fn are_kept(old: &Graph, new: &Graph) -> bool {
    let [(old_run, old_written), (new_run, new_written)] = [old, new].map(products);
    new_written <= old_written + new_run.saturating_sub(old_run)
}

/// How many products run, and how many have code of their own.
fn products(graph: &Graph) -> (usize, usize) {
    let graph = graph.ordered_for_repeats();
    let (known, repeats) = (graph.known_ahead(), graph.repeats());
    let is_product = |id: &NodeId| !known[*id] && matches!(graph[*id].op, Op::Contract { .. });
    let all = (0..known.len()).filter(is_product).count();
    let later_trips = repeats.iter().flat_map(|repeat| &repeat.trips[1..]).flatten().copied();
    (all, all - later_trips.filter(is_product).count())
}
