//! The independent check of exchange schedules.
//!
//! It reads the transfers' fields alone, and works out receivers, partners and
//! durations again from the target's figures.

use crate::{Action, Event, Package};
use ipu_exchange::{Phase, Run, Traffic};
use ipu_target::{Exchange, Target};
use itertools::Itertools;

/// When a lane is held, as a start and an end.
type Busy = Vec<(u64, u64)>;

/// What one pattern of runs needs.
struct Stream {
    cycles: u64,
    /// `None` if it is not aligned for the paired mode.
    paired_cycles: Option<u64>,
}

/// The package must have passed the check of its references.
pub(crate) fn check(package: &Package, events: &[Event]) -> Result<(), String> {
    let mut is_checked = vec![false; package.phases.len()];
    for step in events.iter().filter_map(Event::step) {
        let Action::Exchange { phase, .. } = &step.action else { continue };
        let located = |why: String| format!("in the exchange of {:?}, {why}", step.name);
        if !std::mem::replace(&mut is_checked[*phase], true) {
            check_phase(&package.phases[*phase], &package.target).map_err(located)?;
        }
    }
    match is_checked.iter().position(|is_checked| !is_checked) {
        Some(phase) => Err(format!("no step runs exchange phase {phase}")),
        None => Ok(()),
    }
}

fn check_phase(phase: &Phase, target: &Target) -> Result<(), String> {
    let mut sending = vec![Busy::new(); target.tiles];
    let mut receiving = sending.clone();
    for traffic in &phase.moves {
        book(traffic, target, &mut sending, &mut receiving)?;
    }
    for (lanes, what) in [(sending, "send"), (receiving, "receive")] {
        for (tile, mut busy) in lanes.into_iter().enumerate() {
            busy.sort_unstable();
            if let Some(clash) = busy.windows(2).find(|two| two[1].0 < two[0].1) {
                let cycle = clash[1].0;
                return Err(format!(
                    "two transfers hold tile {tile}'s {what} lane at cycle {cycle}"
                ));
            }
        }
    }
    Ok(())
}

/// Checks each transfer on its own, and notes the lanes that it holds.
fn book(
    traffic: &Traffic,
    target: &Target,
    sending: &mut [Busy],
    receiving: &mut [Busy],
) -> Result<(), String> {
    let streams: Vec<_> =
        traffic.patterns.iter().map(|runs| stream(runs, &target.exchange)).try_collect()?;
    for same_receivers in traffic.transfers.chunk_by(|a, b| a.receiver == b.receiver) {
        let first = same_receivers[0].receiver as usize;
        let receivers =
            traffic.copies.iter().map(|&copy| first + copy as usize).sorted().collect_vec();
        let unpaired =
            receivers.iter().find(|&&tile| receivers.binary_search(&other_of_pair(tile)).is_err());
        let mut received = Busy::new();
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
            let busy = (u64::from(transfer.start), u64::from(transfer.start) + cycles);
            if transfer.paired {
                let missing = || format!("tile {sender} has no partner to borrow a lane from");
                sending.get_mut(other_of_pair(sender)).ok_or_else(missing)?.push(busy);
            }
            sending[sender].push(busy);
            received.push(busy);
        }
        receivers.iter().for_each(|&tile| receiving[tile].extend(&received));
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
                .then(|| u64::from(fabric.control_cycles.max(bytes / width)))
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
