//! Finishes an op whose summed axis is cut: gathers its partial results and adds them.

use crate::choice::{Choice, Round};
use crate::cost::Cost;
use crate::moves::{CONTENTION, phase_cycles};
use crate::types::{TypeId, Types};
use ipu_layout::derive::{along, following, may_twin, rotated_from, shared_out, spread, twinned};
use ipu_layout::{GROUP, GridDim, Layout, MemoryClass};
use ipu_nn::{DType, MAX_RANK, TensorType};
use ipu_tile::{BufferType, WIDE_SUM, has_wide_runs};
use itertools::Itertools;

/// Below this many bytes, a message costs more in control and program than in payload.
const SMALL_MESSAGE: f64 = 96.0;

/// A result that `terms` tiles each hold a part of the sum of.
pub(super) struct Terms<'a> {
    pub result: &'a TensorType,
    /// The result's layout, replicated `terms` times in one grid dimension.
    pub block: Layout,
    pub terms: usize,
}

impl Terms<'_> {
    pub fn partials(&self) -> Option<usize> {
        (self.terms > 1).then_some(self.terms)
    }

    /// The type that the op gives.
    pub fn computed(&self, types: &mut Types) -> TypeId {
        self.stacked(types, &Vec::from_iter(self.partials()))
    }

    /// The terms where they were made, numbered along as many leading axes as there are `counts`.
    fn stacked(&self, types: &mut Types, counts: &[usize]) -> TypeId {
        let layout = stack(&self.block, counts.len());
        let own_terms = |dim: &GridDim| match *dim {
            GridDim::Copies(_) if !counts.is_empty() => counts
                .iter()
                .enumerate()
                .map(|(axis, &parts)| GridDim::Split { axis, parts })
                .collect(),
            other => vec![other],
        };
        let grid = layout.grid.iter().flat_map(own_terms).collect_vec();
        types.intern(&self.tensor(counts), layout.with_grid(grid))
    }

    fn tensor(&self, counts: &[usize]) -> TensorType {
        TensorType::new(self.result.dtype, [counts, &self.result.shape].concat())
    }

    /// `start`, which gives [`Self::computed`], with each way to add its terms up.
    /// `more` are further layouts to try for the sum.
    pub fn finish(&self, types: &mut Types, start: &Choice, more: Vec<Layout>) -> Vec<Choice> {
        let (shape, rows) = (&self.result.shape, self.block.vector_axis());
        // Each block is shared out among the tiles that made it, with or without
        // cutting its vector axis; or the sums go to whole rows, as a row op wants them.
        let mut layouts = vec![
            shared_out(&self.block, shape, None),
            shared_out(&self.block, shape, rows),
            spread(&self.block, shape, types.target.tiles, rows),
        ];
        layouts.extend(self.in_half_panels(types.target.tiles));
        let twins =
            layouts.iter().filter(|it| may_twin(it, types.target.tiles)).map(twinned).collect_vec();
        let made = types.ty(start.computed);
        let apart = |layout: &Layout| {
            let gathered = rotated_from(made.sharded(), &stack(layout, 1))?;
            Some(following(&gathered, layout.rank(), |axis| axis.checked_sub(1)))
        };
        let turned =
            layouts.iter().unique().filter(|_| self.terms > 1).filter_map(apart).collect_vec();
        let mut ways = if self.terms == 1 { vec![Vec::new()] } else { Vec::new() };
        for layout in layouts
            .into_iter()
            .chain(more)
            .chain(twins)
            .chain(turned)
            .unique()
            .filter(|_| self.terms > 1)
        {
            let last = |types: &mut Types, terms: TypeId, count: usize| Round {
                terms,
                gathered: gathered(types, self.tensor(&[count]), &layout),
                sum: types.intern(self.result, layout.clone()),
            };
            ways.push(vec![last(types, start.computed, self.terms)]);
            if let Some((first, left)) = self.first_of_two_rounds(types, start.computed) {
                let second = last(types, first.sum, left);
                ways.push(vec![first, second]);
            }
        }
        let choice = |rounds: Vec<Round>| {
            let summing: Cost = rounds.iter().map(|it| it.cost(types)).sum::<Option<_>>()?;
            Some(Choice {
                op: start.op.clone(),
                inputs: start.inputs.clone(),
                output: rounds.last().map_or(start.computed, |round| round.sum),
                rounds,
                cost: Cost { working: start.cost.working, ..start.cost + summing },
                later: summing.working,
                ..*start
            })
        };
        ways.into_iter().filter_map(choice).collect()
    }

    /// A result of so few panels that most tiles would be idle can be cut within them.
    fn in_half_panels(&self, tiles: usize) -> Option<Layout> {
        let (shape, axis) = (&self.result.shape, self.block.vector_axis()?);
        let mut rows = along(shape.len(), Some(axis));
        rows.grain[axis] = (self.block.panel_width()? / 2).next_multiple_of(GROUP);
        Some(spread(&rows, shape, tiles, None)).filter(|it| may_twin(it, tiles))
    }

    /// Groups of tiles first add their own terms, so that each tile meets few
    /// others, in longer messages. Gives the round, and the terms that it leaves.
    fn first_of_two_rounds(&self, types: &mut Types, computed: TypeId) -> Option<(Round, usize)> {
        let is_worth_it = types.bytes(computed) < SMALL_MESSAGE * self.terms as f64;
        let added = (3..=self.terms.isqrt()).rfind(|&count| self.terms.is_multiple_of(count));
        let added = added.filter(|_| is_worth_it && self.result.rank() + 2 <= MAX_RANK)?;
        let left = self.terms / added;
        let group = |dim: &GridDim| match *dim {
            GridDim::Copies(_) => {
                vec![GridDim::Copies(added), GridDim::Split { axis: 0, parts: left }]
            }
            split => vec![split],
        };
        let mut groups = stack(&self.block, 1);
        groups.grid = groups.grid.iter().flat_map(group).collect();
        let sums = shared_out(&groups, &self.tensor(&[left]).shape, Some(0));
        let round = Round {
            terms: self.stacked(types, &[added, left]),
            gathered: gathered(types, self.tensor(&[added, left]), &sums),
            sum: types.intern(&self.tensor(&[left]), sums),
        };
        Some((round, left))
    }
}

