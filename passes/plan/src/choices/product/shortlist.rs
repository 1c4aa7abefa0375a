//! Which of a product's thousands of grids are worth an exact price.

use super::shape::{BATCH, COLUMNS, DEPTH, Parts, Product, ROWS};
use crate::choices::partials;
use crate::cost::{Cost, Price};
use crate::moves::{CONTENTION, phase_cycles};
use crate::types::{Origin, Types};
use ipu_layout::splits::{Split, for_each_grid, useful_splits};
use ipu_nn::DType;
use itertools::Itertools;

/// The grids that are kept, and of those the ones that get an exact price: of all,
/// of those that leave the depth whole, and of those that leave depth and columns
/// whole. The last two kinds often save the next op an exchange.
const KINDS: [(&[usize], usize, usize); 3] =
    [(&[], 1200, 4), (&[DEPTH], 100, 2), (&[DEPTH, COLUMNS], 20, 1)];

/// Other live tensors take some of an allowance, so smaller shares of it are tried too.
const SHARES: [f64; 3] = [1.0, 0.8, 0.55];

/// Keeps a program's length, and the time to check it, within bounds.
const MOST_PASSES: usize = 32;

/// The price of a byte of exchange program.
const PRICE: Price = Price(1.0 / 16.0);

/// The memory that one product may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Allowance {
    pub bytes: f64,
    /// How many weights of its size a loop holds.
    pub trips: f64,
}

/// One grid, by the sizes of its largest shards.
#[derive(Clone)]
struct Rough {
    parts: Parts,
    tiles: [usize; 4],
    /// The product and the sum of its partial results.
    work: Cost,
    inputs: [f64; 2],
    output: f64,
    most_passes: usize,
}

pub(super) struct Pool {
    grids: Vec<Rough>,
    /// Grids that a pin asks for.
    required: Vec<Rough>,
    word_bytes: f64,
    pass_cycles: f64,
}

impl Rough {
    fn of(product: &Product, parts: Parts, types: &Types) -> Self {
        let roles = [BATCH, ROWS, COLUMNS, DEPTH];
        let volume = |role: usize| -> usize {
            product.roles[role]
                .iter()
                .map(|&letter| product.grains_of(letter).div_ceil(parts[letter]))
                .product()
        };
        let ([batch, rows, columns, depth], tiles) =
            (roles.map(volume), roles.map(|role| product.tiles(&parts, role)));
        let [width, height] = [(COLUMNS, columns), (DEPTH, depth)]
            .map(|(role, grains)| grains * product.grain[product.panel_letter(role)]);
        let dtype = product.operands[0].ty.dtype;
        let bytes = |a: usize, b: usize, dtype: DType| {
            batch as f64 * a as f64 * b as f64 * dtype.bytes() as f64
        };
        let output = bytes(rows, width, product.result.dtype);
        let panels = batch * (width / product.matrices().columns(types.target)) * depth;
        let mut work = partials::rough_cost(types, output, tiles[DEPTH]);
        work.cycles += types.rates.product(product.matrices()).cycles(panels as f64, rows as f64);
        Self {
            most_passes: product.deepest(&parts).1.min(MOST_PASSES),
            parts,
            tiles,
            work,
            inputs: [bytes(rows, height, dtype), bytes(width, height, dtype)],
            output,
        }
    }

    fn leaves_whole(&self, roles: &[usize]) -> bool {
        roles.iter().all(|&role| self.tiles[role] == 1)
    }
}

impl Pool {
    pub fn of_grids(product: &Product, required: Option<Parts>, types: &Types) -> Self {
        let pool = Self {
            grids: Vec::new(),
            required: Vec::new(),
            word_bytes: types.target.exchange.word_bytes.into(),
            pass_cycles: phase_cycles(types.target) + types.rates.product(product.matrices()).call,
        };
        pool.with(product, required, types)
    }

    pub fn with(mut self, product: &Product, required: Option<Parts>, types: &Types) -> Self {
        self.required.extend(required.map(|parts| Rough::of(product, parts, types)));
        self
    }

