//! The control registers: their indices, and the bits of those that have fields.
//!
//! The indices are those that the graphcore-ipu-research project found for the first IPU,
//! and Graphcore's LLVM tests and ipu-stack for the f8 registers.

use crate::{Op, Thread};

/// One control register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ControlRegister {
    /// Its name, which assembly writes after a `$`.
    pub name: &'static str,
    /// Its index.
    pub index: u8,
    /// Which instructions reach it, on which thread.
    pub space: Space,
    /// What it holds.
    pub summary: &'static str,
}

/// The sets of control registers. Each counts from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// `get` and `put`, on either kind of thread.
    Common,
    /// `get` and `put` on the supervisor.
    Supervisor,
    /// `get` and `put` on a worker.
    Worker,
    /// `uget` and `uput`.
    Float,
}

impl Space {
    /// Whether `op` reaches it on this thread, or on some thread if none is given.
    pub fn is_reached_by(self, op: Op, thread: Option<Thread>) -> bool {
        let lower = matches!(op, Op::Get | Op::Put);
        match self {
            Self::Common => lower,
            Self::Supervisor => lower && thread != Some(Thread::Worker),
            Self::Worker => lower && thread != Some(Thread::Supervisor),
            Self::Float => matches!(op, Op::Uget | Op::Uput),
        }
    }
}

