//! The entry points, and how they divide the effort among the algorithms.
//!
//! A buffer with its aliases, or a whole run, is one rigid block, and time is reduced to the steps
//! at which a maximal set is live. First fit goes first, temporaries before what is always live.
//! Bounds then look for a proof. With effort left, three searches take turns of growing length:
//! `reorder`, `exhaustive` (on up to 24 blocks, or on `cores`) and `skyline`.
//!
//! To minimise, the lower bound is tried, and then bisection with a sixth of the remaining effort.

use crate::answer::{Answer, NotFound, Placement, Proof};
use crate::bounds::{least_height, refute};
use crate::budget::Budget;
use crate::cores::{Finding, examine};
use crate::first_fit::Attempt;
use crate::model::Model;
use crate::problem::Problem;
use crate::reorder::Reorder;
use crate::skyline::Skyline;
use crate::timeline::Timeline;
use crate::validate::{InvalidProblem, LIMIT, validate};
use itertools::Itertools;
use std::cmp::Reverse;

/// An effort for a compiler that has other plans to try: about a tenth of a second.
pub const DEFAULT_EFFORT: u64 = 100;

/// An effort for someone waiting on one problem: up to a minute.
pub const THOROUGH_EFFORT: u64 = 60_000;

/// In steps of work: enough for first fit to try about eight orders.
const FIRST_TURN_PER_BLOCK: u64 = 10_000;
const LONGEST_TURN: u64 = 1 << 40;

/// Places every buffer, or says why not.
///
/// `effort` bounds the work, in units of roughly a millisecond's worth. At 0 there is
/// one quick attempt, and the proofs that need no search.
pub fn solve(problem: &Problem, effort: u64) -> Result<Answer, InvalidProblem> {
    validate(problem)?;
    let solver = Solver { problem, timeline: Timeline::new(problem), effort };
    Ok(solver.fit(LIMIT, &mut Budget::new(effort)))
}

/// Like [`solve`], and then spends a sixth of the effort left on lowering the height.
/// That search usually uses all that it is given, and matters less than finding room.
pub fn minimize(problem: &Problem, effort: u64) -> Result<Answer, InvalidProblem> {
    validate(problem)?;
    let solver = Solver { problem, timeline: Timeline::new(problem), effort };
    let budget = &mut Budget::new(effort);
    Ok(match solver.fit(LIMIT, budget) {
        Answer::Placed(first) => {
            Answer::Placed(budget.share(6, |budget| solver.lower(first, budget)))
        }
        failure => failure,
    })
}

struct Solver<'a> {
    problem: &'a Problem,
    timeline: Timeline,
    effort: u64,
}

