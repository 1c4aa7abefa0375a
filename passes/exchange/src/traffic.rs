//! The transfers that carry out one move.

use ipu_layout::{Movement, View};
use ipu_machine::Exchange;
use ipu_package::exchange::{Run, Traffic, Transfer};
use ipu_tile::BufferType;

/// Finds the transfers of a move. Until they are scheduled, all start at 0, unpaired.
pub fn traffic_between(
    from: &BufferType,
    view: &View,
    to: &BufferType,
    fabric: &Exchange,
) -> Traffic {
    let size = from.tensor.dtype.bytes();
    let longest = (fabric.longest_transfer_words * fabric.word_bytes) as usize;
    let split = |run: &ipu_layout::Run| {
        let (from, to, bytes) = (run.from * size, run.to * size, run.length * size);
        (0..bytes).step_by(longest).map(move |done| Run {
            from: (from + done) as u32,
            to: (to + done) as u32,
            bytes: (bytes - done).min(longest) as u32,
        })
    };
    // The copies of a replicated source take turns to send it.
    let senders = from.sharded().copy_offsets();
    let mut turns = vec![0; from.layout.tiles()];
    let messages = Movement::new(from.sharded(), view, to.sharded()).exchanged().messages();
    let transfers = messages.list.iter().map(|message| {
        let mut next = || {
            turns[message.from] += 1;
            message.from + senders[(turns[message.from] - 1) % senders.len()]
        };
        let is_own = |sender: &usize| to.layout.copies() == 1 && *sender == message.to;
        Transfer {
            sender: Some(next()).filter(|it| !is_own(it)).unwrap_or_else(next) as u32,
            receiver: message.to as u32,
            start: 0,
            pattern: message.pattern as u32,
            paired: false,
        }
    });
    let copies = to.sharded().copy_offsets().into_iter().map(|offset| offset as u32).collect();
    let patterns = messages.patterns.iter().map(|runs| runs.iter().flat_map(split).collect());
    Traffic { copies, transfers: transfers.collect(), patterns: patterns.collect() }
}
