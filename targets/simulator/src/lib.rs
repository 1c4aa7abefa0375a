//! Runs a package on simulated tiles.
//!
//! Each tile is a byte array of the real size, and holds its own machine code. `ipu-engine` runs
//! that, and can reach nothing else. Exchanges copy bytes between tiles.

mod calls;
mod exchange;
mod host;
mod monitor;
mod profile;
mod tile;
mod timing;
mod trace;

pub use profile::profile;
pub use timing::{Timing, timing, timing_with};

use ipu_engine::Processor;
use ipu_nn::Tensor;
use ipu_package::{Action, Event, Package, Repeat};
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::Mutex;
use tile::Tile;
use trace::Tracer;

/// How machine code is run. Both give the same bits and the same cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Workers run side by side and products natively. Cycles are those that the compiler
    /// read from the code.
    #[default]
    Fast,
    /// One instruction at a time, in the chip's order. Cycles are counted, and a bank conflict is a fault.
    Instructions,
}

/// How a package is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// What runs the code.
    pub engine: Engine,
    /// Whether to catch reads of unwritten or dead bytes, and accesses outside a step's operands.
    pub is_checked: bool,
}

impl Mode {
    /// The default.
    pub const FAST: Self = Self { engine: Engine::Fast, is_checked: false };
    /// The fast engine, with every access watched.
    pub const CHECKED: Self = Self { engine: Engine::Fast, is_checked: true };
    /// The instruction engine.
    pub const INSTRUCTIONS: Self = Self { engine: Engine::Instructions, is_checked: false };
}

/// What a run tells as it goes.
pub trait Observer {
    /// So many of the run's events are done.
    fn progress(&mut self, _done: usize, _all: usize) {}

    /// The tile to trace. Only the instruction engine can.
    fn traced_tile(&self) -> Option<usize> {
        None
    }

    /// The next lines of its trace. An error ends the run.
    fn trace(&mut self, _lines: &str) -> Result<(), String> {
        Ok(())
    }
}

impl Observer for () {}

/// Tiles with a package loaded, ready for any number of runs.
pub struct Simulator<'p> {
    package: &'p Package,
    engine: Engine,
    tiles: Vec<Tile>,
    /// One for each thread of the host.
    processors: Vec<Mutex<Processor>>,
    /// Each repeat's, by its first step.
    scratch: HashMap<usize, Vec<usize>>,
}

impl<'p> Simulator<'p> {
    /// Writes the code and the weights to the tiles. The package must have passed
    /// [`Package::check_references`]; whatever else is wrong with it is a fault of the run.
    pub fn load(package: &'p Package, mode: Mode) -> Result<Self, String> {
        let scratch_of = |repeat: &Repeat| (repeat.steps.start, package.scratch_of(repeat));
        let processor = |_| Mutex::new(Processor::new(&package.target));
        Ok(Self {
            package,
            engine: mode.engine,
            tiles: host::load_tiles(package, mode)?,
            processors: (0..rayon::current_num_threads()).map(processor).collect(),
            scratch: package.repeats.iter().map(scratch_of).collect(),
        })
    }

    /// Runs one inference. Inputs and outputs are in the package's order.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        self.run_with(inputs, &mut ())
    }

    /// The timing of the last run. The instruction engine has counted its calls' cycles.
    pub fn timing(&self) -> Timing {
        match self.engine {
            Engine::Fast => timing(self.package),
            Engine::Instructions => timing::counted(self.package, &self.tiles),
        }
    }

    /// What all threads of all tiles issued in the last run, on the instruction engine. A bundle is one.
    pub fn instructions(&self) -> Option<u64> {
        let counted = self.tiles.iter().map(|tile| tile.instructions).sum();
        (self.engine == Engine::Instructions).then_some(counted)
    }

    /// The same as [`Simulator::run`], with an observer.
    pub fn run_with(
        &mut self,
        inputs: &[Tensor],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Tensor>, String> {
        let package = self.package;
        host::check_inputs(package, inputs)?;
        self.tiles.par_iter_mut().for_each(Tile::forget_last_run);
        let traced = observer.traced_tile();
        if let Some(number) = traced {
            let last = package.target.tiles - 1;
            let tile = self
                .tiles
                .get_mut(number)
                .ok_or(format!("there is no tile {number}: the last is {last}"))?;
            tile.tracer = Some(Tracer::new(package, number));
        }
        let (events, mut done) = (package.events(), 0);
        let all = events.len();
        let mut outputs = vec![None; package.outputs.len()];
        let is_local = |event: &Event| {
            let action = event.step().map(|step| &step.action);
            !matches!(action, Some(Action::Exchange { .. } | Action::ToHost { .. }))
        };
        for events in events.chunk_by(|a, b| is_local(a) && is_local(b)) {
            match events[0].step().map(|step| (step, &step.action)) {
                Some((step, Action::Exchange { phase, moves })) => {
                    exchange::run(package, step, &package.phases[*phase], moves, &mut self.tiles)?
                }
                Some((_, Action::ToHost { output, buffer })) => {
                    outputs[*output] = Some(host::fetch(package, *buffer, &self.tiles)?)
                }
                _ => {
                    let outcome = self.run_local(events, inputs);
                    // What led to a fault is the part of a trace that matters.
                    if let Some(tracer) = traced.and_then(|tile| self.tiles[tile].tracer.as_mut()) {
                        observer.trace(&tracer.take())?;
                    }
                    outcome?
                }
            }
            done += events.len();
            observer.progress(done, all);
        }
        outputs
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| "the package does not fetch all of its outputs".into())
    }

    /// Between two barriers each tile runs on alone, which also keeps its bytes in the host's cache.
    fn run_local(&mut self, events: &[Event], inputs: &[Tensor]) -> Result<(), String> {
        let (package, engine, processors) = (self.package, self.engine, &self.processors);
        let pack = |event: &Event| match event.step().map(|step| &step.action) {
            Some(&Action::FromHost { input, buffer }) => {
                host::pack_input(&package.buffers[buffer].ty, &inputs[input])
            }
            _ => Vec::new(),
        };
        let arriving: Vec<_> = events.iter().map(pack).collect();
        let scratch = &self.scratch;
        first_fault(self.tiles.par_iter_mut().map(|tile| {
            let own = &processors[rayon::current_thread_index().unwrap_or(0) % processors.len()];
            let processor = &mut *own.lock().expect("the engine does not panic");
            for (event, shards) in events.iter().zip(&arriving) {
                match *event {
                    Event::Trip { trip: 0, .. } => {}
                    Event::Trip { repeat, .. } => {
                        tile.forget_last_trip(package, repeat, &scratch[&repeat.steps.start])?;
                    }
                    Event::Step { index, ref step, scales } => match &step.action {
                        &Action::FromHost { buffer, .. }
                            if package.buffers[buffer].is_on(tile.number) =>
                        {
                            let holder =
                                package.buffers[buffer].ty.sharded().first_holder(tile.number);
                            tile.fill(package, buffer, &shards[holder])?;
                        }
                        Action::Compute { .. } => {
                            tile.compute(package, (index, step, scales), (engine, processor))?;
                        }
                        _ => {}
                    },
                }
            }
            Ok(())
        }))
    }
}

/// The fault of the lowest tile, whichever thread found one first.
fn first_fault(
    results: impl IndexedParallelIterator<Item = Result<(), String>>,
) -> Result<(), String> {
    results.collect::<Vec<_>>().into_iter().collect()
}
