//! Chooses which weights are stored where they are used, copies and all, and so need no exchange.
//!
//! The search decides for each weight as it comes to it, and cannot know whether a later one would
//! save more with the same bytes. Once the grids are fixed, that is a knapsack problem.

use crate::cost::{Budget, Cost};
use crate::moves::phase_cycles;
use crate::space::Space;
use crate::state::Decision;
use crate::supply::{Source, Supply};
use crate::tasks::Tasks;
use crate::types::Origin;
use std::rc::Rc;

/// Sizes are rounded up to this, which bounds the knapsack's table.
const UNIT_BYTES: f64 = 1024.0;

/// Another way to supply a weight.
struct Change {
    task: usize,
    operand: usize,
    supply: Rc<Supply>,
    /// What it adds to the plan.
    cost: Cost,
}

impl Change {
    fn apply(&self, decisions: &mut [Decision]) {
        let decision = &mut decisions[self.task];
        let old = decision.supplies[self.operand].replace(self.supply.clone());
        decision.working += self.supply.held - old.map_or(0.0, |it| it.held);
        decisions[self.task..].iter_mut().for_each(|it| it.total = it.total + self.cost);
    }

    /// For each weight, the change to the way that has the least `rank`, of those that leave the peak alone.
    fn all(
        space: &mut Space,
        tasks: &Tasks,
        decisions: &[Decision],
        rank: fn(&Cost) -> f64,
    ) -> Vec<Self> {
        let (phase, peak) = (phase_cycles(space.types.target), total(decisions).working);
        let mut changes = Vec::new();
        for (place, (task, decision)) in tasks.list.iter().zip(decisions).enumerate() {
            let mut spare = (peak - decision.working).max(0.0);
            for (operand, one) in task.operands.iter().enumerate() {
                let (Source::Host(Origin::Weight), Some(old)) =
                    (one.source, &decision.supplies[operand])
                else {
                    continue;
                };
                let shared = if decision.is_fed_besides(operand) { phase } else { 0.0 };
                let cycles = |it: &Supply| it.cost.cycles - it.phases.min(1.0) * shared;
                let ways = space.supplies(one.source, decision.choice.inputs[operand]);
                let ways = ways.iter().filter(|it| it.held <= old.held + spare);
                let best = ways.min_by(|a, b| rank(&a.cost).total_cmp(&rank(&b.cost)));
                let Some(new) = best.filter(|it| rank(&it.cost) < rank(&old.cost)) else {
                    continue;
                };
                spare -= (new.held - old.held).max(0.0);
                let cost = Cost {
                    cycles: (cycles(new) - cycles(old)) * task.trips,
                    resident: (new.cost.resident - old.cost.resident) * one.weights,
                    program: new.cost.program - old.cost.program,
                    working: 0.0,
                };
                changes.push(Self { task: place, operand, supply: new.clone(), cost });
            }
        }
        changes
    }

    fn bytes(&self) -> f64 {
        self.cost.resident + self.cost.program
    }
}

/// What one plan's grids come to, with any amount of memory.
pub(crate) struct Copies {
    /// With its weights stored once.
    bare: Vec<Decision>,
    copies: Vec<Change>,
    knapsack: Knapsack,
}

impl Copies {
    /// For budgets up to `most`.
    pub fn of(space: &mut Space, tasks: &Tasks, decisions: &[Decision], most: Budget) -> Self {
        let mut bare = decisions.to_vec();
        let savings = Change::all(space, tasks, decisions, |cost| cost.resident);
        savings.iter().filter(|it| it.bytes() < 0.0).for_each(|it| it.apply(&mut bare));
        let copies = Change::all(space, tasks, &bare, |cost| cost.cycles);
        let item = |it: &Change| ((it.bytes() / UNIT_BYTES).ceil() as usize, -it.cost.cycles);
        let limit = room(&bare, most).unwrap_or(0);
        Self { knapsack: Knapsack::of(copies.iter().map(item).collect(), limit), bare, copies }
    }

    /// The cycles with the best copies for `budget`, if the plan fits that without any.
    pub fn cycles_within(&self, budget: Budget) -> Option<f64> {
        Some(total(&self.bare).cycles - self.knapsack.worth[room(&self.bare, budget)?])
    }

    /// That plan.
    pub fn within(&self, budget: Budget) -> Vec<Decision> {
        let mut decisions = self.bare.clone();
        let packed = self.knapsack.packed(room(&self.bare, budget).unwrap_or(0));
        packed.for_each(|item| self.copies[item].apply(&mut decisions));
        decisions
    }
}

pub(crate) fn total(decisions: &[Decision]) -> Cost {
    decisions.last().map_or(Cost::default(), |last| last.total)
}

/// In whole units.
fn room(decisions: &[Decision], budget: Budget) -> Option<usize> {
    let bytes = budget.bytes - budget.peak(&total(decisions));
    (bytes >= 0.0).then_some((bytes / UNIT_BYTES) as usize)
}

/// The best choice of items for every capacity up to some limit.
struct Knapsack {
    /// A size and a worth for each.
    items: Vec<(usize, f64)>,
    /// By capacity.
    worth: Vec<f64>,
    /// By item and capacity, whether the best choice among the items so far has it.
    has: Vec<Vec<bool>>,
}

impl Knapsack {
    fn of(items: Vec<(usize, f64)>, limit: usize) -> Self {
        let mut worth = vec![0.0; limit + 1];
        let add = |&(size, own): &(usize, f64)| {
            let mut has = vec![false; limit + 1];
            for capacity in (size..=limit).rev() {
                let with = worth[capacity - size] + own;
                has[capacity] = with > worth[capacity];
                worth[capacity] = worth[capacity].max(with);
            }
            has
        };
        let has = items.iter().map(add).collect();
        Self { items, worth, has }
    }

    fn packed(&self, mut capacity: usize) -> impl Iterator<Item = usize> {
        (0..self.items.len()).rev().filter(move |&item| {
            let has = self.has[item][capacity];
            capacity -= if has { self.items[item].0 } else { 0 };
            has
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Knapsack;
    use itertools::Itertools;
    use rand::{RngExt, SeedableRng};

    #[test]
    fn a_knapsack_is_worth_as_much_as_the_best_subset() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(20);
        for _ in 0..100 {
            let item = |_| (random.random_range(0..12), f64::from(random.random_range(1..50)));
            let items = (0..8).map(item).collect_vec();
            let sum = |all: Vec<&(usize, f64)>| {
                all.iter().fold((0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1))
            };
            let (subsets, knapsack) =
                (items.iter().powerset().map(sum).collect_vec(), Knapsack::of(items.clone(), 30));
            for capacity in 0..=30 {
                let fitting = subsets.iter().filter(|it| it.0 <= capacity);
                let best = fitting.map(|it| it.1).fold(0.0, f64::max);
                let (size, worth) = sum(knapsack.packed(capacity).map(|it| &items[it]).collect());
                assert_eq!((worth, knapsack.worth[capacity]), (best, best));
                assert!(size <= capacity);
            }
        }
    }
}
