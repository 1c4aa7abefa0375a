//! Refuses, before any planning, what the whole chip could not hold.

use crate::failure::within_budget;
use crate::problem::{request, wide};
use crate::{Failure, Options};
use ipu_alloc::{Answer, Problem};
use ipu_nn::{DType, Error, Graph, Node, Op, TensorType};
use itertools::Itertools;

/// Checks that the weights and the largest stored result fit when each is spread
/// perfectly. No plan can do better.
pub fn check_chip(graph: &Graph, options: Options) -> Result<(), Error> {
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
    let largest =
        stored.map(|id| (&graph[id], narrowest(&graph[id]))).max_by_key(|(_, ty)| ty.bytes());

    let sizes = weights.map(|node| (node, node.ty.clone())).chain(largest).collect_vec();
    let share = |(node, ty): &(&Node, TensorType)| ipu_alloc::Buffer {
        live: 0..1,
        ..request(&node.location, ty, ty.bytes() / options.target.tiles)
    };
    let buffers = sizes.iter().map(share).collect_vec();
    if buffers.iter().map(|buffer| buffer.size).sum::<u64>() <= options.budget {
        return Ok(());
    }
    let problem = within_budget(
        &Problem { free: vec![wide(&options.target.memory.usable)], buffers, ..Problem::default() },
        options,
    );
    match ipu_alloc::solve(&problem, 0) {
        Ok(answer @ Answer::Impossible(_)) => {
            let culprit = sizes
                .iter()
                .max_by_key(|(_, ty)| ty.bytes())
                .map(|(node, _)| node.location.clone())
                .unwrap_or_default();
            let dtype = |index: usize| Some(sizes[index].1.dtype);
            Err(Failure::new(None, &problem, &answer, |_| culprit.clone(), dtype, options).into())
        }
        _ => Ok(()),
    }
}
