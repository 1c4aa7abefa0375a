//! The paired mode: tiles 2k and 2k + 1 receive one stream, two words a cycle, and
//! its sender borrows its own partner's send lane.

use crate::{Run, Traffic, Transfer};
use ipu_target::Target;
use itertools::Itertools;

fn partner(tile: usize) -> usize {
    tile ^ 1
}

/// The tiles whose send lanes a transfer holds: its sender twice, unless it is paired.
pub(crate) fn lanes(transfer: &Transfer) -> [usize; 2] {
    let sender = transfer.sender as usize;
    [sender, if transfer.paired { partner(sender) } else { sender }]
}

/// `traffic` with every transfer paired that may be and that gains by it, if any does.
pub(crate) fn paired(traffic: &Traffic, target: &Target) -> Option<Traffic> {
    if !traffic.copies.len().is_multiple_of(2) {
        return None;
    }
    let width = target.exchange.paired_word_bytes;
    let is_aligned =
        |run: &Run| [run.from, run.to, run.bytes].iter().all(|it| it.is_multiple_of(width));
    let aligned = traffic.patterns.iter().map(|runs| runs.iter().all(is_aligned)).collect_vec();
    let durations = traffic.durations(&target.exchange);
    let mut paired = traffic.clone();
    for inbox in paired.transfers.chunk_by_mut(|a, b| a.receiver == b.receiver) {
        if !traffic.receivers(&inbox[0]).tuples().all(|(a, b)| partner(a) == b) {
            continue;
        }
        for transfer in inbox {
            let wide = Transfer { paired: true, ..*transfer };
            transfer.paired = aligned[transfer.pattern as usize]
                && partner(transfer.sender as usize) < target.tiles
                && durations.of(&wide) < durations.of(transfer);
        }
    }
    paired.transfers.iter().any(|transfer| transfer.paired).then_some(paired)
}
