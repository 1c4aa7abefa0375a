//! What becomes of each plan, worked out when it is first asked for.

use crate::frontier::lower_bound::least_cycles;
use ipu_layout::MemoryClass;
use ipu_machine::Target;
use ipu_memory::{Failure, Peak, Placed};
use ipu_nn::{Error, Graph, Location};
use ipu_plan::Plans;
use ipu_tile::Program;
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::sync::OnceLock;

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

pub(crate) struct Trials<'a> {
    target: &'a Target,
    effort: u64,
    trials: BTreeMap<usize, Trial>,
    /// Made before the plans had numbers.
    early: OnceLock<Trial>,
}

impl<'a> Trials<'a> {
    pub fn new(target: &'a Target, effort: u64) -> Self {
        Self { target, effort, trials: BTreeMap::new(), early: OnceLock::new() }
    }

    /// Tries a plan that may turn out to be one of those asked for. A fault is left until it is.
    pub fn prepare(&self, plan: Graph) {
        if let Ok(mut trial) = Trial::of(plan, self.target)
            && trial.advance(self.memory(u64::MAX), u64::MAX).is_ok()
        {
            self.early.get_or_init(|| trial);
        }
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
        let mut graphs = Vec::new();
        for plan in new.copied().unique().collect_vec() {
            let graph = plans.graph(plan, MemoryClass::Interleaved)?;
            match self.early.get().is_some_and(|early| early.graph == graph) {
                true => self.trials.extend(self.early.take().map(|trial| (plan, trial))),
                false => graphs.push((plan, graph)),
            }
        }
        let lower = |(plan, graph)| Ok((plan, Trial::of(graph, chip.target)?));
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

    /// Weights and terms load faster from interleaved memory, but need not lie there.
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
