//! The loops that every vertex has, read from its arguments.

use crate::emitter::Emitter;
use inkwell::values::IntValue;
use ipu_tile::LOOPS;
use std::ops::Range;

/// An address for each operand.
pub(crate) type Addresses<'c> = Vec<IntValue<'c>>;

/// The arguments that `ipu_tile::Call::arguments` lays out.
pub(crate) struct Nest<'c, 'e> {
    e: &'e Emitter<'c, 'e>,
    starts: Addresses<'c>,
    pub counts: [IntValue<'c>; LOOPS],
    strides: Vec<[IntValue<'c>; LOOPS]>,
}

impl<'c> Emitter<'c, '_> {
    pub fn extra(&self, index: usize, name: &str) -> IntValue<'c> {
        self.argument(self.operands * (1 + LOOPS) + LOOPS + index, name)
    }
}

impl<'c, 'e> Nest<'c, 'e> {
    pub fn read(e: &'e Emitter<'c, 'e>) -> Self {
        let levels =
            |first: usize, name| std::array::from_fn(|level| e.argument(first + level, name));
        Self {
            e,
            starts: (0..e.operands).map(|operand| e.argument(operand, "address")).collect(),
            counts: levels(e.operands, "count"),
            strides: (1..=e.operands)
                .map(|operand| levels(e.operands + operand * LOOPS, "stride"))
                .collect(),
        }
    }

    pub fn extra(&self, index: usize, name: &str) -> IntValue<'c> {
        self.e.extra(index, name)
    }

    /// Runs the outer loops whole and the last over `inner`, with the last's index.
    pub fn each(
        &self,
        inner: Range<IntValue<'c>>,
        body: impl FnOnce(&Addresses<'c>, IntValue<'c>),
    ) {
        let e = self.e;
        let step = |addresses: &Addresses<'c>, level: usize, index| -> Addresses<'c> {
            addresses
                .iter()
                .zip(&self.strides)
                .map(|(&address, strides)| e.advance(address, index, strides[level]))
                .collect()
        };
        e.repeat(e.int(0)..self.counts[0], |outer| {
            let addresses = step(&self.starts, 0, outer);
            e.repeat(e.int(0)..self.counts[1], |middle| {
                let addresses = step(&addresses, 1, middle);
                e.repeat(inner, |index| body(&step(&addresses, 2, index), index));
            });
        });
    }

    /// Runs every trip.
    pub fn all(&self, body: impl FnOnce(&Addresses<'c>, IntValue<'c>)) {
        self.each(self.e.int(0)..self.counts[LOOPS - 1], body);
    }

    /// Runs one worker's share of the trips, which starts at a multiple of `unit`.
    pub fn share(&self, worker: IntValue<'c>, unit: usize, body: impl FnOnce(&Addresses<'c>)) {
        self.each(self.e.share(self.counts[LOOPS - 1], worker, unit), |addresses, _| {
            body(addresses)
        });
    }
}
