//! Finds which groups of ops to lower, in a bounded number of trials.
//!
//! Each group is tried alone. Small errors from different ops are nearly independent, so their
//! losses add up, and so do the cycles. The most promising sets by that estimate are then tried.

use crate::Precision;
use crate::choices::Choices;
use ipu_nn::{Error, Graph, NodeId};

/// Every set of groups is estimated, and each group costs a trial.
pub const MOST_GROUPS: usize = 12;
const MOST_CONFIRMATIONS: usize = 5;
/// How far beyond the allowed loss an estimate may be, and still be tried.
const NEAR_MISS: f64 = 1.25;

/// A bit for each group that is lowered.
type Set = usize;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub cycles: u64,
    pub losses: Vec<f64>,
}

impl Outcome {
    pub fn worst_loss(&self) -> f64 {
        self.losses.iter().copied().fold(0.0, f64::max)
    }
}

/// What lowering one group does.
#[derive(Clone, Debug)]
pub struct Effect {
    pub cycles: i64,
    pub losses: Vec<f64>,
}

pub struct Search<'a, F> {
    graph: &'a Graph,
    allowed_loss: f64,
    /// Gives nothing for choices that do not fit.
    run: F,
    tried: Vec<(Choices, Option<Outcome>)>,
}

impl<'a, F: FnMut(&Choices) -> Result<Option<Outcome>, Error>> Search<'a, F> {
    pub fn new(graph: &'a Graph, allowed_loss: f64, run: F) -> Self {
        Self { graph, allowed_loss, run, tried: Vec::new() }
    }

    pub fn fits_but_misses(&mut self, choices: &Choices) -> Result<bool, Error> {
        Ok(self.attempt(choices)?.is_some_and(|it| it.worst_loss() > self.allowed_loss))
    }

    /// Tries taking sets of `groups` from their precision in `from` down `to` another.
    /// Returns each group's effect, where it could be measured.
    pub fn lower(
        &mut self,
        from: &Choices,
        groups: &[Vec<NodeId>],
        to: Precision,
    ) -> Result<Vec<Option<Effect>>, Error> {
        let graph = self.graph;
        let choices = |set: Set| {
            let mut choices = from.clone();
            let lowered = members(set).flat_map(|index| &groups[index]);
            lowered.for_each(|&id| choices.set(graph, id, to));
            choices
        };
        let all: Set = (1 << groups.len()) - 1;
        // Changes are measured from the wide end, unless only the narrow one fits.
        let (origin, base) = match (self.attempt(&choices(0))?, self.attempt(&choices(all))?) {
            (Some(wide), _) => (0, wide),
            (None, Some(narrow)) => (all, narrow),
            (None, None) => return Ok(vec![None; groups.len()]),
        };
        if origin == 0 && self.best_cycles().is_none() {
            return Ok(vec![None; groups.len()]);
        }
        let mut effects = Vec::new();
        for index in 0..groups.len() {
            effects.push(self.attempt(&choices(origin ^ (1 << index)))?.map(|flipped| {
                if origin == 0 { difference(&flipped, &base) } else { difference(&base, &flipped) }
            }));
        }

        let estimate = |set: Set| {
            let (mut cycles, mut losses) = (base.cycles as i64, base.losses.clone());
            let sign = if origin == 0 { 1 } else { -1 };
            for index in members(set ^ origin) {
                let effect = effects[index].as_ref()?;
                cycles += sign * effect.cycles;
                losses
                    .iter_mut()
                    .zip(&effect.losses)
                    .for_each(|(sum, it)| *sum += sign as f64 * it);
            }
            Some((cycles, losses.into_iter().fold(0.0, f64::max), set))
        };
        let mut candidates: Vec<_> = (0..=all).filter_map(estimate).collect();
        candidates.sort_by_key(|&(cycles, _, set)| (cycles, set));
        let budget = self.tried.len() + MOST_CONFIRMATIONS;
        // After a miss, losses are taken to be as much larger as that one's was.
        let mut correction = 1.0;
        for &(cycles, loss, set) in &candidates {
            if self.is_worth_trying(cycles, budget) && loss * correction <= self.allowed_loss {
                let found = self.attempt(&choices(set))?.map_or(0.0, |it| it.worst_loss());
                if found > self.allowed_loss && loss > 0.0 {
                    correction = found / loss;
                }
            }
        }
        // Estimates err both ways, so any trials that are left go to the nearest misses.
        candidates.sort_by(|a, b| a.1.total_cmp(&b.1));
        for &(cycles, loss, set) in &candidates {
            if self.is_worth_trying(cycles, budget) && loss <= NEAR_MISS * self.allowed_loss {
                self.attempt(&choices(set))?;
            }
        }
        Ok(effects)
    }

    fn is_worth_trying(&self, cycles: i64, budget: usize) -> bool {
        self.tried.len() < budget && self.best_cycles().is_none_or(|best| cycles < best as i64)
    }

    pub fn trials(&self) -> usize {
        self.tried.len()
    }

    /// The choices of the fastest trial within the bound, or else of the most accurate that fits.
    pub fn best(&self) -> Option<&Choices> {
        self.best_trial().map(|(choices, _)| choices)
    }

    /// [`Self::best`], and what it did.
    pub fn finish(self) -> Option<(Choices, Outcome)> {
        self.best_trial().map(|(choices, outcome)| (choices.clone(), outcome.clone()))
    }

    fn best_trial(&self) -> Option<(&Choices, &Outcome)> {
        let fitting = self.tried.iter().filter_map(|(choices, it)| Some((choices, it.as_ref()?)));
        let excess = |it: &Outcome| it.worst_loss().max(self.allowed_loss);
        fitting
            .min_by(|(_, a), (_, b)| excess(a).total_cmp(&excess(b)).then(a.cycles.cmp(&b.cycles)))
    }

    fn best_cycles(&self) -> Option<u64> {
        let outcomes = self.tried.iter().filter_map(|(_, outcome)| outcome.as_ref());
        outcomes.filter(|it| it.worst_loss() <= self.allowed_loss).map(|it| it.cycles).min()
    }

    fn attempt(&mut self, choices: &Choices) -> Result<Option<Outcome>, Error> {
        if let Some((_, outcome)) = self.tried.iter().find(|(tried, _)| tried == choices) {
            return Ok(outcome.clone());
        }
        let outcome = (self.run)(choices)?;
        self.tried.push((choices.clone(), outcome.clone()));
        Ok(outcome)
    }
}

fn members(set: Set) -> impl Iterator<Item = usize> {
    (0..MOST_GROUPS).filter(move |index| set >> index & 1 == 1)
}

fn difference(narrow: &Outcome, wide: &Outcome) -> Effect {
    Effect {
        cycles: narrow.cycles as i64 - wide.cycles as i64,
        losses: narrow.losses.iter().zip(&wide.losses).map(|(a, b)| a - b).collect(),
    }
}
