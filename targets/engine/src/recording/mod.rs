//! A call, reduced to what it does to data, so that many tiles can make it at once.
//!
//! A vertex's branches and addresses follow from its table. So one tile's instructions are followed
//! once, the integer work is left out, and the rest is replayed with a tile in each vector lane.
//! Where data decides a branch or a load's address, as in a look-up, the replay checks each tile's.

mod dataflow;
mod fetch;
mod finite;
mod general;
mod origin;
mod record;
mod replay;
mod transpose;

pub(crate) use replay::Batch;
pub use replay::{Lane, REPLAY_LANES};

use crate::decode::Decoded;
use crate::threads::Launch;
use dataflow::Dataflow;
use ipu_isa::{Kind, Op};
use std::ops::Range;

/// The most operands that a recorded call may have.
pub const MOST_OPERANDS: usize = 6;
/// After the operands, the regions that a call reaches.
const TABLE: usize = MOST_OPERANDS;
const STACKS: usize = MOST_OPERANDS + 1;
const REGIONS: usize = MOST_OPERANDS + 2;
/// A load of so many must be aligned to that, and in interleaved memory.
const QUAD_BYTES: u32 = 16;

/// Where a call's regions start on one tile.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bases([u32; REGIONS]);

impl Bases {
    /// `None` if there are more than [`MOST_OPERANDS`].
    #[inline]
    pub fn new(operands: impl IntoIterator<Item = u32>, table: u32, stacks: u32) -> Option<Self> {
        let mut all = [0; REGIONS];
        for (place, address) in operands.into_iter().enumerate() {
            *all[..MOST_OPERANDS].get_mut(place)? = address;
        }
        (all[TABLE], all[STACKS]) = (table, stacks);
        Some(Self(all))
    }
}

/// See the module.
pub struct Recording {
    flow: Dataflow,
    /// Those that it names.
    instructions: Vec<Kept>,
    launches: Vec<Launch>,
    /// Of the tile that was followed. Code may depend on their alignment.
    bases: Bases,
    /// The offsets that it reaches in each region.
    reach: [Range<i32>; REGIONS],
    /// A bit for each region from which it loads [`QUAD_BYTES`] at once.
    quad_regions: u8,
    /// A bit for each region that it stores to.
    written_regions: u8,
    interleaved_start: u32,
}

/// An instruction that works on data.
struct Kept {
    decoded: Decoded,
    lane: ipu_isa::Lane,
    /// At most four registers. Of up to two operands each takes two places, so a single one comes twice.
    reads: Vec<(u8, Kind)>,
    /// At most two.
    writes: Vec<u8>,
}

/// What a call does to data, in its own order.
#[derive(Clone, Copy)]
enum Action {
    /// What follows is this worker's, from the start of one of the launches.
    Start {
        worker: u8,
        launch: u16,
    },
    Set {
        register: u8,
        value: u32,
    },
    /// Sets a register to an address.
    Point {
        register: u8,
        region: u8,
        offset: i32,
    },
    /// In place of a branch on data.
    Guard {
        register: u8,
        test: Test,
    },
    /// A load whose address depends on data: it is the sum of two registers and `bytes`.
    Fetch {
        register: u8,
        width: Width,
        terms: [u8; 2],
        bytes: u32,
    },
    Load {
        register: u8,
        width: Width,
        region: u8,
        offset: i32,
    },
    Store {
        register: u8,
        is_pair: bool,
        region: u8,
        offset: i32,
    },
    /// In place of a store to the word that gathers a worker's flags.
    Flags {
        register: u8,
    },
    Execute(u16),
}

/// What a register must be for a branch to go as it was recorded.
#[derive(Clone, Copy)]
enum Test {
    Zero(bool),
    Negative(bool),
}

impl Test {
    #[inline(always)]
    fn passes(self, word: u32) -> bool {
        match self {
            Self::Zero(is) => (word == 0) == is,
            Self::Negative(is) => ((word as i32) < 0) == is,
        }
    }
}

/// What a load reads, and how it fills a register with that.
#[derive(Clone, Copy)]
enum Width {
    Pair,
    Word,
    Half(Op),
    Byte(Op),
}

impl Width {
    /// Of a quad, that of each half.
    fn of(op: Op, bytes: u32) -> Self {
        match bytes {
            1 => Self::Byte(op),
            2 => Self::Half(op),
            4 => Self::Word,
            _ => Self::Pair,
        }
    }
}

impl Recording {
    /// Whether data decides a branch or an address. If so, a replay may be given up, and needs
    /// the call's table in each tile's memory.
    pub fn depends_on_data(&self) -> bool {
        self.flow.depends_on_data
    }

    /// Whether a tile with so many bytes can replay it. If not, it would fault, branch otherwise,
    /// or read through one operand what it has written through another.
    pub fn suits(&self, bases: &Bases, addresses: Range<u32>) -> bool {
        let reached = |region: usize| {
            let (base, reach) = (i64::from(bases.0[region]), &self.reach[region]);
            base + i64::from(reach.start)..base + i64::from(reach.end)
        };
        let is_sound = |region: usize| {
            let Range { start, end } = reached(region);
            let (lowest, alignment) = match self.quad_regions >> region & 1 {
                0 => (addresses.start, origin::ALIGNMENT),
                _ => (addresses.start.max(self.interleaved_start), QUAD_BYTES),
            };
            let is_within = start >= lowest.into() && end <= addresses.end.into();
            (bases.0[region] ^ self.bases.0[region]).is_multiple_of(alignment)
                && (start >= end || is_within)
        };
        let is_apart = |it: &dataflow::Hazard| {
            let (written, other) = (reached(it.written), reached(it.other));
            written.end <= other.start
                || other.end <= written.start
                || it.may_coincide && bases.0[it.written] == bases.0[it.other]
        };
        (0..REGIONS).all(is_sound) && self.flow.hazards.iter().all(is_apart)
    }
}
