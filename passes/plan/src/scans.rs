//! Makes a loop of a recurrence that an exporter has unrolled.
//!
//! Its steps differ in which slice they take, and a concatenation keeps all their results alive.
//! As look-ups and updates at a place that is known ahead, they are all alike.

use ipu_nn::{DType, Error, Graph, MAX_INLINE_BYTES, NodeId, Op, Tensor, TensorType};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Splat, Update};
use itertools::Itertools;
use std::collections::HashMap;
use std::ops::Range;

/// Fewer slices than this are quicker taken one by one.
const LEAST_TRIPS: usize = 16;
/// A loop must make the program this many times shorter.
const LEAST_GAIN: usize = 2;

struct Scanner<'g> {
    old: &'g Graph,
    new: Graph,
    copies: Vec<Option<NodeId>>,
    /// The slices that become look-ups, with their axes and ranges.
    slices: HashMap<NodeId, (usize, Range<usize>)>,
}

/// `None` if that would roll too little. Its updates are still to be expanded.
pub(crate) fn as_scans(graph: &Graph) -> Result<Option<Graph>, Error> {
    let known = graph.known_ahead();
    let can_be_looked_up = |id: NodeId| !known[id] && graph[id].ty.dtype.has_arithmetic();
    let candidates = (0..known.len()).filter(|&id| can_be_looked_up(id)).collect_vec();
    let slice = |&id: &NodeId| {
        let whole = *graph[id].operands.first()?;
        let (axis, range) = graph[id].op.sliced_range(&graph[whole].ty.shape)?;
        (range.len() * DType::I32.bytes() <= MAX_INLINE_BYTES)
            .then_some(((whole, axis, range.len()), (id, (axis, range))))
    };
    let families = candidates.iter().filter_map(slice).into_group_map().into_values();
    let slices: HashMap<_, _> = families.filter(|it| it.len() >= LEAST_TRIPS).flatten().collect();

    // A slice, and what only renames it, waits for the step that uses it.
    let renamed = |id: NodeId| {
        matches!(graph[id].op, Op::Reshape { .. } | Op::Transpose { .. })
            .then(|| graph[id].operands[0])
    };
    let source =
        |id: NodeId| std::iter::successors(Some(id), |&it| renamed(it)).last().unwrap_or(id);
    let waits = |id: NodeId| slices.contains_key(&source(id));
    let is_stack = |&&id: &&NodeId| {
        let parts = &graph[id].operands;
        matches!(graph[id].op, Op::Concat { .. })
            && parts.len() >= LEAST_TRIPS
            && parts.iter().map(|&it| &graph[it].ty).all_equal()
            && parts.iter().all(|&it| !waits(it) && !known[it])
    };
    let stacks = candidates.iter().filter(is_stack).copied().collect_vec();
    if slices.is_empty() && stacks.is_empty() {
        return Ok(None);
    }
    let parts = stacks.iter().flat_map(|&stack| {
        graph[stack]
            .operands
            .iter()
            .enumerate()
            .map(move |(place, &part)| (source(part), (stack, place)))
    });
    let parts = parts.into_group_map();

    let mut scanner = Scanner {
        old: graph,
        new: graph.emptied(),
        copies: vec![None; known.len()],
        slices: slices.clone(),
    };
    for id in (0..known.len()).filter(|&id| !waits(id)) {
        scanner.copy(id)?;
        parts
            .get(&id)
            .into_iter()
            .flatten()
            .try_for_each(|&(stack, place)| scanner.update(stack, place))?;
    }
    for output in &graph.outputs {
        let node = scanner.copy(output.node)?;
        scanner.new.outputs.push(ipu_nn::Output { node, ..output.clone() });
    }
    let scans = scanner.new.ordered_for_repeats();
    Ok((LEAST_GAIN * ops_in_program(&scans) <= ops_in_program(&graph.ordered_for_repeats()))
        .then_some(scans))
}

fn ops_in_program(graph: &Graph) -> usize {
    let later_trips = graph.repeats().into_iter().map(|it| it.trips[1..].concat().len());
    graph.known_ahead().into_iter().filter(|is_known| !is_known).count()
        - later_trips.sum::<usize>()
}

fn indices(shape: &[usize], range: Range<usize>) -> Op {
    let values = range.map(|it| it as i64).collect_vec();
    Op::Constant(Tensor::from_i64(TensorType::new(DType::I32, shape), &values))
}

impl Scanner<'_> {
    fn copy(&mut self, id: NodeId) -> Result<NodeId, Error> {
        if let Some(copy) = self.copies[id] {
            return Ok(copy);
        }
        let node = &self.old[id];
        let mut operands: Vec<_> = node.operands.iter().map(|&it| self.copy(it)).try_collect()?;
        let mut op = node.op.clone();
        if let Some((axis, range)) = self.slices.get(&id).cloned() {
            operands.push(self.new.push(indices(&[range.len()], range), &[], &node.location)?);
            op = Op::Gather { axis, partials: None };
        }
        Ok(*self.copies[id].insert(self.new.push(op, &operands, &node.location)?))
    }

    /// Puts one part of a concatenation in its place.
    fn update(&mut self, stack: NodeId, place: usize) -> Result<(), Error> {
        let node = &self.old[stack];
        let Op::Concat { axis } = node.op else { unreachable!("a stack is a concatenation") };
        let so_far = self.copies[stack]
            .map_or_else(|| self.new.push(Splat::of(0.0, &node.ty), &[], &node.location), Ok)?;
        let part = self.copy(node.operands[place])?;
        let start = place * self.new[part].ty.shape[axis];
        let start = self.new.push(indices(&[], start..start + 1), &[], &node.location)?;
        self.copies[stack] = Some(self.new.push(
            Update { axis }.into_op(),
            &[so_far, part, start],
            &node.location,
        )?);
        Ok(())
    }
}
