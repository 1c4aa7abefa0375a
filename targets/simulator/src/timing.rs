//! Simulated cycles, from each tile's own calls and transfers.
//!
//! Timing on this chip does not depend on data, so it needs no run.

use ipu_package::{Action, Package};
use std::collections::HashMap;

/// All figures are simulated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Until the last tile finishes. Host transfers are not in it.
    pub cycles: u64,
    /// For each step, when the last tile has got through it.
    pub step_ends: Vec<u64>,
    /// Copies and padding included.
    pub bytes_from_host: u64,
    pub bytes_to_host: u64,
}

/// A tile goes on as soon as its own part of a step is done; only a barrier waits for all.
pub fn timing(package: &Package) -> Timing {
    timing_with(package, &HashMap::new())
}

/// The timing if some exchanges ran another schedule, which holds every tile to
/// its end. `lengths` has its cycles, by step.
pub fn timing_with(package: &Package, lengths: &HashMap<usize, u64>) -> Timing {
    let target = &package.target;
    let finishes: Vec<_> = package.phases.iter().map(|phase| phase.finish_cycles(target)).collect();
    let mut clocks = vec![0; target.tiles];
    let mut timing =
        Timing { cycles: 0, step_ends: Vec::new(), bytes_from_host: 0, bytes_to_host: 0 };
    for (index, step) in package.steps.iter().enumerate() {
        match &step.action {
            Action::FromHost { buffer, .. } => {
                let ty = &package.buffers[*buffer].ty;
                timing.bytes_from_host +=
                    (0..ty.layout.tiles()).map(|tile| ty.bytes_on(tile) as u64).sum::<u64>();
            }
            Action::ToHost { buffer, .. } => {
                let ty = &package.buffers[*buffer].ty;
                timing.bytes_to_host +=
                    ty.sharded().first_holders().map(|tile| ty.bytes_on(tile) as u64).sum::<u64>();
            }
            Action::Exchange { .. } if lengths.contains_key(&index) => {
                let barrier = u64::from(target.exchange.barrier_cycles);
                clocks.fill(timing.cycles + lengths[&index] + barrier);
            }
            Action::Exchange { phase, .. } => {
                clocks
                    .iter_mut()
                    .zip(&finishes[*phase])
                    .for_each(|(clock, finish)| *clock = timing.cycles + finish);
            }
            Action::Compute { vertex, launch, operands } => {
                let (kernel, launch) =
                    (&package.vertices[*vertex].kernel, &package.launches[*launch]);
                let mut prices = HashMap::new();
                for (tile, &variant) in launch.of_tile.iter().enumerate() {
                    let stationary =
                        package.buffers[operands[operands.len() - 1]].addresses.get(tile);
                    let is_fast = target.memory.interleaved.range.contains(&stationary);
                    let price = || {
                        launch
                            .calls(tile)
                            .iter()
                            .map(|call| kernel.cycles(call, is_fast, target))
                            .sum::<u64>()
                    };
                    clocks[tile] += *prices.entry((variant, is_fast)).or_insert_with(price);
                }
            }
        }
        timing.cycles = clocks.iter().copied().max().unwrap_or(0);
        timing.step_ends.push(timing.cycles);
    }
    timing
}
