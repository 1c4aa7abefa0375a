//! How a vertex is called. The compiler and the simulator agree on this; the chip does not care.
//!
//! A call site puts the address of a *table* of words in `$m0` and calls the vertex, on the
//! supervisor. The workers get the table as their vertex base. No register is preserved but `$m11`.

use crate::timing::busy_cycles;
use crate::{Instruction, Op, Operand, Thread};
use std::ops::Range;

/// Holds the table's address, on the supervisor.
pub const TABLE: Operand = Operand::M(0);
/// The integer registers that the supervisor may use for anything.
pub const SUPERVISOR_SCRATCH: Range<usize> = 1..10;
/// The number of the `trap` for an index that is out of range. The index is the first 8 bytes
/// of the worker's stack.
pub const BAD_INDEX_TRAP: u32 = 1;
/// The word of a worker's stack that gathers its `$FP_STS`. A worker that can overflow f16 adds its
/// flags to it as it exits, since they may not outlive a launch. The host clears it and reads it.
pub const FLAGS_WORD: u32 = 0;
/// A thread's spills lie from this word of its stack on.
pub const FIRST_FRAME_WORD: usize = 2;
/// The bytes of a [`call_site`].
pub const CALL_SITE_BYTES: u32 = 8;
/// A call site reaches no table at or above this address.
pub const TABLE_LIMIT: u32 = 1 << 20;

/// The register that points at a thread's stack, which lies above that address.
pub fn stack(thread: Thread) -> Operand {
    match thread {
        Thread::Supervisor => Operand::STACK,
        Thread::Worker => Operand::WORKER_BASE,
    }
}

/// The code that calls the vertex at `entry`. `None` if an address is beyond its reach.
pub fn call_site(entry: u32, table: u32) -> Option<[Instruction; 2]> {
    Some([
        Instruction::new(Op::Setzi, &[TABLE, Operand::Imm(table.into())]).ok()?,
        Instruction::new(Op::Call, &[Operand::LINK, Operand::Imm(entry.into())]).ok()?,
    ])
}

/// The cycles from the start of a [`call_site`] to the vertex's first instruction.
pub fn call_site_cycles() -> u64 {
    busy_cycles(Op::Setzi) + busy_cycles(Op::Call)
}

/// A word of a table that is not known until the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// The table holds an offset into this operand, to which its address is added.
    Address(usize),
    /// It follows from the call's f8 scale with this number, which a repeat may change.
    Scale(usize, ScaleForm),
}

/// How a word holds an f8 scale s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum ScaleForm {
    /// s
    Scale,
    /// -s
    Negated,
    /// 2 to the power s, as f32.
    Factor,
    /// 2 to the power -s, as f32.
    Inverse,
}

impl ScaleForm {
    /// The word.
    pub fn of(self, scale: i8) -> u32 {
        let power = |exponent: i32| ((exponent + 127) as u32) << 23;
        match (self, i32::from(scale)) {
            (Self::Scale, scale) => scale as u32,
            (Self::Negated, scale) => -scale as u32,
            (Self::Factor, scale) => power(scale),
            (Self::Inverse, scale) => power(-scale),
        }
    }
}

/// The words that a product's table begins with. Its operands are the sums, the input that streams
/// and the weights, and its loops run over batches, panels of columns and panels of depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProductWord {
    /// Where an operand starts.
    Address(usize),
    /// The trips of a loop.
    Count(usize),
    /// In bytes.
    Stride {
        /// As in [`ProductWord::Address`].
        operand: usize,
        /// As in [`ProductWord::Count`].
        level: usize,
    },
    /// The rows of a panel, divided by the workers.
    RowsEach,
    /// The remainder of that.
    RowsOver,
    /// 1 if even a column's first panel adds to the sums, and otherwise 0.
    Continues,
    /// For f8, the power of two that products are multiplied by.
    Scale,
}

impl ProductWord {
    /// How many there are.
    pub const COUNT: usize = 19;

    /// In the order of the table.
    pub fn all() -> impl Iterator<Item = Self> {
        let strides = (0..9).map(|index| Self::Stride { operand: index / 3, level: index % 3 });
        let others = [Self::RowsEach, Self::RowsOver, Self::Continues, Self::Scale];
        (0..3).map(Self::Address).chain((0..3).map(Self::Count)).chain(strides).chain(others)
    }

    /// Its place in the table.
    #[inline]
    pub fn place(self) -> usize {
        match self {
            Self::Address(operand) => operand,
            Self::Count(level) => 3 + level,
            Self::Stride { operand, level } => 6 + 3 * operand + level,
            Self::RowsEach => 15,
            Self::RowsOver => 16,
            Self::Continues => 17,
            Self::Scale => Self::COUNT - 1,
        }
    }
}

/// The words of an exchange's table: the two bases, the program, and a word of padding.
pub const EXCHANGE_WORDS: u32 = 4;
/// The same if the program is brought in first. Its stored copy and its rounds follow it.
pub const OVERLAY_WORDS: u32 = 6;
/// The words of a loop's table before its patches: the trip, the trips, the loop's first
/// call site, the rounds of patches, and two to spare.
pub const LOOP_WORDS: u32 = 6;
/// The words of a patch: the address of a word, and that of what each trip adds to it.
pub const PATCH_WORDS: u32 = 2;
