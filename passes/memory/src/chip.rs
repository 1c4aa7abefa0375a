//! Refuses, before any planning, what the whole chip could not hold.

use crate::problem::{request, wide};
use crate::{Failure, Options};
use ipu_alloc::{Answer, Problem};
use ipu_nn::{DType, Error, Graph, Node, NodeId, Op, TensorType};
use ipu_ops::Definitions;
use ipu_ops::nn::Softmax;
use itertools::Itertools;

/// Checks that the weights and the largest stored result fit when each is spread
/// perfectly, and scores and windows are in `most_pieces`. No plan can do better.
pub fn check_chip(graph: &Graph, most_pieces: usize, options: Options) -> Result<(), Error> {
    let graph = &graph.pruned();
    let (known_ahead, uses) = (graph.known_ahead(), graph.use_counts());
    let on_tiles = || (0..uses.len()).filter(|&id| !known_ahead[id] && uses[id] > 0);
    let outputs = || graph.outputs.iter().map(|output| output.node);
    let used = on_tiles().flat_map(|id| graph[id].operands.iter().copied()).chain(outputs());
    // A scalar needs no buffer, and an elementwise result may be fused away.
    let weights = used
        .unique()
        .filter(|&id| known_ahead[id] && graph[id].ty.elements() > 1)
        .map(|id| &graph[id]);
    let stored = on_tiles()
        .filter(|&id| !graph[id].op.is_elementwise())
        .chain(outputs().filter(|&id| !known_ahead[id]));
    let f8 = graph.nodes().iter().map(|node| node.ty.dtype).find(|dtype| dtype.is_f8());
    let narrowest = |node: &Node| match node.op {
        Op::Contract { .. } | Op::Gather { .. } => node.ty.clone(),
        // It may be stored only after a cast.
        _ => TensorType::new(f8.unwrap_or(DType::F16), node.ty.shape.clone()),
    };
    let has_pieces =
        |node: &&Node| node.op.is::<Softmax>() || matches!(node.op, Op::Windows { .. });
    let cut_sizes = graph
        .nodes()
        .iter()
        .filter(has_pieces)
        .map(|node| node.ty.elements())
        .unique()
        .collect_vec();
    let at_once = |id: NodeId| {
        let mut ty = narrowest(&graph[id]);
        if cut_sizes.contains(&ty.elements()) && !outputs().contains(&id) {
            ty.shape = vec![ty.elements().div_ceil(most_pieces)];
        }
        (&graph[id], ty)
    };
    let largest = stored.map(at_once).max_by_key(|(_, ty)| ty.bytes());

    let mut sizes = weights.map(|node| (node, node.ty.clone())).collect_vec();
    let weights = sizes.iter().map(|(_, ty)| ty.bytes()).sum::<usize>() / options.target.tiles;
    sizes.extend(largest);
    let share = |(node, ty): &(&Node, TensorType)| ipu_alloc::Buffer {
        live: 0..1,
        ..request(&node.location, ty, ty.bytes() / options.target.tiles)
    };
    let buffers = sizes.iter().map(share).collect_vec();
    if buffers.iter().map(|buffer| buffer.size).sum::<u64>() <= options.budget {
        return Ok(());
    }
    let free = vec![wide(&options.target.memory.usable)];
    let problem = Problem { free, buffers, ..Problem::default() };
    match ipu_alloc::solve(&problem, 0) {
        Ok(answer @ Answer::Impossible(_)) => {
            let culprit = sizes
                .iter()
                .max_by_key(|(_, ty)| ty.bytes())
                .map(|(node, _)| node.location.clone())
                .unwrap_or_default();
            let failure = Failure::new(
                None,
                (&problem, &answer),
                [0, weights as u64],
                |_| culprit.clone(),
                options,
            );
            Err(failure.into())
        }
        _ => Ok(()),
    }
}
