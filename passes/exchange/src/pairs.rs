//! The paired mode: tiles 2k and 2k + 1 receive one stream, two words a cycle, and
//! its sender borrows its own partner's send lane.

use crate::collisions::collides_with_itself;
use ipu_machine::Target;
use ipu_package::exchange::{FORMAT_LEAD, Run, Traffic, Transfer};
use itertools::Itertools;

/// No shorter paired transfer is known to have run.
const LEAST_ITEMS: i64 = 64;

fn partner(tile: usize) -> usize {
    tile ^ 1
}

/// `traffic` with every transfer paired that may be, if any may.
pub(crate) fn paired(traffic: &Traffic, target: &Target) -> Option<Traffic> {
    if !traffic.copies.len().is_multiple_of(2) {
        return None;
    }
    let fabric = &target.exchange;
    // With an even number of items in each run, a source and a pointer never change in one cycle.
    let can_pair = |run: &Run| {
        let width = fabric.paired_word_bytes;
        [run.from, run.to, run.bytes / 2].iter().all(|it| it.is_multiple_of(width))
            && run.items(true, fabric) > FORMAT_LEAD.max(fabric.control_cycles.into())
    };
    let is_long =
        |runs: &[Run]| runs.iter().map(|it| it.items(true, fabric)).sum::<i64>() >= LEAST_ITEMS;
    let suits =
        traffic.patterns.iter().map(|it| it.iter().all(can_pair) && is_long(it)).collect_vec();
    let mut paired = suits.contains(&true).then(|| traffic.clone())?;
    for inbox in paired.transfers.chunk_by_mut(|a, b| a.receiver == b.receiver) {
        if !traffic.receivers(&inbox[0]).tuples().all(|(a, b)| partner(a) == b) {
            continue;
        }
        for transfer in inbox {
            transfer.paired = suits[transfer.pattern as usize]
                && partner(transfer.sender as usize) < target.tiles
                && !collides_with_itself(traffic, &Transfer { paired: true, ..*transfer }, target);
        }
    }
    paired.transfers.iter().any(|transfer| transfer.paired).then_some(paired)
}
