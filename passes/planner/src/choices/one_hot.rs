//! One-hot. Cutting the new axis balances the fill, but gives each tile more indices to look at.

use super::{Choice, Operand};
use crate::layouts::{following, plain, spreads};
use crate::space::Space;
use ipu_layout::{GROUP, GridDim, Layout};
use ipu_nn::{Op, TensorType};
use itertools::Itertools;

pub(super) fn choices(
    space: &mut Space,
    op: &Op,
    axis: usize,
    operands: &[Operand],
    result: &TensorType,
) -> Vec<Choice> {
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
    for (base, parts) in [&fine, &coarse].into_iter().unique().cartesian_product(cuts) {
        for rest in spreads(base, shape, tiles / parts, Some(axis)) {
            let grid = rest.grid.iter().copied().chain([GridDim::Split { axis, parts }]);
            let leader = base.clone().with_grid(grid);
            let mut cut = following(&leader, indices.rank(), own_axis);
            if *base == coarse {
                cut = Layout { grid: cut.grid, ..in_groups.clone() };
            }
            let scalar = space.intern(&operands[1].ty, following(&leader, 0, |_| None));
            let inputs = vec![space.intern(indices, cut), scalar, scalar];
            let output = space.intern(result, leader);
            let score = space.kernel_score(op, &inputs, output);
            choices.extend(score.map(|score| Choice::new(op, inputs, output, score)));
        }
    }
    choices
}
