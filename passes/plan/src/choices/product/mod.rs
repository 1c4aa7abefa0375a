//! Contractions: a grid over batch, rows, columns and depth, with either operand
//! streaming past the other, in one pass over the depth or in several.
//!
//! Tiles are numbered so that the copies of one operand are neighbours, which receive in pairs.

mod shape;
mod shortlist;

pub(crate) use shortlist::Allowance;

use super::partials::Terms;
use crate::choice::{Choice, Choices, Current, Kind};
use crate::cost::Cost;
use crate::passes::Passes;
use crate::supply::Need;
use crate::types::{TypeId, Types};
use ipu_layout::derive::{in_whole_panels, spread};
use ipu_layout::splits::finest_split;
use ipu_layout::{GridDim, PerAxis};
use ipu_nn::{Einsum, MOST_F16_ROUNDS, Op, TensorType};
use ipu_tile::{BufferType, Compute, Geometry, Kernel, Matrices, PACKED_PANEL};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use shape::{BATCH, COLUMNS, DEPTH, Parts, Product, ROWS, Roles, numbers};
use shortlist::Pool;
use std::ops::Range;
use std::rc::Rc;

/// The choices for one product with one operand streaming, and one grain of columns.
pub(super) struct Grids {
    product: Product,
    swapped: bool,
    pool: Pool,
    is_pinned: bool,
    /// Layouts to try for a sum of partial results, besides the usual ones.
    wanted: Option<ipu_layout::Layout>,
    known: FxHashMap<(Parts, Roles, usize), Choices>,
    inherited: FxHashMap<TypeId, Vec<Rc<Choice>>>,
    /// A loop's body is searched several times with one allowance.
    latest: Option<(Allowance, Vec<Rc<Choice>>)>,
}

impl Grids {
    pub fn of(types: &Types, axes: &Einsum, kind: &Kind) -> Vec<Self> {
        let [lhs, rhs] = [&kind.operands[0], &kind.operands[1]];
        let sides = [(false, axes.clone(), [lhs, rhs]), (true, axes.swapped(), [rhs, lhs])];
        // Columns that are cut at whole f8 panels can be cast for the next product where they lie.
        let packed = lhs.ty.dtype.is_f8().then_some(PACKED_PANEL);
        let matrices = Matrices::between(lhs.ty.dtype, kind.result.dtype);
        let column_grains = [matrices.columns(types.target)].into_iter().chain(packed);
        let grids =
            |((swapped, axes, operands), column_grain): ((bool, Einsum, [&_; 2]), usize)| {
                let product =
                    Product::new(types.target, axes, operands, &kind.result, column_grain);
                let of_layout = kind.layout.as_ref().and_then(|layout| {
                    product.parts_of(
                        &(0..layout.rank()).map(|axis| layout.parts(axis)).chain([1]).collect_vec(),
                    )
                });
                let pool = match &kind.grid {
                    Some(grid) => Pool::of_grids(&product, product.parts_of(grid), types),
                    None => Pool::of(&product, types).with(&product, of_layout, types),
                };
                Self {
                    product,
                    swapped,
                    pool,
                    is_pinned: kind.grid.is_some() || kind.layout.is_some(),
                    wanted: kind.layout.clone(),
                    known: FxHashMap::default(),
                    inherited: FxHashMap::default(),
                    latest: None,
                }
            };
        sides.into_iter().cartesian_product(column_grains).map(grids).collect()
    }

    pub fn fresh(&mut self, types: &mut Types, allowance: Allowance) -> Vec<Rc<Choice>> {
        if let Some((_, known)) = self.latest.as_ref().filter(|it| it.0 == allowance) {
            return known.clone();
        }
        let mut choices = Vec::new();
        for (parts, passes) in self.pool.shortlist(&self.product, allowance) {
            for order in self.tile_orders(&parts) {
                choices.extend(self.on_grid(types, &parts, order, passes).iter().cloned());
            }
        }
        self.latest.insert((allowance, choices)).1.clone()
    }

    /// Grids that cut the streamed operand as it is cut now, with the columns whole
    /// or over the tiles that are left.
    pub fn inherited(&mut self, types: &mut Types, current: &Current) -> Vec<Rc<Choice>> {
        let Some(ty) = current[usize::from(self.swapped)].filter(|_| !self.is_pinned) else {
            return Vec::new();
        };
        if let Some(known) = self.inherited.get(&ty) {
            return known.clone();
        }
        let (product, layout) = (&self.product, &types.ty(ty).layout);
        let mut parts: Parts = product.extents.iter().map(|_| 1).collect();
        for (axis, letter) in numbers(product.axes.lhs()).into_iter().enumerate() {
            parts[letter] = layout.parts(axis).min(product.grains_of(letter));
        }
        let mut wider = parts.clone();
        let left = types.target.tiles / parts.iter().product::<usize>();
        for (&letter, count) in
            product.roles[COLUMNS].iter().zip(finest_split(&product.grains(COLUMNS), left).parts)
        {
            wider[letter] = count;
        }
        let mut choices = Vec::new();
        let is_exact = product.rounds(&parts) == MOST_F16_ROUNDS;
        for parts in [parts, wider].into_iter().dedup().filter(|_| is_exact) {
            choices.extend(self.on_grid(types, &parts, COLUMNS_LAST, 1).iter().cloned());
        }
        self.inherited.entry(ty).or_insert(choices).clone()
    }

