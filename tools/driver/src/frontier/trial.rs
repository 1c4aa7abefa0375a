//! What becomes of each plan, worked out when it is first asked for.

use crate::frontier::lower_bound::least_cycles;
use ipu_layout::MemoryClass;
use ipu_machine::Target;
use ipu_memory::{Failure, Peak, Placed};
use ipu_nn::{Error, Graph, Location};
use ipu_plan::Plans;
use ipu_tile::Program;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// What a plan comes to under a budget.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Fits {
        peak: Peak,
        cycles: u64,
        host_bytes: u64,
    },
    OverBudget(Peak),
    /// It cannot be placed on the whole chip, for want of these bytes.
    ExceedsChip(u64),
}

struct Trial {
    graph: Graph,
    program: Program,
    lower_bound: Option<u64>,
    /// `None` until it has been placed.
    peak: Option<Result<Peak, Box<Failure>>>,
    /// From when it is placed until it is timed.
    placed: Option<Placed>,
    cycles: u64,
    host_bytes: u64,
    may_leave_interleaved: bool,
}

impl Trial {
    fn of(graph: Graph, target: &Target) -> Result<Self, Error> {
        let program = ipu_tile_to_llvm::sized(ipu_nn_to_tile::lower(&graph, target)?, target)?;
        Ok(Self {
            graph,
            program,
            lower_bound: None,
            peak: None,
            placed: None,
            cycles: 0,
            host_bytes: 0,
            may_leave_interleaved: false,
        })
    }

    /// Places it on the whole chip, and times it if it is within `budget`.
    fn advance(&mut self, chip: ipu_memory::Options, budget: u64) -> Result<Outcome, Error> {
        let peak = match &mut self.peak {
            Some(known) => known,
            unknown => {
                let placed = ipu_memory::place(&self.program, chip)?;
                unknown.insert(placed.map(|placed| self.placed.insert(placed).peak))
            }
        };
        if let Some(placed) = self.placed.take_if(|placed| placed.peak.all <= budget) {
            let timing = ipu_simulator::timing(&ipu_tile_to_package::outline(placed, chip.target)?);
            (self.cycles, self.host_bytes) = (timing.cycles, timing.host_bytes());
        }
        Ok(match *peak {
            Ok(peak) if peak.all <= budget => {
                Outcome::Fits { peak, cycles: self.cycles, host_bytes: self.host_bytes }
            }
            Ok(peak) => Outcome::OverBudget(peak),
            Err(ref failure) => Outcome::ExceedsChip(failure.bytes_short()),
        })
    }
}

/// Does the slow part of a trial, whose results are remembered: code, and schedules. A fault is
/// left for the trial to report.
pub(crate) fn prepare(plan: Graph, target: &Target) {
    if let Ok(trial) = Trial::of(plan, target) {
        ipu_exchange::Phases::of(&trial.program, target);
    }
}

pub(crate) struct Trials<'a> {
    target: &'a Target,
    effort: u64,
    trials: BTreeMap<usize, Trial>,
}

impl<'a> Trials<'a> {
    pub fn new(target: &'a Target, effort: u64) -> Self {
        Self { target, effort, trials: BTreeMap::new() }
    }

    pub fn memory(&self, budget: u64) -> ipu_memory::Options<'a> {
        let budget = budget.min(self.target.memory.usable.len() as u64);
        ipu_memory::Options {
            back_end: &ipu_tile_to_llvm::Ipu21,
            target: self.target,
            budget,
            effort: self.effort,
        }
    }

    /// The plan must have been tried.
    pub fn graph(&self, plan: usize) -> &Graph {
        &self.trials[&plan].graph
    }

    /// Side by side, places the plans of `list` and times those within `budget`, and finds
    /// the lower bounds of `later`. The outcomes are in the order of `list`.
    pub fn run(
        &mut self,
        plans: &Plans,
        list: &[usize],
        later: &[usize],
        budget: u64,
    ) -> Result<Vec<Outcome>, Error> {
        let chip = self.memory(u64::MAX);
        let new = list.iter().chain(later).filter(|plan| !self.trials.contains_key(plan));
        let graphs: Vec<_> =
            new.map(|&it| (it, plans.graph(it, MemoryClass::Interleaved))).collect();
        let lower = |(plan, graph): (_, Result<_, _>)| Ok((plan, Trial::of(graph?, chip.target)?));
        let lowered: Vec<Result<_, Error>> = graphs.into_par_iter().map(lower).collect();
        self.trials.extend(lowered.into_iter().collect::<Result<Vec<_>, _>>()?);
        let work = |(plan, trial): (&usize, &mut Trial)| {
            if later.contains(plan) && trial.lower_bound.is_none() {
                trial.lower_bound = Some(least_cycles(&trial.program, chip.target));
            }
            if list.contains(plan) { trial.advance(chip, budget).map(drop) } else { Ok(()) }
        };
        let results: Vec<_> =
            Vec::from_iter(&mut self.trials).into_par_iter().with_max_len(1).map(work).collect();
        results.into_iter().collect::<Result<(), _>>()?;
        list.iter().map(|&plan| self.finish(plans, plan, budget)).collect()
    }

    /// Weights load faster from interleaved memory, but need not lie there.
    fn finish(&mut self, plans: &Plans, plan: usize, budget: u64) -> Result<Outcome, Error> {
        let mut trial = self.trials.remove(&plan).expect("the plan has been lowered");
        if !trial.may_leave_interleaved
            && matches!(&trial.peak, Some(Err(failure)) if failure.is_of_addresses())
        {
            trial = Trial {
                lower_bound: trial.lower_bound,
                may_leave_interleaved: true,
                ..Trial::of(plans.graph(plan, MemoryClass::Any)?, self.target)?
            };
        }
        let chip = self.memory(u64::MAX);
        self.trials.entry(plan).or_insert(trial).advance(chip, budget)
    }

    /// Why a plan that has been tried does not fit `budget`.
    pub fn failure(&self, plan: usize, budget: u64) -> Result<Box<Failure>, Error> {
        let placed = ipu_memory::place(&self.trials[&plan].program, self.memory(budget))?;
        placed.err().ok_or_else(|| {
            Error::does_not_fit(&Location::Unknown, format!("no plan fits {budget} bytes"))
        })
    }

    /// No more than the plan's simulated cycles.
    pub fn lower_bound(&self, plan: usize) -> u64 {
        self.trials[&plan].lower_bound.unwrap_or(0)
    }
}
