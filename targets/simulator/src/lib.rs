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
mod runtime;
mod tile;
mod timing;

pub use timing::{Timing, timing, timing_with};

use ipu_nn::Tensor;
use ipu_package::{Action, Package, Step};
use rayon::prelude::*;
use tile::Tile;

/// How closely a run is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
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
        Ok(Self { package, code, tiles: tiles? })
    }

    /// Runs one inference. Inputs and outputs are in the package's order.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>, String> {
        let package = self.package;
        host::check_inputs(package, inputs)?;
        self.tiles.par_iter_mut().for_each(Tile::forget_last_run);
        let mut outputs = vec![None; package.outputs.len()];
        let is_local =
            |step: &Step| matches!(step.action, Action::FromHost { .. } | Action::Compute { .. });
        for steps in package.steps.chunk_by(|a, b| is_local(a) && is_local(b)) {
            match &steps[0].action {
                Action::Exchange { phase, moves } => exchange::run(
                    package,
                    &steps[0],
                    &package.phases[*phase],
                    moves,
                    &mut self.tiles,
                )?,
                Action::ToHost { output, buffer } => {
                    outputs[*output] = Some(host::fetch(package, *buffer, &self.tiles)?)
                }
                _ => self.run_local(steps, inputs)?,
            }
        }
        outputs
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| "the package does not fetch all of its outputs".into())
    }

    /// Between two barriers each tile runs on alone, which also keeps its bytes in the host's cache.
    fn run_local(&mut self, steps: &[Step], inputs: &[Tensor]) -> Result<(), String> {
        let (package, entries) = (self.package, self.code.entries());
        let pack = |step: &Step| match step.action {
            Action::FromHost { input, buffer } => {
                host::pack_input(&package.buffers[buffer].ty, &inputs[input])
            }
            _ => Vec::new(),
        };
        let arriving: Vec<_> = steps.iter().map(pack).collect();
        first_fault(self.tiles.par_iter_mut().map(|tile| {
            steps.iter().zip(&arriving).try_for_each(|(step, shards)| match &step.action {
                Action::FromHost { buffer, .. } if package.buffers[*buffer].is_on(tile.number) => {
                    tile.fill(
                        package,
                        *buffer,
                        &shards[package.buffers[*buffer].ty.sharded().first_holder(tile.number)],
                    )
                }
                Action::Compute { vertex, launch, operands } => tile.compute(
                    package,
                    step,
                    entries[*vertex],
                    &package.launches[*launch],
                    operands,
                ),
                _ => Ok(()),
            })
        }))
    }
}

/// The fault of the lowest tile, whichever thread found one first.
fn first_fault(
    results: impl IndexedParallelIterator<Item = Result<(), String>>,
) -> Result<(), String> {
    results.collect::<Vec<_>>().into_iter().collect()
}