    /// Every grid that shrinks a shard is looked at, and those far from the best are dropped.
    pub fn of(product: &Product, types: &Types) -> Self {
        let splits = [BATCH, ROWS, COLUMNS, DEPTH].map(|role| {
            let splits = useful_splits(&product.grains(role), types.target.tiles);
            if matches!(role, ROWS | COLUMNS) {
                with_even(splits, &product.grains(role))
            } else {
                splits
            }
        });
        let mut pool = Self::of_grids(product, None, types);
        let mut all = Vec::new();
        for_each_grid(&splits, types.target.tiles, |grid| {
            let mut parts: Parts = product.extents.iter().map(|_| 1).collect();
            for (letters, split) in product.roles.iter().zip(grid) {
                letters
                    .iter()
                    .zip(&split.parts)
                    .for_each(|(&letter, &count)| parts[letter] = count);
            }
            let rough = Rough::of(product, parts, types);
            // Halfway between a plan that moves its weights and one that does not.
            let score = |stays| pool.score(product, &rough, stays, f64::INFINITY, 1.0).0;
            all.push((score(true) + score(false), rough));
        });
        let fewest = all.iter().map(|(_, rough)| product.rounds(&rough.parts)).min();
        all.retain(|(_, rough)| Some(product.rounds(&rough.parts)) == fewest);
        let order = (0..all.len()).sorted_by(|&a, &b| all[a].0.total_cmp(&all[b].0)).collect_vec();
        let kept = KINDS.iter().flat_map(|&(whole, count, _)| {
            order.iter().filter(|&&index| all[index].1.leaves_whole(whole)).take(count)
        });
        pool.grids = kept.unique().map(|&index| all[index].1.clone()).collect();
        pool
    }

    /// The most promising grids, each with its number of passes.
    pub fn shortlist(&self, product: &Product, allowance: Allowance) -> Vec<(Parts, usize)> {
        let has_weight = product.operands.iter().any(|operand| stays_put(operand.origin));
        let mut chosen = Vec::new();
        for stays in [false, true].into_iter().take(1 + usize::from(has_weight)) {
            for share in SHARES {
                let score = |rough| {
                    (
                        self.score(product, rough, stays, share * allowance.bytes, allowance.trips),
                        rough,
                    )
                };
                let scored = self.grids.iter().map(score).collect_vec();
                let best = KINDS.iter().flat_map(|&(whole, _, count)| {
                    let of_kind = scored.iter().filter(|(_, rough)| rough.leaves_whole(whole));
                    of_kind.k_smallest_by(count, |a, b| a.0.0.total_cmp(&b.0.0))
                });
                let best = best.copied().chain(self.required.iter().map(score));
                chosen.extend(best.map(|((_, passes), rough)| (rough.parts.clone(), passes)));
            }
        }
        chosen.into_iter().unique().collect()
    }

    /// A grid's score within `budget`, and the passes that it then needs. With `stays`,
    /// what the host delivers lies where the product reads it.
    fn score(
        &self,
        product: &Product,
        rough: &Rough,
        stays: bool,
        budget: f64,
        trips: f64,
    ) -> (f64, usize) {
        let (mut kept, mut moved) = (0.0, [0.0; 2]);
        for (side, (operand, bytes)) in product.operands.iter().zip(rough.inputs).enumerate() {
            match operand.origin {
                Origin::Weight if stays => kept += bytes * trips,
                Origin::PackedInput if stays => kept += bytes,
                _ => moved[side] = bytes,
            }
        }
        let all_moved = moved[0] + moved[1];
        let pairs = [COLUMNS, ROWS].map(|role| rough.tiles[role].is_multiple_of(2));
        let paired = moved
            .iter()
            .zip(pairs)
            .map(|(bytes, pairs)| if pairs { *bytes } else { 0.0 })
            .fold(0.0, f64::max);
        let left = budget - kept - rough.output;
        let passes = if all_moved <= left {
            1
        } else {
            (all_moved as usize).div_ceil(left.max(1.0) as usize).clamp(1, rough.most_passes)
        };
        let peak = kept + (rough.output + all_moved / passes as f64).max(rough.work.working);
        let words = (all_moved - paired / 2.0) / self.word_bytes;
        let fetching = Cost {
            cycles: CONTENTION * words + self.pass_cycles * (passes - 1) as f64,
            // Short rows arrive in many runs, each with its place in the program.
            program: all_moved / 32.0,
            ..Cost::default()
        };
        let cost = Cost { working: 0.0, ..rough.work + fetching };
        (PRICE.score(&cost) + 64.0 * (peak - budget).max(0.0), passes)
    }
}

fn stays_put(origin: Origin) -> bool {
    matches!(origin, Origin::Weight | Origin::PackedInput)
}

/// `splits`, and beside each onto an odd number of tiles one onto a few more, which can pair up.
fn with_even(splits: Vec<Split>, grains: &[usize]) -> Vec<Split> {
    let even =
        splits.iter().filter(|split| split.tiles % 2 == 1 && split.tiles > 1).filter_map(|split| {
            let axis = (0..grains.len())
                .filter(|&axis| split.parts[axis] < grains[axis])
                .max_by_key(|&axis| split.parts[axis])?;
            let mut parts = split.parts.clone();
            parts[axis] += 1;
            Some(Split { tiles: parts.iter().product(), parts, ..*split })
        });
    let all = splits.iter().cloned().chain(even).sorted_by_key(|split| (split.tiles, split.volume));
    all.dedup_by(|a, b| a.tiles == b.tiles).collect()
}
