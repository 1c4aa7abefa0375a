//! Look-ups. The indices go to every tile that has a piece of the table; each
//! finds the rows that it holds, and the results are summed.

use super::{Choice, Operand, partials};
use crate::layouts::{along, following, plain};
use crate::space::{Origin, Space};
use crate::splits::{Split, for_each_grid, useful_splits};
use ipu_layout::{GROUP, GridDim, Layout};
use ipu_nn::{Op, TensorType};
use itertools::Itertools;

/// Grids that get an exact price.
const SHORTLIST: usize = 12;

pub(super) fn choices(
    space: &mut Space,
    axis: usize,
    operands: &[Operand],
    result: &TensorType,
) -> Vec<Choice> {
    if operands.iter().any(|operand| operand.layout.is_some()) {
        return Vec::new();
    }
    let (table, indices, tiles) = (&operands[0].ty, &operands[1].ty, space.target.tiles);
    // The grid is planned on the result's axes, with the table's rows as one more.
    let row_axis = result.rank();
    let shape = [&result.shape[..], &[table.shape[axis]]].concat();
    let index_axes = axis..axis + indices.rank();
    let column_axes = (0..row_axis).filter(|axis| !index_axes.contains(axis)).collect_vec();
    let mut base = along(shape.len(), column_axes.iter().copied().rfind(|&axis| shape[axis] > 1));
    let index_order = plain(&indices.shape);
    index_order.vector_axis().into_iter().for_each(|own| base.grain[axis + own] = GROUP);

    let roles = [index_axes.clone().collect_vec(), column_axes, vec![row_axis]];
    let grains = |axes: &Vec<usize>| {
        axes.iter().map(|&axis| shape[axis].div_ceil(base.grain[axis])).collect_vec()
    };
    let splits = roles.each_ref().map(|axes| useful_splits(&grains(axes), tiles));
    let mut ranked = Vec::new();
    for_each_grid(&splits, tiles, |grid| {
        ranked.push((rough_score(space, grid, &operands[0]), grid))
    });
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));

    let choices = |(_, grid): (f64, [&Split; 3])| {
        let dims = roles.iter().zip(grid).flat_map(|(axes, split)| axes.iter().zip(&split.parts));
        let leader =
            base.clone().with_grid(dims.map(|(&axis, &parts)| GridDim::Split { axis, parts }));
        let table_axis = |own: usize| match own {
            _ if own == row_axis => Some(axis),
            _ if own < axis => Some(own),
            _ => (own >= index_axes.end).then(|| own + 1 - indices.rank()),
        };
        let cut_indices =
            following(&leader, indices.rank(), |own| index_axes.contains(&own).then(|| own - axis));
        let inputs = [
            space.intern(table, following(&leader, table.rank(), table_axis)),
            space.intern(indices, Layout { grid: cut_indices.grid, ..index_order.clone() }),
        ];
        let block = following(&leader, result.rank(), |own| (own < row_axis).then_some(own));
        partials::finish(
            space,
            |partials| Op::Gather { axis, partials },
            &inputs,
            block,
            grid[2].tiles,
            result,
        )
    };
    ranked.into_iter().take(SHORTLIST).flat_map(choices).collect()
}

fn rough_score(space: &Space, [indices, columns, rows]: [&Split; 3], table: &Operand) -> f64 {
    let (target, group_bytes) = (space.target, (GROUP * table.ty.dtype.bytes()) as f64);
    let groups = (indices.volume * GROUP * columns.volume) as f64;
    let table_bytes = (rows.volume * columns.volume) as f64 * group_bytes;
    let word = f64::from(target.exchange.word_bytes);
    let holding = if table.origin == Origin::Weight {
        space.prices.resident(table_bytes)
    } else {
        table_bytes / word
    };
    let summing = if rows.tiles > 1 {
        partials::rough_score(space, groups * group_bytes, rows.tiles)
    } else {
        0.0
    };
    groups * target.loops.lookup_slots as f64
        + holding
        + summing
        + space.prices.working(table_bytes + 2.0 * groups * group_bytes)
}
