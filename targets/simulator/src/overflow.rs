//! Decides whether an overflow of f16 has changed an output or a state.
//!
//! The sticky flag also rises for padding and masks. So a run that raises it is replayed with NaN
//! in the place of ±65,504, which spoils every output that it reaches. A mask that falls, and what
//! is on its way into a function that levels off, get an infinity, which those absorb.
//! If an output changes, bisection finds the first step whose overflow matters.

use crate::chip::Chip;
use crate::state::Snapshot;
use crate::{Engine, Failure, Simulator, States};
use ipu_engine::Halves;
use ipu_isa::{Instruction, Op};
use ipu_package::Vertex;
use ipu_tensor::Tensor;
use std::cmp::Ordering;
use std::collections::BTreeSet;

/// The f16 of each event of a run.
#[derive(Clone, Copy)]
pub(crate) enum Arithmetic {
    Chip,
    /// Overflows are marked, in the events before this one.
    MarkedBefore(usize),
}

impl Arithmetic {
    pub fn of(self, event: usize) -> Halves {
        match self {
            Self::Chip => Halves::Chip,
            Self::MarkedBefore(end) if event < end => Halves::Poisoned,
            Self::MarkedBefore(_) => Halves::Saturating,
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

/// A run's inputs, and each chip's states before it.
pub(crate) type Start<'a> = (&'a [Tensor], &'a [Snapshot]);

impl Simulator<'_> {
    pub(crate) fn judge_overflow(
        &mut self,
        start: Start,
        outputs: &[Tensor],
    ) -> Result<(), Failure> {
        // The stage and the event of each flag, in order.
        let of_chip = |(stage, chip): (usize, &Chip)| -> BTreeSet<_> {
            chip.tiles.iter().flat_map(|it| &it.record.overflows).map(|&it| (stage, it)).collect()
        };
        let flagged: Vec<_> = self.stages().enumerate().flat_map(of_chip).collect();
        let Some((_, earlier)) = flagged.split_last() else { return Ok(()) };
        let results = (outputs.to_vec(), self.states()?);
        // A NaN may become an index that is out of range.
        let mut is_harmless = |last| self.replay(start, last).is_ok_and(|it| it == results);
        if is_harmless((usize::MAX, 0)) {
            return Ok(());
        }
        let (stage, event) = flagged[earlier.partition_point(|&last| is_harmless(last))];
        Err(Failure::Overflow(self.chips[self.function.stages[stage].0].place_of(event)))
    }

    /// Runs again, with overflows marked up to an event of a stage. The tiles keep the first run's records.
    fn replay(
        &mut self,
        (inputs, states): Start,
        (last_stage, last): (usize, usize),
    ) -> Result<(Vec<Tensor>, States), String> {
        self.restore(states)?;
        let records: Vec<_> = self.chips.iter_mut().map(Chip::take_records).collect();
        let arithmetic = |stage: usize| match stage.cmp(&last_stage) {
            Ordering::Less => Arithmetic::MarkedBefore(usize::MAX),
            Ordering::Equal => Arithmetic::MarkedBefore(last + 1),
            Ordering::Greater => Arithmetic::MarkedBefore(0),
        };
        let outputs = self.pass(inputs, (Engine::Fast, &arithmetic), &mut ());
        let tiles = self.chips.iter_mut().flat_map(|chip| &mut chip.tiles);
        tiles.zip(records.into_iter().flatten()).for_each(|(tile, it)| *tile.record = it);
        Ok((outputs?, self.states()?))
    }
}
