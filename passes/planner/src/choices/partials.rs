//! Finishes an op whose summed axis is cut: gathers its partial results and adds them.

use super::{Choice, Partials};
use crate::cost::Score;
use crate::layouts::{following, spread};
use crate::route::CONTENTION;
use crate::space::{Space, TypeId};
use crate::splits::finest_split;
use ipu_layout::{GridDim, Layout};
use ipu_nn::{Op, TensorType};
use itertools::Itertools;

/// The choices that run `op(partials)` on `inputs`, giving `block` on each tile.
///
/// `block` is a layout of the result, replicated `terms` times in its last grid
/// dimension: those are the tiles whose terms must be added.
pub(super) fn finish(
    space: &mut Space,
    op: impl Fn(Option<usize>) -> Op,
    inputs: &[TypeId],
    block: Layout,
    terms: usize,
    result: &TensorType,
) -> Vec<Choice> {
    if terms == 1 {
        let (op, output) = (op(None), space.intern(result, block));
        return Vec::from_iter(
            space
                .kernel_score(&op, inputs, output)
                .map(|score| Choice::new(&op, inputs.to_vec(), output, score)),
        );
    }
    let op = op(Some(terms));
    let stacked = TensorType::new(result.dtype, [&[terms], &result.shape[..]].concat());
    let stack = |layout: &Layout| following(layout, stacked.rank(), |axis| Some(axis + 1));
    let own_term = |dim| match dim {
        GridDim::Copies(parts) => GridDim::Split { axis: 0, parts },
        split => split,
    };
    let mut computed = stack(&block);
    computed.grid = computed.grid.into_iter().map(own_term).collect();
    let computed = space.intern(&stacked, computed);
    let Some(compute_score) = space.kernel_score(&op, inputs, computed) else { return Vec::new() };
    let sum_layouts = sum_layouts(&block, terms, &result.shape, space.target.tiles);
    let choice = |layout: Layout| {
        let gathered = space.intern(&stacked, stack(&layout));
        let output = space.intern(result, layout);
        let score = compute_score
            + space.route(computed, gathered).score
            + space.kernel_score(&Op::SumPartials, &[gathered], output)?;
        Some(Choice {
            partials: Some(Partials { computed, gathered }),
            ..Choice::new(&op, inputs.to_vec(), output, score)
        })
    };
    sum_layouts.into_iter().unique().filter_map(choice).collect()
}

/// Each block is shared out among the tiles that made it, with or without
/// cutting its vector axis; or the sums go to whole rows, as a row op wants them.
fn sum_layouts(block: &Layout, terms: usize, shape: &[usize], tiles: usize) -> [Layout; 3] {
    let shared_out = |whole: Option<usize>| {
        let axes = block.order.iter().copied().filter(|&axis| Some(axis) != whole).collect_vec();
        let grains = axes
            .iter()
            .map(|&axis| shape[axis].div_ceil(block.grain[axis]) / block.parts(axis))
            .collect_vec();
        let mut parts = (0..shape.len()).map(|axis| block.parts(axis)).collect_vec();
        axes.iter()
            .zip(finest_split(&grains, terms).parts)
            .for_each(|(&axis, more)| parts[axis] *= more);
        block.clone().with_grid(
            parts.into_iter().enumerate().map(|(axis, parts)| GridDim::Split { axis, parts }),
        )
    };
    [
        shared_out(None),
        shared_out(block.vector_axis()),
        spread(block, shape, tiles, block.vector_axis()),
    ]
}

/// Roughly what it takes to gather and add `terms` partial results of `bytes` each.
pub(super) fn rough_score(space: &Space, bytes: f64, terms: usize) -> Score {
    let (fabric, sum) = (&space.target.exchange, &space.target.loops.sum);
    let launches = u64::from(fabric.barrier_cycles + fabric.latency_cycles) + 2 * sum.launch_cycles;
    let slots = sum.term_slots as f64 + sum.step_slots as f64 / terms as f64;
    let program = terms as f64
        * f64::from(fabric.program.send + fabric.program.receive + fabric.program.new_pointer);
    launches as f64
        + bytes * (CONTENTION / f64::from(fabric.word_bytes) + slots / sum.step_bytes as f64)
        + space.prices.program(program)
}
