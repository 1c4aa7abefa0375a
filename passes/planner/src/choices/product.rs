//! Contractions: a grid over batch, rows, columns and depth, with either operand
//! streaming past the other.

use super::{Choice, Operand, partials};
use crate::cost::Score;
use crate::layouts::following;
use crate::space::{Origin, Space};
use crate::splits::{Split, finest_split, for_each_grid, useful_splits};
use ipu_layout::{GridDim, Lanes, Layout, MemoryClass};
use ipu_nn::{DType, Einsum, Op, TensorType};
use ipu_tile::{PACKED_PANEL, amp_cycles, amp_mode};
use itertools::Itertools;

/// Grids that get an exact price: of all, and again of those that leave the depth
/// whole, and of those that leave depth and columns whole. The last two kinds
/// often save the next op an exchange.
const SHORTLIST: [usize; 3] = [8, 6, 3];

const BATCH: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;
const DEPTH: usize = 3;

/// A contraction with a streamed and a stationary operand. Letters are numbered from 0.
struct Product<'a> {
    axes: Einsum,
    operands: [&'a Operand; 2],
    result: &'a TensorType,
    /// The letters in each role. The last of the columns and of the depth are in panels.
    roles: [Vec<usize>; 4],
    extents: Vec<usize>,
    grain: Vec<usize>,
}

pub(super) fn choices(
    space: &mut Space,
    axes: &Einsum,
    operands: &[Operand],
    result: &TensorType,
) -> Vec<Choice> {
    let mut choices = Vec::new();
    let sides = [
        (false, axes.clone(), [&operands[0], &operands[1]]),
        (true, axes.swapped(), [&operands[1], &operands[0]]),
    ];
    // Columns that are cut at whole f8 panels can be cast for the next product where they lie.
    let packed = operands[0].ty.dtype.is_f8().then_some(PACKED_PANEL);
    let column_grains = [space.target.amp.columns].into_iter().chain(packed);
    for ((swapped, axes, operands), column_grain) in
        sides.into_iter().cartesian_product(column_grains)
    {
        let product = Product::new(space, axes, operands, result, column_grain);
        let is_fresh = operands.iter().all(|operand| operand.layout.is_none());
        let grids =
            if is_fresh { product.shortlist(space) } else { product.inherited(space.target.tiles) };
        let grids = grids.into_iter().unique().flat_map(|parts| {
            product.tile_orders(&parts).into_iter().map(move |order| (parts.clone(), order))
        });
        for mut choice in grids.flat_map(|(parts, order)| product.on_grid(space, &parts, order)) {
            if swapped {
                choice.inputs.reverse();
            }
            choices.push(Choice { swapped, ..choice });
        }
    }
    choices
}

fn numbers(letters: &[u8]) -> Vec<usize> {
    letters.iter().map(|letter| usize::from(letter - b'a')).collect()
}

