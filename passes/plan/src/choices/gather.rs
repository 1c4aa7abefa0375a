//! Look-ups. The indices go to every tile that has a piece of the table; each
//! finds the rows that it holds, and the results are summed.

use super::partials::{self, Terms};
use crate::choice::{Choice, Kind, Operand};
use crate::cost::{Cost, Price};
use crate::types::{Origin, Types};
use ipu_layout::derive::{along, following, plain};
use ipu_layout::splits::{Split, for_each_grid, useful_splits};
use ipu_layout::{GROUP, GridDim, Layout};
use ipu_nn::Op;
use itertools::Itertools;

/// Grids that get an exact price, when memory is cheap and again when it is dear.
const SHORTLIST: usize = 6;
const PRICES: [Price; 3] = [Price(1.0 / 64.0), Price(0.25), Price(16.0)];

pub(super) fn choices(
    types: &mut Types,
    axis: usize,
    operands: &[Operand],
    kind: &Kind,
) -> Vec<Choice> {
    let result = &kind.result;
    // A table that an earlier function has stored is best read where it lies.
    let stored = operands[0].layout.as_ref().filter(|_| operands[0].origin == Origin::Weight);
    if stored.is_none() && operands.iter().any(|operand| operand.layout.is_some()) {
        return Vec::new();
    }
    let (table, indices, tiles) = (&operands[0].ty, &operands[1].ty, types.target.tiles);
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
        ranked.push((rough_cost(types, grid, &operands[0]), grid))
    });
    let best = PRICES.iter().flat_map(|price| {
        ranked
            .iter()
            .k_smallest_by(SHORTLIST, |a, b| price.score(&a.0).total_cmp(&price.score(&b.0)))
    });
    let parts = |(_, grid): &(Cost, [&Split; 3])| {
        let by_axis =
            roles.iter().zip(grid).flat_map(|(axes, split)| axes.iter().zip(&split.parts));
        by_axis.sorted().map(|(_, &parts)| parts).collect_vec()
    };
    let table_axis = |own: usize| match own {
        _ if own == row_axis => Some(axis),
        _ if own < axis => Some(own),
        _ => (own >= index_axes.end).then(|| own + 1 - indices.rank()),
    };
    let as_stored = |layout: &Layout| {
        (0..shape.len()).map(|own| table_axis(own).map_or(1, |it| layout.parts(it))).collect()
    };
    let grids = (kind.grid.clone().or(stored.map(as_stored)))
        .map_or_else(|| best.map(parts).unique().collect(), |grid| vec![grid]);

    let choices = |parts: Vec<usize>| {
        let dims = roles.iter().flatten().map(|&axis| GridDim::Split { axis, parts: parts[axis] });
        let leader = base.clone().with_grid(dims);
        leader.check(&shape).ok()?;
        let cut_indices =
            following(&leader, indices.rank(), |own| index_axes.contains(&own).then(|| own - axis));
        let inputs = [
            types.intern(table, following(&leader, table.rank(), table_axis)),
            types.intern(indices, Layout { grid: cut_indices.grid, ..index_order.clone() }),
        ];
        let block = following(&leader, result.rank(), |own| (own < row_axis).then_some(own));
        let terms = Terms { result, block, terms: parts[row_axis] };
        let (op, computed) =
            (Op::Gather { axis, partials: terms.partials() }, terms.computed(types));
        let start =
            Choice::new(&op, inputs.into(), computed, types.kernel_cost(&op, &inputs, computed)?);
        Some(terms.finish(types, &start, Vec::new()))
    };
    grids.into_iter().filter_map(choices).flatten().collect()
}

fn rough_cost(types: &Types, [indices, columns, rows]: [&Split; 3], table: &Operand) -> Cost {
    let (target, group_bytes) = (types.target, (GROUP * table.ty.dtype.bytes()) as f64);
    let groups = (indices.volume * GROUP * columns.volume) as f64;
    let table_bytes = (rows.volume * columns.volume) as f64 * group_bytes;
    let holding = if table.origin == Origin::Weight {
        Cost { resident: table_bytes, ..Cost::default() }
    } else {
        let cycles = table_bytes / f64::from(target.exchange.word_bytes);
        Cost { cycles, working: table_bytes, ..Cost::default() }
    };
    let looking_up = Cost { cycles: groups * types.rates.lookup.trip(), ..Cost::default() };
    (holding + looking_up).beside(groups * group_bytes)
        + partials::rough_cost(types, groups * group_bytes, rows.tiles)
}