/// The terms of a sum with this layout. They lie in interleaved memory if that lets them be loaded faster.
fn gathered(types: &mut Types, tensor: TensorType, sum: &Layout) -> TypeId {
    let mut terms = BufferType { tensor, layout: stack(sum, 1) };
    if has_wide_runs(&terms) {
        terms.layout.class = MemoryClass::Interleaved;
    }
    types.intern(&terms.tensor, terms.layout)
}

/// `layout` with more axes in front, which stay whole.
pub(crate) fn stack(layout: &Layout, axes: usize) -> Layout {
    following(layout, layout.rank() + axes, |axis| Some(axis + axes))
}

/// Roughly what it takes to gather and add `terms` partial results of `bytes` each.
pub(super) fn rough_cost(types: &Types, bytes: f64, terms: usize) -> Cost {
    if terms == 1 {
        return Cost::default();
    }
    let Types { target, rates, .. } = types;
    let fabric = &target.exchange;
    let load = rates.term + (rates.sum.trip() - 2.0 * rates.term) / terms as f64;
    Cost {
        cycles: phase_cycles(target)
            + rates.sum.cycles(1.0, 0.0)
            + rates.copy.cycles(1.0, 0.0)
            + bytes
                * (CONTENTION / f64::from(fabric.word_bytes)
                    + load / (WIDE_SUM * DType::F16.bytes()) as f64),
        program: terms as f64 * crate::moves::MESSAGE_BYTES,
        working: 2.0 * bytes,
        resident: 0.0,
    }
}