impl<'a> Product<'a> {
    fn new(
        space: &Space,
        axes: Einsum,
        operands: [&'a Operand; 2],
        result: &'a TensorType,
        column_grain: usize,
    ) -> Self {
        let [lhs, rhs, out] = [axes.lhs(), axes.rhs(), axes.result()].map(numbers);
        let mut extents = vec![1; lhs.iter().chain(&rhs).unique().count()];
        for (letters, operand) in [&lhs, &rhs].into_iter().zip(operands) {
            letters
                .iter()
                .zip(&operand.ty.shape)
                .for_each(|(&letter, &extent)| extents[letter] = extent);
        }
        let select = |from: &[usize], keep: &dyn Fn(&usize) -> bool| {
            from.iter().copied().filter(keep).collect_vec()
        };
        let mut roles = [
            select(&out, &|letter| lhs.contains(letter) && rhs.contains(letter)),
            select(&out, &|letter| !rhs.contains(letter)),
            select(&out, &|letter| !lhs.contains(letter)),
            select(&lhs, &|letter| !out.contains(letter)),
        ];
        let mut grain = vec![1; extents.len()];
        for (role, width) in
            [(COLUMNS, column_grain), (DEPTH, amp_mode(operands[0].ty.dtype, space.target).depth)]
        {
            // The last letter goes in panels, unless another wastes much less of them.
            let waste =
                |letter: &usize| 4 * extents[*letter].next_multiple_of(width) / extents[*letter];
            let letter = *roles[role]
                .iter()
                .rev()
                .min_by_key(|letter| waste(letter))
                .expect("an einsum has each of these roles");
            roles[role].sort_by_key(|&other| other == letter);
            grain[letter] = width;
        }
        Self { axes, operands, result, roles, extents, grain }
    }

    fn grains(&self, role: usize) -> Vec<usize> {
        self.roles[role]
            .iter()
            .map(|&letter| self.extents[letter].div_ceil(self.grain[letter]))
            .collect()
    }

    fn panel_letter(&self, role: usize) -> usize {
        self.roles[role][self.roles[role].len() - 1]
    }

    /// The most promising grids, as parts for each letter.
    fn shortlist(&self, space: &Space) -> Vec<Vec<usize>> {
        let tiles = space.target.tiles;
        let splits =
            [BATCH, ROWS, COLUMNS, DEPTH].map(|role| useful_splits(&self.grains(role), tiles));
        let mut ranked = Vec::new();
        for_each_grid(&splits, tiles, |grid| ranked.push((self.rough_score(space, grid), grid)));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let whole_roles: [&[usize]; 3] = [&[], &[DEPTH], &[DEPTH, COLUMNS]];
        let best = whole_roles.into_iter().zip(SHORTLIST).flat_map(|(whole, count)| {
            ranked
                .iter()
                .filter(move |(_, grid)| whole.iter().all(|&role| grid[role].tiles == 1))
                .take(count)
        });
        let parts = |(_, grid): &(Score, [&Split; 4])| {
            let by_letter = self
                .roles
                .iter()
                .zip(grid)
                .flat_map(|(letters, split)| letters.iter().zip(&split.parts));
            by_letter.sorted().map(|(_, &parts)| parts).collect()
        };
        best.map(parts).collect()
    }

    /// Grids that cut an operand as it is cut now, with the columns whole or
    /// over the tiles that are left.
    fn inherited(&self, tiles: usize) -> Vec<Vec<usize>> {
        let Some(layout) = &self.operands[0].layout else { return Vec::new() };
        let mut parts = vec![1; self.extents.len()];
        for (axis, letter) in numbers(self.axes.lhs()).into_iter().enumerate() {
            parts[letter] =
                layout.parts(axis).min(self.extents[letter].div_ceil(self.grain[letter]));
        }
        let mut wider = parts.clone();
        let columns = finest_split(&self.grains(COLUMNS), tiles / parts.iter().product::<usize>());
        self.roles[COLUMNS]
            .iter()
            .zip(columns.parts)
            .for_each(|(&letter, parts)| wider[letter] = parts);
        vec![parts, wider]
    }

    /// A quick score that assumes each operand is exchanged or, where cheaper, kept in place.
    fn rough_score(&self, space: &Space, grid: [&Split; 4]) -> Score {
        let (target, prices, dtype) = (space.target, &space.prices, self.operands[0].ty.dtype);
        let [batch, rows, _, depth] = grid.map(|split| split.volume);
        let [width, height] = [COLUMNS, DEPTH]
            .map(|role| (self.grain[self.panel_letter(role)] * grid[role].volume) as f64);
        let columns = width as usize / target.amp.columns;
        let bytes = |a: f64, b: f64, dtype: DType| batch as f64 * a * b * dtype.bytes() as f64;
        let inputs = [bytes(rows as f64, height, dtype), bytes(width, height, dtype)];
        let output = bytes(rows as f64, width, self.result.dtype);
        let fetch = |(operand, bytes): (&Operand, f64)| {
            let exchanged = bytes / f64::from(target.exchange.word_bytes);
            match operand.origin {
                Origin::Weight | Origin::PackedInput => exchanged.min(prices.resident(bytes)),
                // Short rows arrive in many runs, each with its place in the program.
                _ => exchanged + prices.program(exchanged / 8.0),
            }
        };
        let summing = if grid[DEPTH].tiles > 1 {
            partials::rough_score(space, output, grid[DEPTH].tiles)
        } else {
            0.0
        };
        amp_cycles(dtype, rows as u64, (batch * columns * depth) as u64, true, target) as f64
            + self.operands.into_iter().zip(inputs).map(fetch).sum::<f64>()
            + summing
            + prices.working(inputs[0] + inputs[1] + output)
    }

    /// The roles from slowest to fastest in the tiles' numbers. A computed operand
    /// arrives twice as fast if its copies are neighbours, in pairs.
    fn tile_orders(&self, parts: &[usize]) -> Vec<[usize; 4]> {
        let tiles =
            |role: usize| self.roles[role].iter().map(|&letter| parts[letter]).product::<usize>();
        let mut orders = vec![[BATCH, ROWS, COLUMNS, DEPTH]];
        let copies_last = [[BATCH, ROWS, DEPTH, COLUMNS], [BATCH, COLUMNS, DEPTH, ROWS]];
        for (operand, order) in self.operands.iter().zip(copies_last) {
            let is_last_already = (order[3] + 1..=DEPTH).all(|role| tiles(role) == 1);
            let pairs_up = tiles(order[3]).is_multiple_of(2);
            if operand.origin == Origin::Computed && pairs_up && !is_last_already {
                orders.push(order);
            }
        }
        orders
    }

    fn on_grid(&self, space: &mut Space, parts: &[usize], order: [usize; 4]) -> Vec<Choice> {
        let grid = order
            .iter()
            .flat_map(|&role| &self.roles[role])
            .map(|&letter| GridDim::Split { axis: letter, parts: parts[letter] })
            .collect_vec();
        let columns = space.target.amp.columns;
        // Each operand is stored as batch, then panels, then the rows of a panel.
        let layout = |letters: &[u8], panels: usize, rows: usize| {
            let axis = self.panel_letter(panels);
            let order =
                [BATCH, panels, rows].iter().flat_map(|&role| self.roles[role].clone()).collect();
            let width = if panels == COLUMNS { columns } else { self.grain[axis] };
            let lanes = Lanes::Panels { axis, width };
            let over_letters = Layout {
                grid: grid.clone(),
                grain: self.grain.clone(),
                order,
                lanes,
                class: MemoryClass::Any,
            };
            let letters = numbers(letters);
            following(&over_letters, letters.len(), |letter| {
                letters.iter().position(|&own| own == letter)
            })
        };
        let inputs = [
            space.intern(&self.operands[0].ty, layout(self.axes.lhs(), DEPTH, ROWS)),
            space.intern(&self.operands[1].ty, layout(self.axes.rhs(), DEPTH, COLUMNS)),
        ];
        let terms = self.roles[DEPTH].iter().map(|&letter| parts[letter]).product();
        let op = |partials| Op::Contract { axes: self.axes.clone(), partials };
        partials::finish(
            space,
            op,
            &inputs,
            layout(self.axes.result(), COLUMNS, ROWS),
            terms,
            self.result,
        )
    }
}
