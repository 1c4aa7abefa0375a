//! Decides whether an overflow of f16 has changed an output or a state.
//!
//! The sticky flag also rises for padding and masks. So a run that raises it is replayed with NaN
//! in the place of ±65,504, which spoils every output that it reaches. A mask that falls, and what
//! is on its way into a function that levels off, get an infinity, which those absorb.
//! If an output changes, bisection finds the first step whose overflow matters.

use crate::state::Snapshot;
use crate::{Failure, Place, Simulator};
use ipu_engine::Halves;
use ipu_isa::{Instruction, Op};
use ipu_package::Vertex;
use ipu_tensor::Tensor;

/// The f16 of each event of a run.
#[derive(Clone, Copy)]
pub(crate) enum Arithmetic {
    Chip,
    /// Overflows are marked, in the events up to this one.
    MarkedUntil(usize),
}

impl Arithmetic {
    pub fn of(self, event: usize) -> Halves {
        match self {
            Self::Chip => Halves::Chip,
            Self::MarkedUntil(last) if event <= last => Halves::Poisoned,
            Self::MarkedUntil(_) => Halves::Saturating,
        }
    }
}

/// The f16 of one vertex, in an event that has `halves`.
pub(crate) fn suited(halves: Halves, vertex: &Vertex) -> Halves {
    let levels_off = |&word: &u32| {
        let op = Instruction::decode(word).map(|it| it.op());
        matches!(op, Some(Op::F16v2tanh | Op::F16v2sigm | Op::F32tanh | Op::F32sigm))
    };
    match halves {
        Halves::Poisoned if vertex.code.words.iter().any(levels_off) => Halves::Ieee,
        _ => halves,
    }
}

impl Simulator<'_> {
    /// `flagged` are the events that raised the flag, in order.
    pub(crate) fn judge_overflow(
        &mut self,
        start: (&[Tensor], &Snapshot),
        outputs: &[Tensor],
        flagged: &[usize],
    ) -> Result<(), Failure> {
        if flagged.is_empty() {
            return Ok(());
        }
        let results = (outputs.to_vec(), self.states()?);
        // A NaN may become an index that is out of range.
        let mut is_harmless = |last| self.replay(start, last).is_ok_and(|it| it == results);
        if is_harmless(usize::MAX) {
            return Ok(());
        }
        let earlier = &flagged[..flagged.len() - 1];
        let first = flagged[earlier.partition_point(|&last| is_harmless(last))];
        Err(Failure::Overflow(Place::of(self.function, first)))
    }
}
