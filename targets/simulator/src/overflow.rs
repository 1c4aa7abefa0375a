//! Decides whether an overflow of f16 has changed an output.
//!
//! The sticky flag also rises for padding and masks. So a run that raises it is replayed with
//! infinities in the place of ±65,504. The true values lie between those, and if both give the
//! same outputs, so would they.

use crate::{Failure, Place, Simulator};
use ipu_engine::Halves;
use ipu_nn::Tensor;

/// The f16 of each event of a run.
#[derive(Clone, Copy)]
pub(crate) enum Arithmetic {
    Chip,
    /// Overflows give infinities, in the events up to this one.
    InfiniteUntil(usize),
}

impl Arithmetic {
    pub fn of(self, event: usize) -> Halves {
        match self {
            Self::Chip => Halves::Chip,
            Self::InfiniteUntil(last) if event <= last => Halves::Ieee,
            Self::InfiniteUntil(_) => Halves::Saturating,
        }
    }
}

impl Simulator<'_> {
    /// `flagged` are the events that raised the flag, in order.
    pub(crate) fn judge_overflow(
        &mut self,
        inputs: &[Tensor],
        outputs: &[Tensor],
        flagged: &[usize],
    ) -> Result<(), Failure> {
        // An infinity may become an index that is out of range.
        let mut is_harmless = |last| self.replay(inputs, last).is_ok_and(|it| it == outputs);
        if flagged.is_empty() || is_harmless(usize::MAX) {
            return Ok(());
        }
        let earlier = &flagged[..flagged.len() - 1];
        let first = flagged[earlier.partition_point(|&last| is_harmless(last))];
        Err(Failure::Overflow(Place::of(self.package, first)))
    }
}
