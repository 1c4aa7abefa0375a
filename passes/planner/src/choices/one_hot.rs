//! One-hot. Cutting the new axis balances the fill, but gives each tile more indices to look at.

use super::{Choice, Kind, Operand};
use crate::layouts::{cut_into, following, plain, spreads};
use crate::space::Space;
use crate::splits::finest_split;
use ipu_layout::{GROUP, GridDim, Layout};
use ipu_nn::Op;
use itertools::Itertools;

pub(super) fn choices(
    space: &mut Space,
    op: &Op,
    axis: usize,
    operands: &[Operand],
    kind: &Kind,
) -> Vec<Choice> {
    let result = &kind.result;
    if operands.iter().any(|operand| operand.layout.is_some()) {
        return Vec::new();
    }
    let (shape, indices, tiles) = (&result.shape, &operands[0].ty, space.target.tiles);
    let own_axis = |outer: usize| (outer != axis).then(|| outer - usize::from(outer > axis));
    // Indices that are cut at whole groups can stay in the host's order.
    let (fine, in_groups) = (plain(shape), plain(&indices.shape));
    let mut coarse = fine.clone();
    if let Some(own) = in_groups.vector_axis() {
        coarse.grain[own + usize::from(own >= axis)] = GROUP;
    }
    let most = tiles.min(shape[axis].div_ceil(fine.grain[axis]));
    let cuts = (0..).map(|power| 1 << power).take_while(|&parts| parts < most).chain([most]);
    let mut choices = Vec::new();
    for base in [&fine, &coarse].into_iter().unique() {
        let with_parts = |parts: usize| {
            let with_axis = move |rest: Layout| {
                base.clone()
                    .with_grid(rest.grid.into_iter().chain([GridDim::Split { axis, parts }]))
            };
            spreads(base, shape, tiles / parts, Some(axis)).into_iter().map(with_axis)
        };
        let pinned = kind
            .grid
            .as_ref()
            .map(|grid| cut_into(base.clone(), grid))
            .filter(|layout| layout.check(shape).is_ok());
        let columns = one_group_wide(base, shape, axis, tiles);
        for leader in cuts.clone().flat_map(with_parts).chain(columns).chain(pinned) {
            let mut cut = following(&leader, indices.rank(), own_axis);
            if *base == coarse {
                cut = Layout { grid: cut.grid, ..in_groups.clone() };
            }
            let scalar = space.intern(&operands[1].ty, following(&leader, 0, |_| None));
            let inputs = vec![space.intern(indices, cut), scalar, scalar];
            let output = space.intern(result, leader);
            let cost = space.kernel_cost(op, &inputs, output);
            choices.extend(cost.map(|cost| Choice::new(op, inputs, output, cost)));
        }
    }
    choices
}

/// Cuts the axes after the new one down to a group, so that a tile's columns are one loop.
fn one_group_wide(base: &Layout, shape: &[usize], axis: usize, tiles: usize) -> Option<Layout> {
    let grains = shape.iter().zip(&base.grain).map(|(extent, &grain)| extent.div_ceil(grain));
    let grains = grains.collect_vec();
    let (before, after) = (&grains[..axis], &grains[axis + 1..]);
    let width =
        Some(after.iter().product::<usize>()).filter(|width| (2..=tiles).contains(width))?;
    let parts = [&finest_split(before, tiles / width).parts[..], &[1], after].concat();
    Some(cut_into(base.clone(), &parts))
}