impl Solver<'_> {
    fn model(&self, capacity: u64, whole_runs: &[usize]) -> Model {
        Model::new(self.problem, &self.timeline, capacity, whole_runs)
    }

    fn fit(&self, capacity: u64, budget: &mut Budget) -> Answer {
        if let Some(placement) = self.fit_with_whole_runs(capacity, budget) {
            return Answer::Placed(placement);
        }
        let model = self.model(capacity, &[]);
        match self.search(&model, budget) {
            Ok(attempt) if attempt.fits() => Answer::Placed(self.placement(&model, &attempt)),
            Ok(attempt) => Answer::NotFound(NotFound {
                best_height: attempt.height,
                unplaced: attempt
                    .unplaced
                    .iter()
                    .map(|&i| model.blocks[i].buffer)
                    .sorted()
                    .collect(),
                attempt: model.buffer_addresses(&attempt.addresses),
                effort: self.effort,
            }),
            Err(proof) => Answer::Impossible(proof),
        }
    }

    /// Starts with every run whole, and splits more after each failure until none is.
    fn fit_with_whole_runs(&self, capacity: u64, budget: &mut Budget) -> Option<Placement> {
        let runs = &self.problem.runs;
        let mut whole = (0..runs.len()).filter(|&run| runs[run].len() > 1).collect_vec();
        whole.sort_by_key(|&run| runs[run].len() as u64 * self.problem.buffers[runs[run][0]].size);
        while !whole.is_empty() {
            let model = self.model(capacity, &whole);
            let block = |run: usize| model.homes[runs[run][0]].0;
            let count = whole.len();
            whole.retain(|&run| model.blocks[block(run)].first_start(0).is_some());
            if whole.len() < count {
                continue;
            }
            match budget.share(6, |budget| self.search(&model, budget)) {
                Ok(attempt) if attempt.fits() => return Some(self.placement(&model, &attempt)),
                Ok(attempt) => whole.retain(|&run| !attempt.unplaced.contains(&block(run))),
                Err(_) => {}
            }
            // Smaller runs are likelier to stay whole. Shedding a quarter bounds the rounds.
            whole.truncate(count - count.div_ceil(4));
        }
        None
    }

    /// Gives the algorithms turns of growing length, so that the cheapest to succeed does.
    fn search(&self, model: &Model, budget: &mut Budget) -> Result<Attempt, Proof> {
        let mut reorder = Reorder::new(model, model.memory.top(), budget);
        if reorder.is_done() {
            return Ok(reorder.best);
        }
        if let Some(proof) = refute(model, &self.timeline) {
            return Err(proof);
        }
        let mut skyline = None;
        let mut turn = FIRST_TURN_PER_BLOCK * model.blocks.len() as u64;
        for round in 1.. {
            budget.lend(turn, |budget| reorder.improve(budget));
            if reorder.is_done() || budget.is_spent() {
                break;
            }
            let unplaced = reorder.best.unplaced[0];
            match budget.lend(turn / 4, |budget| examine(model, unplaced, budget)) {
                Finding::Placed(addresses) => {
                    return Ok(Attempt::new(model, addresses, Vec::new()));
                }
                Finding::Impossible(blocks) => return Err(self.exhausted(model, &blocks)),
                Finding::Nothing => {}
            }
            let skyline = skyline.get_or_insert_with(|| Skyline::new(model));
            if let Some(addresses) = budget.lend(turn * round / 2, |budget| skyline.search(budget))
            {
                return Ok(Attempt::new(model, addresses, Vec::new()));
            }
            turn = LONGEST_TURN.min(2 * turn);
        }
        Ok(reorder.best)
    }

    fn exhausted(&self, model: &Model, blocks: &[usize]) -> Proof {
        let buffers = (0..model.homes.len()).filter(|&i| blocks.contains(&model.homes[i].0));
        let buffers = buffers.sorted_by_key(|&i| Reverse(self.problem.buffers[i].size));
        Proof::Exhausted { buffers: buffers.collect() }
    }

    fn lower(&self, mut best: Placement, budget: &mut Budget) -> Placement {
        let runs = 0..self.problem.runs.len();
        let whole = runs.filter(|&run| best.pieces[run].len() == 1).collect_vec();
        let model = self.model(LIMIT, &whole);
        let mut least = least_height(&model);
        if least < best.height && !budget.is_spent() {
            let mut reorder = Reorder::new(&model, least, budget);
            let turn = 8 * FIRST_TURN_PER_BLOCK * model.blocks.len() as u64;
            budget.share(2, |budget| budget.lend(turn, |budget| reorder.improve(budget)));
            if reorder.best.cost() < (false, best.height) {
                best = self.placement(&model, &reorder.best);
            }
        }
        // Tight problems often reach their bound, so try that before bisecting.
        let mut goal = least;
        while least < best.height && !budget.is_spent() {
            let model = self.model(goal, &whole);
            budget.spend(1000 * model.blocks.len());
            let parts = if least + 1 == best.height { 1 } else { 3 };
            match budget.share(parts, |budget| self.search(&model, budget)) {
                Ok(attempt) if attempt.fits() => best = self.placement(&model, &attempt),
                _ => least = goal + 1,
            }
            goal = least.midpoint(best.height.saturating_sub(1));
        }
        best
    }

    fn placement(&self, model: &Model, attempt: &Attempt) -> Placement {
        let addresses = model.buffer_addresses(&attempt.addresses);
        let pieces = |run: &Vec<usize>| {
            let follows = |position: usize| {
                let shard = &self.problem.buffers[run[position]];
                let stride = shard.size.next_multiple_of(shard.alignment);
                addresses[run[position - 1]] + stride == addresses[run[position]]
            };
            let cuts = (0..=run.len()).filter(|&i| i == 0 || i == run.len() || !follows(i));
            cuts.tuple_windows().map(|(start, end)| start..end).collect()
        };
        let pieces = self.problem.runs.iter().map(pieces).collect();
        Placement { addresses, height: attempt.height, peak_live_bytes: model.peak(), pieces }
    }
}