macro_rules! registers {
    ($($space:ident { $($name:ident = $index:literal $summary:literal;)+ })+) => {
        $($(#[doc = $summary] pub const $name: u8 = $index;)+)+

        /// Every control register that has a name.
        pub const ALL: &[ControlRegister] = &[$($(ControlRegister {
            name: stringify!($name),
            index: $index,
            space: Space::$space,
            summary: $summary,
        },)+)+];
    };
}

registers! {
    Common {
        PC = 0x00 "The address of this instruction";
    }
    Worker {
        WSR = 0x01 "Status; the low bits are the worker's number";
        VERTEX_BASE = 0x02 "The same as `$m13`";
        WORKER_BASE = 0x03 "The same as `$m12`";
        REPEAT_COUNT = 0x04 "Trips left in an `rpt`";
        REPEAT_FIRST = 0x05 "The start of the last `rpt` body";
        REPEAT_END = 0x06 "The end of the last `rpt` body";
        COUNT_L = 0x60 "The cycle counter's low word";
        COUNT_U = 0x61 "The cycle counter's high word";
    }
    Float {
        FP_STS = 0x00 "The sticky flags, which a launch clears";
        FP_CLR = 0x01 "Clears flags or the accumulators";
        FP_CTL = 0x02 "Traps, rounding and overflow";
        PRNG_0_0 = 0x03 "State of the random generator";
        PRNG_0_1 = 0x04 "State of the random generator";
        PRNG_1_0 = 0x05 "State of the random generator";
        PRNG_1_1 = 0x06 "State of the random generator";
        PRNG_SEED = 0x07 "Seeds the random generator";
        TAS = 0x08 "The factors of `f16v4mix` and `f32v2axpy`";
        FP_NFMT = 0x09 "The f8 format of conversions";
        FP_SCL = 0x0a "The power of two that f8 conversions multiply by";
    }
    Supervisor {
        SSR = 0x01 "Status";
        CR = 0x02 "Commands, such as clearing the weights";
        TILE_ID = 0x03 "The tile's physical number";
        FP_ICTL = 0x20 "What `$FP_CTL` starts as at a launch";
        WORKER0_BASE = 0x21 "Worker 0's `$m12`";
        WORKER1_BASE = 0x22 "Worker 1's `$m12`";
        WORKER2_BASE = 0x23 "Worker 2's `$m12`";
        WORKER3_BASE = 0x24 "Worker 3's `$m12`";
        WORKER4_BASE = 0x25 "Worker 4's `$m12`";
        WORKER5_BASE = 0x26 "Worker 5's `$m12`";
        FP_INFMT = 0x31 "The f8 formats of products; what `$FP_NFMT` starts as";
        FP_ISCL = 0x33 "The power of two that f8 products are multiplied by";
        CCCSLOAD = 0x50 "Where the next weights are loaded from";
        SCOUNT_L = 0x60 "The cycle counter's low word";
        SCOUNT_U = 0x61 "The cycle counter's high word";
        CTXT_STS = 0x72 "The state of every thread";
        INCOMING_MUX = 0xa0 "The tile that is listened to";
        INCOMING_MUXPAIR = 0xa1 "The same, for a pair of tiles";
        INCOMING_DELTA = 0xa2 "Where the next word lands, from the base";
        INCOMING_FORMAT = 0xa3 "Whether words arrive in pairs";
        INCOMING_BASE = 0xa4 "Added to the addresses of words received";
        INCOMING_SINIT = 0xa5 "An address for the exchange, of unknown use";
        INCOMING_DCOUNT = 0xa6 "Words still expected";
        OUTGOING_BASE = 0xa7 "Added to the addresses of words sent";
        OUTGOING_DELTA = 0xa8 "Where the next word is sent from, from the base";
        EXCHANGE_CTL = 0xa9 "Enables the exchange";
        ANS_DCOUNT = 0xaa "Barriers still to sit out";
        EXCHANGE_ADJ = 0xab "Adjusts the exchange's timing";
    }
}

/// In `FP_STS`, `FP_CLR` and, as a trap, `FP_CTL`: an operation had no answer.
pub const FP_INVALID: u32 = 1;
/// In the same registers: a division by zero.
pub const FP_DIVIDE_BY_ZERO: u32 = 1 << 1;
/// In the same registers: a result was too large.
pub const FP_OVERFLOW: u32 = 1 << 2;
/// In `FP_CLR`: zero the accumulators.
pub const FP_CLR_ACCUMULATORS: u32 = 1 << 3;
/// In `FP_CTL`: the rounding mode. Zero is to nearest, ties to even.
pub const FP_CTL_ROUNDING: u32 = 7 << 16;
/// In `FP_CTL`: round f16 results at random.
pub const FP_CTL_STOCHASTIC: u32 = 1 << 19;
/// In `FP_CTL`: an f16 or f8 overflow gives NaN, and not the largest value.
pub const FP_CTL_NAN_ON_OVERFLOW: u32 = 1 << 20;
/// In `FP_NFMT`: conversions use the format 1-4-3, and not 1-5-2.
pub const FP_NFMT_143: u32 = 1 << 1;
/// The operand of `f32int` that rounds to nearest, ties to even.
pub const ROUND_TO_NEAREST: u32 = 0;
/// The one that rounds towards minus infinity.
pub const ROUND_DOWN: u32 = 2;
/// The one that drops the fraction.
pub const ROUND_TO_ZERO: u32 = 3;
/// In `CR`: zero the matrix unit's weights.
pub const CR_CLEAR_WEIGHTS: u32 = 1 << 2;
/// The operand of `sync` that waits for the tile's own workers.
pub const SYNC_WORKERS: u8 = 2;
/// The one that waits until `INCOMING_DCOUNT` words have come from the host.
pub const SYNC_RECEIVED: u8 = 0;
/// The one that waits until the barriers of a `sans` have passed.
pub const SYNC_SAT_OUT: u8 = 1;
/// The barrier of all tiles.
pub const SYNC_TILES: u8 = 3;
/// The barrier of all tiles and the host.
pub const SYNC_HOST: u8 = 7;
/// The same, on a tile that will ask the host to serve its column.
pub const SYNC_HOST_AS_MASTER: u8 = 15;
/// In `INCOMING_MUX`: listen to nobody.
pub const MUX_NONE: u32 = 0x640;
/// In `INCOMING_MUX`, plus the number of the tile's master: listen to the host.
pub const MUX_HOST: u32 = 0x600;
/// In a send's last operand, beside a bit for each direction: two words a cycle.
pub const SEND_PAIRED: u32 = 4;

/// The register with this name, which lacks its `$`.
pub fn named(name: &str) -> Option<&'static ControlRegister> {
    ALL.iter().find(|register| register.name == name)
}
