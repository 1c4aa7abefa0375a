//! Finds, with the interpreter, the ops that f16 is too narrow for.

use crate::magnitude::largest_finite;
use crate::mixed::F16_LARGEST;
use crate::pins::computes_floats;
use crate::{Precision, assign};
use ipu_nn::{DType, Error, Graph, Node, Tensor, WeightFiles};
use itertools::Itertools;
use std::collections::HashSet;

/// An op that has a value beyond ±65,504.
#[derive(Clone, Debug, PartialEq)]
pub struct Overflow {
    /// As a pin names it.
    pub op: String,
    /// The size of its largest operand or result. It may be infinite.
    pub largest: f32,
    /// Whether no other op of the list hands it such a value.
    pub is_source: bool,
}

/// The ops of `graph` that meet such a value on these inputs, and are f16 in `typed`. In order.
pub fn overflows(graph: &Graph, typed: &Graph, inputs: &[Tensor]) -> Result<Vec<Overflow>, Error> {
    let is_narrow = |node: &&Node| {
        let is_f16 = |id: &usize| typed[*id].ty.dtype == DType::F16;
        !matches!(node.op, ipu_nn::Op::Cast(_))
            && (node.ty.dtype == DType::F16 || node.operands.iter().any(is_f16))
    };
    let narrow = typed.nodes().iter().filter(is_narrow).filter_map(|node| node.location.label());
    let (narrow, graph) = (narrow.collect::<HashSet<_>>(), &assign(graph, Precision::F32)?);
    let (known, all) = (graph.known_ahead(), (0..graph.nodes().len()).collect_vec());
    let mut sizes = vec![0.0f32; all.len()];
    let mut is_masked = vec![false; all.len()];
    ipu_reference::observe(graph, &all, inputs, &WeightFiles::default(), |id, value| {
        if value.ty().dtype.is_float() {
            let value = value.cast(DType::F32);
            let is_infinite = value.floats().iter().any(|it| it.is_infinite());
            is_masked[id] =
                is_infinite && (known[id] || graph[id].operands.iter().any(|&it| is_masked[it]));
            sizes[id] =
                if is_infinite && !is_masked[id] { f32::INFINITY } else { largest_finite(&value) };
        }
    })?;
    let overflow = |id: usize| {
        let largest = graph[id].operands.iter().map(|&it| sizes[it]).fold(sizes[id], f32::max);
        let op = graph[id].location.label().filter(|op| narrow.contains(op))?;
        let hands_one_on = |&from: &usize| {
            sizes[from] > F16_LARGEST
                && graph[from].location.label().is_some_and(|it| it != op && narrow.contains(&it))
        };
        let is_source = !graph[id].operands.iter().any(hands_one_on);
        (largest > F16_LARGEST && !known[id] && computes_floats(graph, id)).then_some(Overflow {
            op,
            largest,
            is_source,
        })
    };
    Ok(all.into_iter().filter_map(overflow).unique_by(|it| it.op.clone()).collect())
}