    /// Which tiles hold which shard. An operand arrives twice as fast if its
    /// copies are neighbours, in pairs.
    fn tile_orders(&self, parts: &Parts) -> Vec<Roles> {
        let pairs_up = |role| self.product.tiles(parts, role).is_multiple_of(2);
        match (pairs_up(COLUMNS), pairs_up(ROWS)) {
            (true, true) => vec![COLUMNS_LAST, ROWS_LAST],
            (false, true) => vec![ROWS_LAST],
            _ => vec![COLUMNS_LAST],
        }
    }

    fn on_grid(
        &mut self,
        types: &mut Types,
        parts: &Parts,
        order: Roles,
        passes: usize,
    ) -> Choices {
        let key = (parts.clone(), order, passes);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let product = &self.product;
        let letters = order.iter().flat_map(|&role| &product.roles[role]);
        let grid: PerAxis<_> =
            letters.map(|&axis| GridDim::Split { axis, parts: parts[axis] }).collect();
        let [lhs, rhs, block] = product.layouts(&grid, types.target);
        let terms = Terms { result: &product.result, block, terms: product.tiles(parts, DEPTH) };
        let (shape, tiles) = (&product.result.shape, types.target.tiles);
        let mut more = Vec::from_iter(
            self.wanted.clone().filter(|layout| layout.vector_axis() == terms.block.vector_axis()),
        );
        // The result of one f8 product is likely to be cast for the next.
        if product.operands[0].ty.dtype.is_f8() && terms.terms > 1 {
            more.push(spread(
                &in_whole_panels(&terms.block, shape, PACKED_PANEL),
                shape,
                tiles,
                None,
            ));
        }
        let whole = [
            types.intern(&product.operands[0].ty, lhs),
            types.intern(&product.operands[1].ty, rhs),
        ];
        let choices = self.multiply(types, whole, &terms, product.passes(parts, passes));
        let choices =
            choices.into_iter().flat_map(|start| terms.finish(types, &start, more.clone()));
        let choices = choices.map(Rc::new).collect();
        self.known.entry(key).or_insert(choices).clone()
    }

    /// The product itself, up to its partial results.
    fn multiply(
        &self,
        types: &mut Types,
        whole: [TypeId; 2],
        terms: &Terms,
        passes: Option<([usize; 2], Passes)>,
    ) -> Option<Choice> {
        let op = Op::Contract {
            axes: self.product.axes.clone(),
            partials: terms.partials(),
            wide: self.product.matrices().wide,
        };
        let computed = terms.computed(types);
        let (mut cost, mut inputs) = (Cost::default(), whole.map(Need::from));
        if let Some((axes, passes)) = passes {
            for (count, length) in passes.lengths() {
                let pieces = [0, 1].map(|side| types.resized(whole[side], axes[side], length));
                cost = cost + types.kernel_cost(&op, &pieces, computed)?.times(count);
                inputs = [0, 1]
                    .map(|side| Need { ty: pieces[side], passes: Some((axes[side], passes)) });
            }
        } else {
            cost = types.kernel_cost(&op, &whole, computed)?;
        }
        let mut clearing = whole.map(|ty| {
            clearing_cycles(&types.ty(ty), passes.map_or(1, |(_, passes)| passes.count), types)
        });
        if self.swapped {
            inputs.reverse();
            clearing.reverse();
        }
        Some(Choice {
            swapped: self.swapped,
            inputs: inputs.into(),
            clearing,
            ..Choice::new(&op, Vec::new(), computed, cost)
        })
    }
}

/// What the last tile takes, which has the padding of every axis.
fn clearing_cycles(ty: &BufferType, passes: usize, types: &Types) -> f64 {
    let target = types.target;
    let last = ty.sharded().shard(ty.layout.tiles() - 1);
    let tensor = TensorType::new(ty.tensor.dtype, last.ranges.iter().map(Range::len).collect_vec());
    let output = &BufferType { tensor, layout: ty.layout.clone().with_grid([]) };
    if output.bytes_per_tile() > passes * target.memory.usable.len() {
        return 0.0;
    }
    let kernel = &Kernel::Zero(ty.tensor.dtype.unscaled());
    let step = Compute { kernel, geometry: &Geometry::Padding, inputs: &[], output };
    types.lowering.back_end().worst_cycles(step, target).unwrap_or(0) as f64
}

/// The roles from slowest to fastest in the tiles' numbers.
const COLUMNS_LAST: Roles = [BATCH, ROWS, DEPTH, COLUMNS];
const ROWS_LAST: Roles = [BATCH, COLUMNS, DEPTH, ROWS];
