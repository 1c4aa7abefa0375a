//! Chooses a grid and layouts for each nn op, by cycles, for every size of memory.
//!
//! `tasks` lists the ops, with identical layers once. `choices` lists the ways to run
//! each, and `supply` the ways to bring it its operands. `search` picks one way per op
//! within some budget, `frontier` does so for ever smaller ones, and `apply` writes a plan
//! as a graph with layouts.

mod apply;
mod channel_products;
mod choice;
mod choices;
mod copies;
mod cost;
mod explain;
mod flat_rows;
mod forms;
mod frontier;
mod fusion;
mod hidden_pieces;
mod large_windows;
mod long_rows;
mod moves;
mod parted;
mod passes;
mod pins;
mod residents;
mod route;
mod scans;
mod search;
mod short_depths;
mod space;
mod state;
mod streamed;
mod supply;
mod tasks;
mod types;

pub use explain::Explanation;
pub use pins::Pin;
pub use residents::{Residents, bytes_stored_again};
pub use types::HostLayout;

use cost::Budget;
use forms::Forms;
use ipu_layout::MemoryClass;
use ipu_machine::Target;
use ipu_nn::{Error, Graph};
use itertools::Itertools;
use serde::Serialize;
use space::Space;
use tasks::Tasks;
use types::{Origin, Types};

/// The most pieces that an attention or a convolution is cut into. Each has its own exchange programs.
pub const MOST_PIECES: usize = 8;
const SCOUT_BEAM: usize = 4;
/// The code of a typical vertex.
const VERTEX_BYTES: f64 = 600.0;
/// The tables of its calls.
const TABLE_BYTES: f64 = 250.0;

/// What plans are made for.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// It says what each op's kernel takes.
    pub lowering: &'a dyn ipu_costs::Lowering,
    /// Plans use its tiles, and are priced by its rates.
    pub target: &'a Target,
    /// It decides the layouts that inputs and outputs may have.
    pub host: HostLayout,
    /// Every plan keeps them all.
    pub pins: &'a [Pin],
    /// `None` for a function that has the chip to itself.
    pub residents: Option<&'a Residents>,
}

/// What the planner expects of a plan. Bytes are the fullest tile's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Estimate {
    /// Of one run, by the planner's cost model and not the simulator.
    pub cycles: u64,
    /// The weights, and the most that other tensors take at once.
    pub tensors: u64,
    /// With the call sites between them.
    pub exchange_programs: u64,
    /// Both, with stacks and code, as a budget counts them.
    pub all: u64,
}

/// Plans from the fastest to the smallest. They are numbered from 0.
pub struct Plans<'a> {
    space: Space<'a>,
    forms: Vec<Tasks>,
    found: Vec<frontier::Found>,
    priced: usize,
}

impl<'a> Plans<'a> {
    /// Plans `graph`, which has no layouts yet. There is at least one plan, though none may fit.
    pub fn search(graph: &Graph, options: Options<'a>) -> Result<Self, Error> {
        Self::search_showing(graph, options, |_| {})
    }

    /// The same, showing `preview` the first plan as soon as it is found. It may be dropped later.
    pub fn search_showing(
        graph: &Graph,
        options: Options<'a>,
        preview: impl FnOnce(Graph),
    ) -> Result<Self, Error> {
        let (mut space, forms) = start(graph, options)?;
        let mut preview = Some(preview);
        let show = |space: &Space, found: &frontier::Found| {
            let (tasks, preferred) = (&forms.list[found.form], MemoryClass::Interleaved);
            if let Some(preview) = preview.take()
                && let Ok(graph) = apply::apply(space, tasks, &found.decisions, preferred)
            {
                preview(graph);
            }
        };
        let (found, priced) =
            frontier::descend(&mut space, &forms, chip(&forms.list[0], options.target), show)?;
        Ok(Self { space, forms: forms.list, found, priced })
    }

    /// Goes through a graph quickly and keeps nothing, so that the back end compiles the kernels that
    /// a search on another thread is about to ask for.
    pub fn scout(graph: &Graph, options: Options<'a>) -> Result<(), Error> {
        let (mut space, forms) = start(graph, options)?;
        let (tasks, prices) = (&forms.list[0], [cost::Price(frontier::PRICES[0])]);
        let budget = chip(tasks, options.target);
        search::Search::new(&mut space, tasks, budget, &prices, SCOUT_BEAM).run(0.0).map(drop)
    }

    /// Indexed by plan.
    pub fn estimates(&self) -> Vec<Estimate> {
        let estimate = |frontier::Found { cost, budget, .. }: &frontier::Found| Estimate {
            cycles: cost.cycles as u64,
            tensors: (cost.resident + cost.working) as u64,
            exchange_programs: cost.program as u64,
            all: budget.peak(cost) as u64,
        };
        self.found.iter().map(estimate).collect()
    }

    /// A plan as a graph with layouts. `preferred` is where products want their stationary operands,
    /// and sums their terms.
    pub fn graph(&self, plan: usize, preferred: MemoryClass) -> Result<Graph, Error> {
        let found = &self.found[plan];
        apply::apply(&self.space, &self.forms[found.form], &found.decisions, preferred)
    }

    /// For each op that `plan` computes, the way that won and the runners-up.
    pub fn explain(&mut self, plan: usize) -> Vec<Explanation> {
        let found = &self.found[plan];
        explain::explain(&mut self.space, &self.forms[found.form], found)
    }

    /// The work for one budget: the most ways to run an op that a search priced, relayouts and all.
    pub fn priced(&self) -> usize {
        self.priced
    }
}

fn start<'a>(graph: &Graph, options: Options<'a>) -> Result<(Space<'a>, Forms), Error> {
    let graph = &forms::expanded(graph, !options.pins.is_empty())?;
    options.lowering.check(graph)?;
    let mut space = Space::new(Types::new(options.target, options.lowering, options.host));
    let forms = Forms::of(&graph.pruned(), options, &mut space)?;
    Ok((space, forms))
}

/// Each kind of op has about one vertex, and most programs also copy, clear and sum.
fn chip(tasks: &Tasks, target: &Target) -> Budget {
    let nodes = tasks.graph.nodes().iter().zip(&tasks.origins);
    let kernels =
        nodes.filter(|(node, origin)| **origin == Origin::Computed && !node.op.is_movement());
    let count =
        kernels.map(|(node, _)| (node.op.mnemonic(), node.ty.dtype.unscaled())).unique().count();
    Budget::of_chip(target, [VERTEX_BYTES, TABLE_BYTES].map(|bytes| bytes * (count + 3) as f64))
}
