//! Elementwise ops and row ops. They take their layout from an operand, or spread afresh.

use super::{Choice, Kind, Operand};
use crate::layouts::{along, broadcast_operand, cut_into, plain, spreads};
use crate::space::Space;
use ipu_layout::{GROUP, Lanes, Layout};
use ipu_nn::Op;
use ipu_tile::ROW_PANEL;
use itertools::Itertools;

pub(super) fn choices(
    space: &mut Space,
    op: &Op,
    operands: &[Operand],
    kind: &Kind,
) -> Vec<Choice> {
    let result = &kind.result;
    let row_axis = match *op {
        Op::Softmax { axis } | Op::Reduce { axis, .. } => Some(axis),
        Op::LayerNorm { .. } => Some(result.rank() - 1),
        _ => None,
    };
    let shape = if row_axis.is_some() { &operands[0].ty.shape } else { &result.shape };
    let tiles = space.target.tiles;
    let leaders = if operands.iter().any(|operand| operand.layout.is_some()) {
        operands
            .iter()
            .filter(|operand| operand.ty.shape == *shape)
            .filter_map(|operand| operand.layout.clone())
            .collect_vec()
    } else if let Some(axis) = row_axis {
        let panels_first =
            [axis].into_iter().chain((0..shape.len()).filter(|&other| other != axis));
        let in_panels =
            Layout::on_one_tile(panels_first.collect(), Lanes::Panels { axis, width: ROW_PANEL });
        [along(shape.len(), row_axis), in_panels]
            .iter()
            .flat_map(|layout| spreads(layout, shape, tiles, row_axis))
            .collect()
    } else {
        // A short last axis leaves lanes empty that the longest would fill.
        let is_short = plain(shape).vector_axis().is_some_and(|axis| shape[axis] < GROUP);
        let longest = along(shape.len(), (0..shape.len()).max_by_key(|&axis| shape[axis]));
        let cut = |layout: Layout| {
            [None, layout.vector_axis()].map(|whole| spreads(&layout, shape, tiles, whole)).concat()
        };
        [plain(shape)].into_iter().chain(is_short.then_some(longest)).flat_map(cut).collect()
    };
    let pinned = |grid: &Vec<usize>| {
        let base = along(shape.len(), row_axis.or(plain(shape).vector_axis()));
        leaders.iter().cloned().chain([base]).map(|layout| cut_into(layout, grid)).collect_vec()
    };
    let more = kind.grid.iter().flat_map(pinned).chain(kind.layout.clone()).collect_vec();
    let choice = |leader: Layout| {
        leader.check(&result.shape).ok()?;
        let follow = |operand: &Operand| {
            space.intern(&operand.ty, broadcast_operand(&leader, shape, &operand.ty.shape))
        };
        let inputs = operands.iter().map(follow).collect_vec();
        let output = space.intern(result, leader);
        let cost = space.kernel_cost(op, &inputs, output)?;
        Some(Choice::new(op, inputs, output, cost))
    };
    leaders.into_iter().chain(more).unique().filter_map(choice).collect()
}
