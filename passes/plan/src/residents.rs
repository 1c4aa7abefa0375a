//! What the functions of one module keep on the chip together.
//!
//! The first function that uses a weight picks its layout, and the others take it from there.
//! A state's layout follows from its shape, so all agree on that.

use ipu_layout::derive::{plain, spread};
use ipu_layout::{GROUP, Layout, MemoryClass};
use ipu_nn::{Graph, MAX_INLINE_BYTES, NodeId, Op, TensorType};
use ipu_ops::{Definitions, nn::Random};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// Padding such an axis to whole groups wastes little.
const LONG_AXIS: usize = 16 * GROUP;

/// The weights that several functions use, by their [digests](Graph::digests).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Residents {
    /// `None` until a plan has picked it.
    layouts: HashMap<u128, Option<Layout>>,
}

/// The values that are known ahead, and that tiles read. A small one is not worth sharing.
fn stored_weights(graph: &Graph) -> Vec<NodeId> {
    let (known, needed) =
        (graph.known_ahead(), graph.needed_by(graph.outputs.iter().map(|it| it.node)));
    let on_tiles =
        (0..known.len()).filter(|&id| needed[id] && (!known[id] || graph[id].op == Op::Distribute));
    let read = on_tiles.flat_map(|id| graph[id].operands.iter().copied()).unique();
    read.filter(|&id| {
        known[id] && graph[id].layout.is_none() && graph[id].ty.bytes() > MAX_INLINE_BYTES
    })
    .collect()
}

impl Residents {
    /// For functions that are still to be planned.
    pub fn of(graphs: &[&Graph]) -> Self {
        let weights = graphs.iter().filter(|_| graphs.len() > 1).flat_map(|graph| {
            let digests = graph.digests();
            stored_weights(graph).into_iter().map(move |id| digests[id]).unique()
        });
        Self { layouts: weights.duplicates().map(|digest| (digest, None)).collect() }
    }

    /// Whether no weight is shared.
    pub fn is_empty(&self) -> bool {
        self.layouts.is_empty()
    }

    /// Takes the layouts that a plan has picked.
    pub fn adopt(&mut self, planned: &Graph) {
        if self.layouts.is_empty() {
            return;
        }
        let digests = planned.digests();
        for node in planned.nodes().iter().filter(|node| node.op == Op::Distribute) {
            if let Some(unpicked @ None) = self.layouts.get_mut(&digests[node.operands[0]]) {
                *unpicked = node.layout.clone().map(|it| Layout { class: MemoryClass::Any, ..it });
            }
        }
    }

    /// The nodes that are shared, each with its layout if that has been picked.
    pub(crate) fn in_graph(&self, graph: &Graph, tiles: usize) -> Vec<(NodeId, Option<Layout>)> {
        let digests = if self.layouts.is_empty() { Vec::new() } else { graph.digests() };
        let weights = digests
            .iter()
            .enumerate()
            .filter_map(|(id, it)| Some((id, self.layouts.get(it)?.clone())));
        let states = (0..graph.nodes().len()).filter(|&id| graph.state_loaded_by(id).is_some());
        weights.chain(states.map(|id| (id, Some(state_layout(&graph[id].ty, tiles))))).collect()
    }
}

/// Row-major, in equal shares. A long axis is cut at whole groups, so that a tile can turn its
/// shard to have that as the vector axis.
pub(crate) fn state_layout(ty: &TensorType, tiles: usize) -> Layout {
    let mut layout = plain(&ty.shape);
    let long = ty.shape.iter().positions(|&extent| extent >= LONG_AXIS);
    long.for_each(|axis| layout.grain[axis] = GROUP);
    spread(&layout, &ty.shape, tiles, None)
}

/// The bytes that functions would store again, because they compute something else ahead from a
/// weight than an earlier function does.
pub fn bytes_stored_again(graphs: &[&Graph]) -> usize {
    let (mut stored, mut used, mut bytes) = (HashSet::new(), HashSet::new(), 0);
    for graph in graphs.iter().filter(|_| graphs.len() > 1) {
        let (digests, weights) = (graph.digests(), stored_weights(graph));
        let is_source = |id: NodeId| {
            let is_weight = matches!(graph[id].op, Op::Weight(_)) || graph[id].op.is::<Random>();
            is_weight && graph[id].ty.bytes() > MAX_INLINE_BYTES
        };
        let mut has_used_source = Vec::with_capacity(digests.len());
        for (id, node) in graph.nodes().iter().enumerate() {
            let inherits = node.operands.iter().any(|&it| has_used_source[it]);
            has_used_source.push(inherits || is_source(id) && used.contains(&digests[id]));
        }
        let again = weights.iter().filter(|&&id| stored.insert(digests[id]) && has_used_source[id]);
        bytes += again.map(|&id| graph[id].ty.bytes()).sum::<usize>();
        let sources = graph.needed_by(weights).into_iter().positions(|is_needed| is_needed);
        used.extend(sources.filter(|&id| is_source(id)).map(|id| digests[id]));
    }
    bytes
}
