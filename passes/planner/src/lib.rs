//! Chooses a grid and layouts for each nn op, by cycles, for every size of memory.
//!
//! `tasks` lists the ops, with identical layers once. `choices` lists the ways to run
//! each, and `supply` the ways to bring it its operands. `search` picks one way per op
//! within some room, `ladder` does so for ever less room, and `apply` writes a plan
//! as a graph with layouts.

mod apply;
mod choices;
mod cost;
mod explain;
mod forms;
mod fusion;
mod ladder;
mod large_windows;
mod long_rows;
mod moves;
mod parted;
mod passes;
mod pins;
mod route;
mod search;
mod short_depths;
mod space;
mod state;
mod streamed;
mod supply;
mod tasks;

pub use explain::Explanation;
pub use pins::Pin;

use cost::Room;
use ipu_layout::MemoryClass;
use ipu_nn::{Error, Graph};
use ipu_target::Target;
use itertools::Itertools;
use serde::Serialize;
use space::{Origin, Space};
use strum::{Display, EnumString};
use tasks::Tasks;

/// The most pieces that an attention or a convolution is cut into. Each has its own exchange programs.
pub const MOST_PIECES: usize = 8;
/// The code of a typical vertex.
const VERTEX_BYTES: f64 = 600.0;
/// The tables of its calls.
const TABLE_BYTES: f64 = 250.0;

/// What the host does to inputs and outputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum HostLayout {
    /// It sends each input element once, and sends and fetches row-major shards.
    #[default]
    Plain,
    /// It also casts, packs and replicates inputs, and unpacks outputs.
    Packed,
}

/// What plans are made for.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Plans use its tiles, and are priced by its rates.
    pub target: &'a Target,
    /// It decides the layouts that inputs and outputs may have.
    pub host: HostLayout,
    /// Every plan keeps them all.
    pub pins: &'a [Pin],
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
    found: Vec<ladder::Found>,
    priced: usize,
}

impl<'a> Plans<'a> {
    /// Plans `graph`, which has no layouts yet. There is at least one plan, though none may fit.
    pub fn search(graph: &Graph, options: Options<'a>) -> Result<Self, Error> {
        ipu_lower::check_lowerings(graph)?;
        let mut space = Space::new(options.target, options.host);
        let mut forms = Vec::<Tasks>::new();
        for graph in forms::of(&graph.pruned(), options.target)? {
            let is_alike = |first: &Tasks| {
                options.pins.iter().all(|pin| pin.means_the_same(&first.graph, &graph))
            };
            if forms.first().is_none_or(is_alike) {
                forms.push(Tasks::of(graph, options.pins, &mut space)?);
            }
        }
        let (found, priced) = ladder::descend(&mut space, &forms, chip(&forms[0], options.target))?;
        Ok(Self { space, forms, found, priced })
    }

    /// Indexed by plan.
    pub fn estimates(&self) -> Vec<Estimate> {
        let estimate = |ladder::Found { cost, room, .. }: &ladder::Found| Estimate {
            cycles: cost.cycles as u64,
            tensors: (cost.resident + cost.working) as u64,
            exchange_programs: cost.program as u64,
            all: room.peak(cost) as u64,
        };
        self.found.iter().map(estimate).collect()
    }

    /// A plan as a graph with layouts. `weights` is where products want their stationary operands.
    pub fn graph(&self, plan: usize, weights: MemoryClass) -> Result<Graph, Error> {
        let found = &self.found[plan];
        apply::apply(&self.space, &self.forms[found.form], &found.decisions, weights)
    }

    /// For each op that `plan` computes, the way that won and the runners-up.
    pub fn explain(&mut self, plan: usize) -> Vec<Explanation> {
        let found = &self.found[plan];
        explain::explain(&mut self.space, &self.forms[found.form], found)
    }

    /// The search's work: how many ways to run an op it has priced, relayouts and all.
    pub fn priced(&self) -> usize {
        self.priced
    }
}

/// Each kind of op has about one vertex, and most programs also copy, clear and sum.
fn chip(tasks: &Tasks, target: &Target) -> Room {
    let nodes = tasks.graph.nodes().iter().zip(&tasks.origins);
    let kernels =
        nodes.filter(|(node, origin)| **origin == Origin::Computed && !node.op.is_movement());
    let count =
        kernels.map(|(node, _)| (node.op.mnemonic(), node.ty.dtype.unscaled())).unique().count();
    Room::of_chip(target, [VERTEX_BYTES, TABLE_BYTES].map(|bytes| bytes * (count + 3) as f64))
}
