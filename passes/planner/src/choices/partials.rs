//! Finishes an op whose summed axis is cut: gathers its partial results and adds them.

use super::{Choice, Partials};
use crate::cost::Score;
use crate::layouts::{following, in_whole_packed_panels, shared_out, spread};
use crate::route::CONTENTION;
use crate::space::{Space, TypeId};
use ipu_layout::{GridDim, Layout};
use ipu_nn::{Op, TensorType};
use itertools::Itertools;

/// The choices that run `op(partials)` on `inputs`, giving `block` on each tile.
///
/// `block` is a layout of the result, replicated `terms` times in one grid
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
    let (shape, tiles) = (&result.shape, space.target.tiles);
    let mut sum_layouts = sum_layouts(&block, shape, tiles).to_vec();
    // The result of one f8 product is likely to be cast for the next.
    if space.ty(inputs[0]).tensor.dtype.is_f8() {
        sum_layouts.push(spread(&in_whole_packed_panels(&block, shape), shape, tiles, None));
    }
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
fn sum_layouts(block: &Layout, shape: &[usize], tiles: usize) -> [Layout; 3] {
    let rows = block.vector_axis();
    [
        shared_out(block, shape, None),
        shared_out(block, shape, rows),
        spread(block, shape, tiles, rows),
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
