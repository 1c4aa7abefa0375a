//! Static schedules for exchange phases.
//!
//! The IR gives a phase as pairs of layouts. This crate turns them into
//! transfers, and gives each the cycle at which it starts.

mod pairs;
mod schedule;
mod traffic;

pub use traffic::{Run, Traffic, Transfer};

use indexmap::IndexSet;
use ipu_target::Target;
use ipu_tile::{Action, Program};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The transfers of one exchange, for each of its moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// In the order of the step's moves, which is also that of scheduling.
    pub moves: Vec<Traffic>,
}

/// A program's distinct phases. Exchanges between the same layouts share one.
pub struct Phases {
    /// In order of first use.
    pub distinct: Vec<Phase>,
    /// For each step that is an exchange, its place in `distinct`.
    pub of_step: Vec<Option<usize>>,
}

impl Phases {
    /// Finds the transfers. They have no start cycles until [`Phase::schedule`].
    pub fn of(program: &Program, target: &Target) -> Self {
        let mut keys = IndexSet::new();
        let ty = |buffer: usize| &program.buffers[buffer].ty;
        let intern = |step: &ipu_tile::Step| match &step.action {
            Action::Exchange(moves) => {
                let key: Vec<_> =
                    moves.iter().map(|one| (ty(one.from), one.view.clone(), ty(one.to))).collect();
                Some(keys.insert_full(key).0)
            }
            _ => None,
        };
        let of_step = program.steps.iter().map(intern).collect();
        let distinct = Vec::from_iter(keys).into_par_iter().map(|moves| Phase {
            moves: moves
                .iter()
                .map(|(from, view, to)| Traffic::between(from, view, to, &target.exchange))
                .collect(),
        });
        Self { distinct: distinct.collect(), of_step }
    }
}

impl Phase {
    /// Gives every transfer its start, so that no tile sends two at once or receives two.
    ///
    /// Pairing speeds receivers up and makes senders wait for each other, so each
    /// move is tried both ways.
    pub fn schedule(&mut self, target: &Target) {
        let mut ports = schedule::Ports::new(target.tiles);
        for traffic in &mut self.moves {
            traffic.transfers.iter_mut().for_each(|transfer| transfer.paired = false);
            let paired = pairs::paired(traffic, target).map(|mut traffic| {
                let mut ports = ports.clone();
                ports.schedule(&mut traffic, &target.exchange);
                (traffic, ports)
            });
            // No unpaired schedule is shorter than its fullest inbox.
            let durations = traffic.durations(&target.exchange);
            let inboxes =
                traffic.inboxes().map(|inbox| inbox.iter().map(|it| durations.of(it)).sum());
            let mut unpaired_end = inboxes.max().unwrap_or(0);
            if paired.as_ref().is_none_or(|(_, paired)| paired.end() >= unpaired_end) {
                ports.schedule(traffic, &target.exchange);
                unpaired_end = ports.end();
            }
            if let Some(shorter) = paired.filter(|(_, paired)| paired.end() < unpaired_end) {
                (*traffic, ports) = shorter;
            }
        }
    }

    /// For each tile, the cycles from the last arrival at the barrier until it may go on.
    pub fn finish_cycles(&self, target: &Target) -> Vec<u64> {
        let fabric = &target.exchange;
        let mut finish = vec![0; target.tiles];
        // One supervisor serves both of a tile's lanes.
        let mut control = vec![0; target.tiles];
        for traffic in &self.moves {
            let durations = traffic.durations(fabric);
            for inbox in traffic.inboxes() {
                let (mut last, mut received) = (0, 0);
                for transfer in inbox {
                    let runs = traffic.runs(transfer).len() as u64;
                    control[transfer.sender as usize] +=
                        runs * u64::from(fabric.send_control_cycles);
                    received += runs * u64::from(fabric.control_cycles);
                    let end = u64::from(transfer.start) + durations.of(transfer);
                    pairs::lanes(transfer)
                        .iter()
                        .for_each(|&tile| finish[tile] = end.max(finish[tile]));
                    last = last.max(end + u64::from(fabric.latency_cycles));
                }
                for tile in traffic.receivers(&inbox[0]) {
                    finish[tile] = last.max(finish[tile]);
                    control[tile] += received;
                }
            }
        }
        finish
            .into_iter()
            .zip(control)
            .map(|(end, control)| end.max(control) + u64::from(fabric.barrier_cycles))
            .collect()
    }

    /// For each tile, the size of its program for this phase.
    ///
    /// Each transfer is taken to need a new receive pointer, so the size holds
    /// for every schedule.
    pub fn program_bytes(&self, target: &Target) -> Vec<u64> {
        let (sizes, word) = (&target.exchange.program, target.exchange.word_bytes);
        let at_both_ends = |runs: &Vec<Run>| {
            let long = runs.iter().filter(|run| run.bytes / word > sizes.long_send_words).count();
            let jumps =
                1 + runs.windows(2).filter(|pair| pair[0].to + pair[0].bytes != pair[1].to).count();
            let size = |each: u32, more: u32, count: usize| {
                u64::from(each) * runs.len() as u64 + u64::from(more) * count as u64
            };
            (size(sizes.send, sizes.long_send, long), size(sizes.receive, sizes.new_pointer, jumps))
        };
        let mut bytes = vec![u64::from(sizes.phase); target.tiles];
        for traffic in &self.moves {
            let patterns: Vec<_> = traffic.patterns.iter().map(at_both_ends).collect();
            for inbox in traffic.inboxes() {
                let mut received = 0;
                for transfer in inbox {
                    let (sending, receiving) = patterns[transfer.pattern as usize];
                    bytes[transfer.sender as usize] += sending;
                    received += receiving;
                }
                traffic.receivers(&inbox[0]).for_each(|tile| bytes[tile] += received);
            }
        }
        bytes
    }
}
