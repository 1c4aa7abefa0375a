//! Runs a package on simulated tiles.
//!
//! Each tile is a byte array of the real size. Vertices are compiled for the
//! host and touch only their own tile; exchanges copy bytes between tiles.

mod amp;
mod exchange;
mod f8;
mod host;
mod jit;
mod monitor;
mod profile;
mod runtime;
mod tile;
mod timing;

pub use profile::profile;
pub use timing::{Timing, timing, timing_with};

use ipu_nn::Tensor;
use ipu_package::{Action, Event, Package, Repeat};
use rayon::prelude::*;
use std::collections::HashMap;
use tile::Tile;

/// How closely a run is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Trusts the package, and catches only a look-up's bad index.
    Fast,
    /// Catches reads of unwritten or dead bytes, accesses that are misaligned or
    /// out of range, and bank conflicts.
    Checked,
}

/// Tiles with a package loaded, ready for any number of runs.
pub struct Simulator<'p> {
    package: &'p Package,
    code: jit::Code,
    tiles: Vec<Tile>,
    /// Each repeat's, by its first step.
    scratch: HashMap<usize, Vec<usize>>,
}

impl<'p> Simulator<'p> {
    /// Compiles the vertices, and writes the weights to the tiles.
    ///
    /// In fast mode the package is trusted: it must have passed [`Package::verify`].
    pub fn load(package: &'p Package, mode: Mode) -> Result<Self, String> {
        let mut tiles = Ok(Vec::new());
        let code = rayon::in_place_scope(|scope| {
            scope.spawn(|_| tiles = host::load_tiles(package, mode));
            jit::Code::compile(package, mode)
        })?;
        let scratch_of = |repeat: &Repeat| (repeat.steps.start, package.scratch_of(repeat));
        Ok(Self {
            package,
            code,
            tiles: tiles?,
            scratch: package.repeats.iter().map(scratch_of).collect(),
        })
    }

    /// Runs one inference. Inputs and outputs are in the package's order.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let package = self.package;
        host::check_inputs(package, inputs)?;
        self.tiles.par_iter_mut().for_each(Tile::forget_last_run);
        let mut outputs = vec![None; package.outputs.len()];
        let is_local = |event: &Event| {
            let action = event.step().map(|step| &step.action);
            !matches!(action, Some(Action::Exchange { .. } | Action::ToHost { .. }))
        };
        for events in package.events().chunk_by(|a, b| is_local(a) && is_local(b)) {
            match events[0].step().map(|step| (step, &step.action)) {
                Some((step, Action::Exchange { phase, moves })) => {
                    exchange::run(package, step, &package.phases[*phase], moves, &mut self.tiles)?
                }
                Some((_, Action::ToHost { output, buffer })) => {
                    outputs[*output] = Some(host::fetch(package, *buffer, &self.tiles)?)
                }
                _ => self.run_local(events, inputs)?,
            }
        }
        outputs
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| "the package does not fetch all of its outputs".into())
    }

    /// Between two barriers each tile runs on alone, which also keeps its bytes in the host's cache.
    fn run_local(&mut self, events: &[Event], inputs: &[Tensor]) -> Result<(), String> {
        let (package, entries) = (self.package, self.code.entries());
        let pack = |event: &Event| match event.step().map(|step| &step.action) {
            Some(&Action::FromHost { input, buffer }) => {
                host::pack_input(&package.buffers[buffer].ty, &inputs[input])
            }
            _ => Vec::new(),
        };
        let arriving: Vec<_> = events.iter().map(pack).collect();
        let scratch = &self.scratch;
        first_fault(self.tiles.par_iter_mut().map(|tile| {
            for (event, shards) in events.iter().zip(&arriving) {
                match *event {
                    Event::Trip { trip: 0, .. } => {}
                    Event::Trip { repeat, .. } => {
                        tile.forget_last_trip(package, repeat, &scratch[&repeat.steps.start])?;
                    }
                    Event::Step { ref step, scales, .. } => match &step.action {
                        &Action::FromHost { buffer, .. }
                            if package.buffers[buffer].is_on(tile.number) =>
                        {
                            let holder =
                                package.buffers[buffer].ty.sharded().first_holder(tile.number);
                            tile.fill(package, buffer, &shards[holder])?;
                        }
                        Action::Compute { vertex, launch, operands } => {
                            let launch = &package.launches[*launch];
                            tile.compute(
                                package,
                                step,
                                entries[*vertex],
                                launch,
                                operands,
                                scales,
                            )?;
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
