//! What becomes of each plan, worked out when it is first asked for.

use crate::floor::least_cycles;
use ipu_layout::MemoryClass;
use ipu_memory::{Failure, Peak, Placed};
use ipu_nn::{Error, Graph, Location};
use ipu_planner::Plans;
use ipu_target::Target;
use ipu_tile::{Kernel, Program};
use std::collections::HashMap;

struct Trial {
    graph: Graph,
    program: Program,
    floor: Option<u64>,
    /// As [`Trials::peak`] gives it.
    peak: Option<Result<Peak, u64>>,
    /// From when it is placed until it is timed.
    placed: Option<Placed>,
    cycles: u64,
}

pub(crate) struct Trials<'a> {
    target: &'a Target,
    effort: u64,
    trials: HashMap<usize, Trial>,
    code_bytes: HashMap<Kernel, u32>,
}

impl<'a> Trials<'a> {
    pub fn new(target: &'a Target, effort: u64) -> Self {
        Self { target, effort, trials: HashMap::new(), code_bytes: HashMap::new() }
    }

    pub fn memory(&self, budget: u64) -> ipu_memory::Options<'a> {
        let budget = budget.min(self.target.memory.usable.len() as u64);
        ipu_memory::Options { target: self.target, budget, effort: self.effort }
    }

    /// The plan must have been tried.
    pub fn graph(&self, plan: usize) -> &Graph {
        &self.trials[&plan].graph
    }

    /// No more than the plan's simulated cycles, and much quicker to find.
    pub fn floor(&mut self, plans: &Plans, plan: usize) -> Result<u64, Error> {
        let target = self.target;
        let trial = self.trial(plans, plan)?;
        Ok(*trial.floor.get_or_insert_with(|| least_cycles(&trial.program, target)))
    }

    /// The plan's placed bytes or, if the chip has no room for it, the bytes that it lacks.
    pub fn peak(&mut self, plans: &Plans, plan: usize) -> Result<Result<Peak, u64>, Error> {
        if let Some(known) = self.trial(plans, plan)?.peak {
            return Ok(known);
        }
        let mut placed = ipu_memory::place(&self.trials[&plan].program, self.memory(u64::MAX))?;
        // Weights load faster from interleaved memory, but need not lie there.
        if placed.as_ref().is_err_and(|failure| failure.is_of_addresses()) {
            let trial = self.lowered(plans, plan, MemoryClass::Any)?;
            placed = ipu_memory::place(&trial.program, self.memory(u64::MAX))?;
            self.trials.insert(plan, Trial { floor: self.trials[&plan].floor, ..trial });
        }
        let trial = self.trial(plans, plan)?;
        let peak =
            placed.as_ref().map(|placed| placed.peak).map_err(|failure| failure.bytes_short());
        trial.placed = placed.ok();
        Ok(*trial.peak.insert(peak))
    }

    /// The simulated cycles of a plan that has been placed.
    pub fn cycles(&mut self, plans: &Plans, plan: usize) -> Result<u64, Error> {
        let target = self.target;
        let trial = self.trial(plans, plan)?;
        if let Some(placed) = trial.placed.take() {
            trial.cycles = ipu_simulator::timing(&ipu_emit::outline(placed, target)?).cycles;
        }
        Ok(trial.cycles)
    }

    /// Why a plan that has been tried does not fit `budget`.
    pub fn failure(&self, plan: usize, budget: u64) -> Result<Box<Failure>, Error> {
        let placed = ipu_memory::place(&self.trials[&plan].program, self.memory(budget))?;
        placed.err().ok_or_else(|| {
            Error::does_not_fit(&Location::Unknown, format!("no plan fits {budget} bytes"))
        })
    }

    fn trial(&mut self, plans: &Plans, plan: usize) -> Result<&mut Trial, Error> {
        if !self.trials.contains_key(&plan) {
            let trial = self.lowered(plans, plan, MemoryClass::Interleaved)?;
            self.trials.insert(plan, trial);
        }
        Ok(self.trials.get_mut(&plan).expect("it has been lowered"))
    }

    fn lowered(
        &mut self,
        plans: &Plans,
        plan: usize,
        weights: MemoryClass,
    ) -> Result<Trial, Error> {
        let graph = plans.graph(plan, weights)?;
        let mut program = ipu_lower::lower(&graph, self.target)?;
        for vertex in &mut program.vertices {
            let known = self.code_bytes.entry(vertex.kernel.clone());
            vertex.code_bytes =
                Some(*known.or_insert_with(|| ipu_vertices::generate(vertex, self.target).bytes));
        }
        Ok(Trial { graph, program, floor: None, peak: None, placed: None, cycles: 0 })
    }
}
