//! Simulated cycles, from each tile's own calls and transfers.
//!
//! Timing on this chip does not depend on data, so it needs no run.

use crate::tile::Tile;
use ipu_package::{Action, Call, Event, Package, Repeat};
use ipu_tile::PerTile;
use std::collections::{BTreeSet, HashMap};

/// All figures are simulated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Until the last tile finishes. Host transfers are not in it.
    pub cycles: u64,
    /// For each step, when the last tile has got through it, in its last trip.
    pub step_ends: Vec<u64>,
    /// Copies and padding included.
    pub bytes_from_host: u64,
    /// Padding included, but only one copy of each shard.
    pub bytes_to_host: u64,
}

/// A tile goes on as soon as its own part of a step is done; only a barrier waits for all.
pub fn timing(package: &Package) -> Timing {
    timing_with(package, &HashMap::new())
}

/// The timing if some exchanges ran another schedule, which holds every tile to
/// its end. `lengths` has its cycles, by step.
pub fn timing_with(package: &Package, lengths: &HashMap<usize, u64>) -> Timing {
    follow(package, lengths, None, |_, _| {})
}

/// The timing with the cycles that the tiles counted in their last run.
pub(crate) fn counted(package: &Package, tiles: &[Tile]) -> Timing {
    follow(package, &HashMap::new(), Some(tiles), |_, _| {})
}

/// Shows `observe` each event, and every tile's clock after it.
pub(crate) fn follow(
    package: &Package,
    lengths: &HashMap<usize, u64>,
    counters: Option<&[Tile]>,
    mut observe: impl FnMut(&Event, &[u64]),
) -> Timing {
    let target = &package.target;
    let finishes: Vec<_> = package.phases.iter().map(|phase| phase.finish_cycles(target)).collect();
    let mut clocks = vec![0; target.tiles];
    let step_ends = vec![0; package.steps.len()];
    let mut timing = Timing { cycles: 0, step_ends, bytes_from_host: 0, bytes_to_host: 0 };
    let (mut trips, mut launches, mut computed) = (HashMap::new(), HashMap::new(), 0);
    let add = |clocks: &mut [u64], cycles: &[u64]| {
        clocks.iter_mut().zip(cycles).for_each(|(clock, more)| *clock += more);
    };
    for event in package.events() {
        let (index, step) = match event {
            Event::Step { index, ref step, .. } => (index, step),
            Event::Trip { repeat, .. } => {
                add(
                    &mut clocks,
                    trips.entry(repeat.steps.start).or_insert_with(|| trip_cycles(package, repeat)),
                );
                timing.cycles = clocks.iter().copied().max().unwrap_or(0);
                observe(&event, &clocks);
                continue;
            }
        };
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
                clocks.fill(timing.cycles + send_base_cycles(package, index));
                add(&mut clocks, &finishes[*phase]);
            }
            Action::Compute { .. } if let Some(tiles) = counters => {
                let counted =
                    tiles.iter().map(|tile| tile.record.cycles.get(computed).copied().unwrap_or(0));
                add(&mut clocks, &Vec::from_iter(counted));
                computed += 1;
            }
            Action::Compute { launch, operands, .. } => {
                // Each trip's weights may lie in another region.
                let stationary = package.buffers[operands[operands.len() - 1]].addresses.runs();
                let is_fast = |&(tile, address): &(usize, u32)| {
                    (tile, u32::from(target.memory.interleaved.range.contains(&address)))
                };
                let is_fast = PerTile::try_from(stationary.iter().map(is_fast).collect::<Vec<_>>())
                    .expect("the tiles are those of a table");
                let cycles = launches
                    .entry((*launch, is_fast.runs().to_vec()))
                    .or_insert_with(|| launch_cycles(package, *launch, &is_fast));
                add(&mut clocks, cycles);
            }
        }
        timing.cycles = clocks.iter().copied().max().unwrap_or(0);
        timing.step_ends[index] = timing.cycles;
        observe(&event, &clocks);
    }
    timing
}

/// For each tile that takes part. `is_fast` is 1 where the last operand is in interleaved memory.
fn launch_cycles(package: &Package, launch: usize, is_fast: &PerTile) -> Vec<u64> {
    let launch = &package.launches[launch];
    let mut prices = vec![[None; 2]; launch.variants.len()];
    let price = |(tile, &variant): (usize, &u32)| {
        let is_fast = is_fast.get(tile);
        *prices[variant as usize][is_fast as usize].get_or_insert_with(|| {
            let calls = launch.calls(tile).iter();
            calls.map(|call: &Call| if is_fast == 1 { call.cycles } else { call.slow_cycles }).sum()
        })
    };
    launch.of_tile.iter().enumerate().map(price).collect()
}

/// For each tile, the loop's own work in a trip: it counts, and moves on to the next weights and scales.
fn trip_cycles(package: &Package, repeat: &Repeat) -> Vec<u64> {
    let costs = &package.target.repeat;
    let owners = |members: &Vec<usize>| -> Vec<_> {
        members.iter().map(|&member| package.buffers[member].owner).collect()
    };
    let sequences: BTreeSet<_> = repeat.sequences.iter().map(owners).collect();
    let outputs = repeat
        .scales
        .iter()
        .flat_map(|(step, _)| package.steps[repeat.steps.start + step].action.accesses().1);
    let mut cycles = vec![costs.trip_cycles; package.target.tiles];
    for buffer in sequences.iter().map(|members| members[0]).chain(outputs) {
        let holders = cycles.iter_mut().take(package.buffers[buffer].ty.layout.tiles());
        holders.for_each(|cycles| *cycles += costs.advance_cycles);
    }
    cycles
}

/// An exchange that sends from sequences sets the send base for each, and then restores it.
/// Its schedule is static, so every tile waits for that.
fn send_base_cycles(package: &Package, step: usize) -> u64 {
    let Some(repeat) = package.repeats.iter().find(|repeat| repeat.steps.contains(&step)) else {
        return 0;
    };
    let (sources, _) = package.steps[step].action.accesses();
    match sources.into_iter().filter_map(|source| repeat.sequence_of(source)).count() as u64 {
        0 => 0,
        sequences => (sequences + 1) * package.target.repeat.send_base_cycles,
    }
}
