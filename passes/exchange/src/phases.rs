//! The phases of a tile program.

use crate::schedule::scheduled_before;
use crate::traffic_between;
use indexmap::IndexSet;
use ipu_layout::View;
use ipu_machine::{Exchange, Target};
use ipu_package::exchange::{Phase, Run, Traffic};
use ipu_tile::{Action, BufferType, Move, Program};
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

/// Beyond so many transfers and runs, the phases that are remembered are dropped.
const MOST_REMEMBERED: usize = 1 << 22;

/// Roughly, of a call that does next to nothing.
const LAUNCH_CYCLES: i64 = 200;

type Moves = Vec<(BufferType, View, BufferType)>;
/// All that a schedule depends on.
type Key = (Moves, Exchange, [usize; 3]);
/// Phases, and how large they are in all.
type Known = (HashMap<Key, Arc<Phase>>, usize);

/// A program's distinct phases. Exchanges between the same layouts share one.
pub struct Phases {
    /// In order of first use.
    pub distinct: Vec<Arc<Phase>>,
    /// For each step that is an exchange, its place in `distinct`.
    pub of_step: Vec<Option<usize>>,
}

impl Phases {
    /// Finds the transfers, and schedules them.
    pub fn of(program: &Program, target: &Target) -> Self {
        let mut keys = IndexSet::<Moves>::new();
        let intern = |step: &ipu_tile::Step| {
            let Action::Exchange(moves) = &step.action else { return None };
            Some(keys.insert_full(between_types(program, moves)).0)
        };
        let of_step = program.steps.iter().map(intern).collect();
        let distinct = Vec::from_iter(keys).into_par_iter().map(|it| remembered(it, target));
        Self { distinct: distinct.collect(), of_step }
    }

    /// The phase of an exchange, if some program has had it scheduled lately.
    pub fn known(program: &Program, moves: &[Move], target: &Target) -> Option<Arc<Phase>> {
        known().0.get(&key(between_types(program, moves), target)).cloned()
    }
}

fn between_types(program: &Program, moves: &[Move]) -> Moves {
    let ty = |buffer: usize| program.buffers[buffer].ty.clone();
    moves.iter().map(|one| (ty(one.from), one.view.clone(), ty(one.to))).collect()
}

fn key(moves: Moves, target: &Target) -> Key {
    (moves, target.exchange.clone(), [target.tiles, target.spare_tiles, target.memory.usable.len()])
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Alternative plans have many phases in common, and the winner's are needed by two more passes.
fn remembered(moves: Moves, target: &Target) -> Arc<Phase> {
    let key = key(moves, target);
    if let Some(phase) = known().0.get(&key) {
        return phase.clone();
    }
    let phase = Arc::new(phase_of(&key.0, target));
    let size = |it: &Traffic| it.transfers.len() + it.patterns.iter().map(Vec::len).sum::<usize>();
    let (size, mut known) = (phase.moves().iter().map(size).sum::<usize>(), known());
    if known.1 + size > MOST_REMEMBERED {
        *known = Default::default();
    }
    known.0.insert(key, phase.clone());
    known.1 += size;
    phase
}

fn phase_of(moves: &Moves, target: &Target) -> Phase {
    let traffic = |(from, view, to): &_| traffic_between(from, view, to, &target.exchange);
    let (ends, moves) = (moves, moves.iter().map(traffic).collect::<Vec<_>>());
    let bytes = least_bytes(&moves, target.tiles);
    if bytes.iter().any(|&bytes| bytes as usize > target.memory.usable.len()) {
        return Phase::oversized(moves, bytes);
    }
    let owed = owed_cycles(ends, &moves, target);
    let phase = scheduled_before(moves, &owed, target);
    phase.sizes(target);
    phase
}

/// What a tile does not receive of a shard, it must then copy or clear. So it should be served first.
fn owed_cycles(ends: &Moves, moves: &[Traffic], target: &Target) -> Vec<i64> {
    let mut owed = vec![0; target.tiles];
    for ((_, view, to), traffic) in ends.iter().zip(moves) {
        let bytes: Vec<u32> =
            traffic.patterns.iter().map(|it| it.iter().map(|run| run.bytes).sum()).collect();
        for inbox in traffic.inboxes().filter(|_| !matches!(view, View::Insert { .. })) {
            let received: usize = inbox.iter().map(|it| bytes[it.pattern as usize] as usize).sum();
            let missing = to.bytes_on(inbox[0].receiver as usize).saturating_sub(received) as i64;
            let cycles = LAUNCH_CYCLES + missing / i64::from(target.exchange.word_bytes);
            traffic
                .receivers(&inbox[0])
                .filter(|_| missing > 0)
                .for_each(|tile| owed[tile] += cycles);
        }
    }
    owed
}

/// Each run needs a word to send it, and one to receive it unless it follows the last.
fn least_bytes(moves: &[Traffic], tiles: usize) -> Vec<u32> {
    let mut words = vec![0; tiles];
    for traffic in moves {
        let jumps = |runs: &Vec<Run>| {
            runs.windows(2).filter(|two| two[0].to + two[0].bytes != two[1].to).count()
        };
        let jumps: Vec<_> = traffic.patterns.iter().map(jumps).collect();
        for inbox in traffic.inboxes() {
            inbox.iter().for_each(|it| words[it.sender as usize] += traffic.runs(it).len());
            let received: usize = inbox.iter().map(|it| jumps[it.pattern as usize]).sum();
            traffic.receivers(&inbox[0]).for_each(|tile| words[tile] += received);
        }
    }
    words.into_iter().map(|words| 8 * words.div_ceil(2).min(1 << 28) as u32).collect()
}
