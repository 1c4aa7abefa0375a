//! The independent check of exchange schedules.
//!
//! It reads the transfers' fields alone, and works out receivers, partners, routes and
//! durations again from the target's figures.

use crate::exchange::{Phase, Run, Traffic};
use crate::{Action, Package};
use ipu_machine::{Exchange, Target};
use itertools::Itertools;
use rayon::prelude::*;
use std::ops::RangeFrom;

/// When a lane is held: a start, an end, and which group of transfers holds it.
type Busy = Vec<(i64, i64, usize)>;

/// No program that fits in a tile comes near it.
const LATEST_START: u32 = 1 << 30;
/// The paired format must be on for so long before a word lands.
const FORMAT_CYCLES: i64 = 2;

/// What one pattern of runs needs.
struct Stream {
    cycles: i64,
    /// `None` if it is not aligned for the paired mode.
    paired_cycles: Option<i64>,
}

/// The package must have passed the check of its references.
pub(crate) fn check(package: &Package) -> Result<(), String> {
    each_phase(package, |phase| check_phase(phase, &package.target))
}

/// The same, for what does not depend on when transfers start.
pub(crate) fn check_transfers(package: &Package) -> Result<(), String> {
    each_phase(package, |phase| {
        let mut patterns = phase.moves().iter().flat_map(|traffic| &traffic.patterns);
        let repeats_a_tile = phase.moves().iter().any(|it| !it.copies.iter().all_unique());
        (!repeats_a_tile).then_some(()).ok_or("a multicast names a tile twice")?;
        patterns.try_for_each(|runs| stream(runs, &package.target.exchange).map(drop))
    })
}

fn each_phase(
    package: &Package,
    check: impl Fn(&Phase) -> Result<(), String> + Sync,
) -> Result<(), String> {
    let mut names = vec![None; package.phases.len()];
    for step in &package.steps {
        if let Action::Exchange { phase, .. } = step.action {
            names[phase].get_or_insert(&step.name);
        }
    }
    let checked = |(phase, name): (usize, Option<&String>)| {
        let name = name.ok_or_else(|| format!("no step runs exchange phase {phase}"))?;
        check(&package.phases[phase]).map_err(|why| format!("in the exchange of {name:?}, {why}"))
    };
    names.into_par_iter().enumerate().map(checked).collect::<Vec<_>>().into_iter().collect()
}

fn check_phase(phase: &Phase, target: &Target) -> Result<(), String> {
    let mut sending = vec![Busy::new(); target.tiles];
    let mut receiving = sending.clone();
    let mut groups = 0..;
    for traffic in phase.moves() {
        book(traffic, target, &mut groups, [&mut sending, &mut receiving])?;
    }
    for (lanes, what) in [(sending, "send"), (receiving, "receive")] {
        for (tile, mut busy) in lanes.into_iter().enumerate() {
            busy.sort_unstable();
            if let Some(clash) =
                busy.windows(2).find(|two| two[1].0 < two[0].1 || two[1].2 < two[0].2)
            {
                let cycle = clash[1].0;
                return Err(format!(
                    "two transfers hold tile {tile}'s {what} lane at cycle {cycle}"
                ));
            }
        }
    }
    phase.check_sizes(target).map(drop)
}

/// Checks each transfer on its own, and notes the lanes that it holds.
fn book(
    traffic: &Traffic,
    target: &Target,
    groups: &mut RangeFrom<usize>,
    [sending, receiving]: [&mut [Busy]; 2],
) -> Result<(), String> {
    let streams: Vec<_> =
        traffic.patterns.iter().map(|runs| stream(runs, &target.exchange)).try_collect()?;
    let topology = target.topology();
    for (same_receivers, group) in
        traffic.transfers.chunk_by(|a, b| a.receiver == b.receiver).zip(groups)
    {
        let first = same_receivers[0].receiver as usize;
        let receivers =
            traffic.copies.iter().map(|&copy| first + copy as usize).sorted().collect_vec();
        let unpaired =
            receivers.iter().find(|&&tile| receivers.binary_search(&other_of_pair(tile)).is_err());
        let places = receivers.iter().map(|&tile| (tile, topology.physical(tile))).collect_vec();
        for transfer in same_receivers {
            let (sender, stream) = (transfer.sender as usize, &streams[transfer.pattern as usize]);
            if receivers.iter().all(|&tile| tile == sender) {
                return Err(format!("tile {sender} sends to itself alone"));
            }
            let cycles = match (transfer.paired, unpaired, stream.paired_cycles) {
                (false, ..) => stream.cycles,
                (true, None, Some(cycles)) => cycles,
                (true, Some(tile), _) => {
                    return Err(format!(
                        "tile {tile} receives a paired transfer without its partner"
                    ));
                }
                (true, _, None) => {
                    return Err(format!("a paired transfer from tile {sender} is not aligned"));
                }
            };
            if transfer.start > LATEST_START {
                return Err(format!("tile {sender} starts a transfer in cycle {}", transfer.start));
            }
            let (start, from) = (i64::from(transfer.start), topology.physical(sender));
            let busy = (start, start + cycles, 0);
            if transfer.paired {
                let missing = || format!("tile {sender} has no partner to borrow a lane from");
                sending.get_mut(other_of_pair(sender)).ok_or_else(missing)?.push(busy);
            }
            sending[sender].push(busy);
            for &(tile, to) in &places {
                if start + from.select_cycles(to) < 0 {
                    return Err(format!("tile {tile} cannot select tile {sender} in time"));
                }
                let lands = start + from.route_cycles(to, transfer.paired);
                let lead = if transfer.paired { FORMAT_CYCLES } else { 0 };
                receiving[tile].push((lands - lead, lands + cycles, group));
            }
        }
    }
    Ok(())
}

fn other_of_pair(tile: usize) -> usize {
    if tile.is_multiple_of(2) { tile + 1 } else { tile - 1 }
}

fn stream(runs: &[Run], fabric: &Exchange) -> Result<Stream, String> {
    let mut stream = Stream { cycles: 0, paired_cycles: Some(0) };
    for &Run { from, to, bytes } in runs {
        let cycles = |width: u32| {
            (bytes > 0 && [from, to, bytes].iter().all(|it| it.is_multiple_of(width)))
                .then(|| i64::from(fabric.control_cycles.max(bytes / width)))
        };
        stream.cycles += cycles(fabric.word_bytes).ok_or_else(|| {
            format!("a run of {bytes} bytes from offset {from} to {to} is not of whole words")
        })?;
        let (words, most) = (bytes / fabric.word_bytes, fabric.longest_transfer_words);
        if words > most {
            return Err(format!("a run has {words} words, and the longest may have {most}"));
        }
        stream.paired_cycles = stream
            .paired_cycles
            .zip(cycles(fabric.paired_word_bytes))
            .map(|(sum, more)| sum + more);
    }
    Ok(stream)
}
