//! The transfers that carry out one move.

use ipu_machine::Exchange;
use serde::{Deserialize, Serialize};

/// In paired mode, the format changes so long before the word that it is meant for.
pub const FORMAT_LEAD: i64 = 2;

/// Whole words that are contiguous at both ends. Offsets count bytes within a shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Where it starts in the sender's shard.
    pub from: u32,
    /// Where it starts in each receiver's shard.
    pub to: u32,
    /// At most the fabric's longest transfer.
    pub bytes: u32,
}

/// Runs that one tile sends back to back, to every holder of one shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// A tile that holds the source shard. Its copies take turns.
    pub sender: u32,
    /// The first of the receivers.
    pub receiver: u32,
    /// The cycle of its sender's program in which the first word leaves.
    pub start: u32,
    /// A place in [`Traffic::patterns`].
    pub pattern: u32,
    /// Whether it moves two words a cycle, on the send lanes of its sender's pair.
    pub paired: bool,
}

/// All that one move sends between tiles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    /// What to add to a transfer's `receiver` to reach each tile of its multicast.
    pub copies: Vec<u32>,
    /// In order of their receivers.
    pub transfers: Vec<Transfer>,
    /// The distinct lists of runs.
    pub patterns: Vec<Vec<Run>>,
}

/// For each pattern, how long it keeps its sender and its receivers busy: alone, and paired.
pub struct Durations(Vec<[i64; 2]>);

impl Durations {
    /// In cycles.
    pub fn of(&self, transfer: &Transfer) -> i64 {
        self.0[transfer.pattern as usize][usize::from(transfer.paired)]
    }
}

impl Transfer {
    /// The tiles whose send lanes it holds: its sender twice, unless it is paired.
    pub fn lanes(&self) -> [usize; 2] {
        let sender = self.sender as usize;
        [sender, sender ^ usize::from(self.paired)]
    }
}

impl Run {
    /// Its words, or its pairs of them.
    pub fn items(self, paired: bool, fabric: &Exchange) -> i64 {
        (self.bytes / if paired { fabric.paired_word_bytes } else { fabric.word_bytes }).into()
    }

    fn cycles(self, paired: bool, fabric: &Exchange) -> i64 {
        self.items(paired, fabric).max(fabric.control_cycles.into())
    }
}

impl Traffic {
    /// What `transfer` sends, in order.
    pub fn runs(&self, transfer: &Transfer) -> &[Run] {
        &self.patterns[transfer.pattern as usize]
    }

    /// Each of its runs, after the cycles that those before it take.
    pub fn timed_runs(
        &self,
        transfer: &Transfer,
        fabric: &Exchange,
    ) -> impl Iterator<Item = (i64, Run)> {
        self.runs(transfer).iter().scan(0, move |after, &run| {
            Some((std::mem::replace(after, *after + run.cycles(transfer.paired, fabric)), run))
        })
    }

    /// Of all its patterns.
    pub fn durations(&self, fabric: &Exchange) -> Durations {
        let both = |runs: &Vec<Run>| {
            [false, true].map(|paired| runs.iter().map(|run| run.cycles(paired, fabric)).sum())
        };
        Durations(self.patterns.iter().map(both).collect())
    }

    /// The transfers, grouped by the tiles that receive them.
    pub fn inboxes(&self) -> impl Iterator<Item = &[Transfer]> {
        self.transfers.chunk_by(|a, b| a.receiver == b.receiver)
    }

    /// Every tile of `transfer`'s multicast.
    pub fn receivers(&self, transfer: &Transfer) -> impl Iterator<Item = usize> {
        self.copies.iter().map(|&offset| transfer.receiver as usize + offset as usize)
    }
}
