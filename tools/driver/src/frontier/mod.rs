//! Tries the planner's plans for real, and picks the fastest that fits a budget.
//!
//! A trial lowers a plan, places it on the whole chip and times it, so nothing in it
//! depends on a budget. A budget only says which plans may be chosen, a larger one
//! allows more, and the fastest of them wins: more memory can never cost cycles.

mod alternatives;
mod lower_bound;
#[cfg(test)]
mod tests;
mod trial;

use ipu_memory::Peak;
use ipu_nn::{Error, Graph};
use ipu_plan::{Estimate, Explanation, Plans};
use itertools::Itertools;
use trial::{Outcome, Trials};

pub use alternatives::Alternatives;

/// A plan is not tried for a budget below this share of its estimated tensors.
const LEAST_SHARE: f64 = 0.8;

/// Plans that are tried at once. It does not change which is chosen.
const SIDE_BY_SIDE: usize = 2;

/// A plan that has been placed and timed.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    plan: usize,
    /// What the planner expected, before the trial.
    pub estimate: Estimate,
    /// Simulated.
    pub cycles: u64,
    /// What the host sends and fetches in one run.
    pub host_bytes: u64,
    /// Of the fullest tile, as placed.
    pub peak: Peak,
}

/// Why no plan fits a budget.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// What is short, with advice.
    pub error: Error,
    /// The plan that `error` is about.
    pub closest: Graph,
}

/// All that one search has found for a graph.
pub struct Frontier<'a> {
    plans: Plans<'a>,
    estimates: Vec<Estimate>,
    trials: Trials<'a>,
}

impl<'a> Frontier<'a> {
    /// `effort` is the allocator's, for each trial.
    pub fn search(
        graph: &'a Graph,
        options: ipu_plan::Options<'a>,
        effort: u64,
    ) -> Result<Self, Error> {
        let trials = Trials::new(options.target, effort);
        ipu_memory::check_chip(graph, ipu_plan::MOST_PIECES, trials.memory(u64::MAX))?;
        // The search keeps one thread busy, so the others get ahead with code and the likeliest trial.
        let plans = rayon::in_place_scope(|scope| {
            if rayon::current_num_threads() == 1 {
                return Plans::search(graph, options);
            }
            let trials = &trials;
            scope.spawn(move |_| drop(Plans::scout(graph, options)));
            Plans::search_showing(graph, options, |plan| scope.spawn(move |_| trials.prepare(plan)))
        })?;
        Ok(Self { estimates: plans.estimates(), plans, trials })
    }

    /// The plan with the fewest simulated cycles whose placed bytes are within `budget`.
    pub fn fastest(&mut self, budget: u64) -> Result<Result<Fit, Refusal>, Error> {
        let budget = self.trials.memory(budget).budget;
        let mut best: Option<Fit> = None;
        let mut waiting =
            (0..self.estimates.len()).filter(|&plan| self.threshold(plan) <= budget).collect_vec();
        while !waiting.is_empty() {
            // The first plan that fits usually rules out the next.
            let count = if best.is_some() { waiting.len().min(SIDE_BY_SIDE) } else { 1 };
            let batch = waiting.drain(..count).collect_vec();
            let outcomes = self.trials.run(&self.plans, &batch, &waiting, budget)?;
            for (plan, outcome) in batch.into_iter().zip(outcomes) {
                if let Outcome::Fits { peak, cycles, host_bytes } = outcome {
                    let fit =
                        Fit { plan, estimate: self.estimates[plan], cycles, host_bytes, peak };
                    best = best.filter(|best| best.cycles <= fit.cycles).or(Some(fit));
                }
            }
            waiting.retain(|&plan| {
                best.is_none_or(|best| self.trials.lower_bound(plan) < best.cycles)
            });
        }
        best.map_or_else(|| self.refuse(budget).map(Err), |fit| Ok(Ok(fit)))
    }

    /// The planned graph that was tried for `fit`.
    pub fn graph(&self, fit: &Fit) -> Graph {
        self.trials.graph(fit.plan).clone()
    }

    /// The planner's account of its choices in that plan.
    pub fn explain(&mut self, fit: &Fit) -> Vec<Explanation> {
        self.plans.explain(fit.plan)
    }

    /// The smallest plan is always tried, so that there is a failure to explain.
    fn threshold(&self, plan: usize) -> u64 {
        let is_smallest = plan + 1 == self.estimates.len();
        if is_smallest { 0 } else { (LEAST_SHARE * self.estimates[plan].tensors as f64) as u64 }
    }

    fn refuse(&mut self, budget: u64) -> Result<Refusal, Error> {
        let chip = self.trials.memory(u64::MAX).budget;
        // The budget that a plan needs, or else how far it is from fitting the chip.
        let mut closest = ((true, u64::MAX), 0);
        for plan in (0..self.estimates.len()).rev() {
            let ((is_unplaced, bytes), _) = closest;
            if self.threshold(plan) <= if is_unplaced { chip } else { bytes } {
                let distance = match self.trials.run(&self.plans, &[plan], &[], budget)?[0] {
                    Outcome::Fits { peak, .. } | Outcome::OverBudget(peak) => {
                        (false, peak.all.max(self.threshold(plan)))
                    }
                    Outcome::ExceedsChip(bytes) => (true, bytes),
                };
                closest = closest.min((distance, plan));
            }
        }
        let ((is_unplaced, bytes), plan) = closest;
        let mut failure = self.trials.failure(plan, if is_unplaced { chip } else { budget })?;
        if !is_unplaced {
            failure.set_smallest_budget(bytes);
        }
        Ok(Refusal { error: failure.into(), closest: self.trials.graph(plan).clone() })
    }
}
