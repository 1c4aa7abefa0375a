//! When the supervisor can issue. The engine and the back end's counts both follow this.
//!
//! The chip's own stalls are not public. `docs/processor.md` says which of these figures are
//! inferred from PopLibs' comments, and which are fitted to ipu-stack's measurements.

use crate::{Instruction, Op};

/// From an instruction to one that reads its result.
pub const RESULT_CYCLES: u64 = 6;
/// From a branch to the next instruction, whether or not it is taken.
const BRANCH_CYCLES: u64 = 6;
/// From a `get` or a `put` to the next instruction.
const CONTROL_CYCLES: u64 = 6;
/// From `runall` to worker 0's first turn. Until then the supervisor has every cycle.
pub const LAUNCH_CYCLES: u64 = 18;
/// From the end of the last worker's last turn to the instruction after `sync`.
pub const JOIN_CYCLES: u64 = 3;

/// What the supervisor is still waiting for.
#[derive(Clone, Debug, Default)]
pub struct Scoreboard {
    free_at: u64,
    written_at: [u64; 16],
}

/// All that the scoreboard needs of an instruction.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    reads: u16,
    writes: u16,
    busy_cycles: u8,
}

impl From<Instruction> for Demand {
    fn from(it: Instruction) -> Self {
        Self { reads: it.reads().m, writes: it.writes().m, busy_cycles: busy_cycles(it.op()) as u8 }
    }
}

fn registers(mut set: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

impl Scoreboard {
    /// The first cycle in which any instruction can issue.
    pub fn free_at(&self) -> u64 {
        self.free_at
    }

    /// The first cycle in which this one can.
    pub fn ready_at(&self, instruction: impl Into<Demand>) -> u64 {
        registers(instruction.into().reads)
            .map(|it| self.written_at[it])
            .fold(self.free_at, u64::max)
    }

    /// Takes note of an instruction that issues in this cycle.
    pub fn issue(&mut self, instruction: impl Into<Demand>, cycle: u64) {
        let Demand { writes, busy_cycles, .. } = instruction.into();
        registers(writes).for_each(|it| self.written_at[it] = cycle + RESULT_CYCLES);
        self.free_at = cycle + u64::from(busy_cycles);
    }

    /// Nothing issues before this cycle.
    pub fn wait_until(&mut self, cycle: u64) {
        self.free_at = self.free_at.max(cycle);
    }
}

/// The cycles from an instruction of the supervisor to the next, if that needs no result.
pub fn busy_cycles(op: Op) -> u64 {
    match op {
        Op::Get | Op::Put => CONTROL_CYCLES,
        _ if op.forms()[0].branches => BRANCH_CYCLES,
        _ => 1,
    }
}
