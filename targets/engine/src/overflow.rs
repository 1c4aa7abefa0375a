//! What becomes of a result that is too large, and what is left to show for it.

use crate::numbers::{F16, Format};
use crate::threads::{Threads, Word, lanes};
use ipu_isa::csr;

/// The chip's f16 has no infinity. The other two kinds show whether that changed a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Halves {
    /// An overflow gives ±65,504, and the bits of an infinity count as NaN.
    #[default]
    Chip,
    /// IEEE 754: an overflow gives an infinity.
    Ieee,
    /// An overflow gives ±65,504, but an earlier infinity is still one.
    Saturating,
}

impl Halves {
    #[inline(always)]
    pub(crate) fn format(self) -> Format {
        F16.reading_infinity_as(if self == Self::Chip { f32::NAN } else { f32::INFINITY })
    }

    /// The size of a result that overflows.
    #[inline(always)]
    pub(crate) fn limit(self) -> f32 {
        if self == Self::Ieee { f32::INFINITY } else { F16.largest }
    }

    /// What to narrow in the place of an f32, which may be infinite.
    #[inline(always)]
    pub(crate) fn admit(self, x: f32) -> f32 {
        if x.is_infinite() && self == Self::Chip { f32::NAN } else { x }
    }
}

/// The conversions to f8 that gave its largest value. The chip keeps no such count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Saturation {
    /// How many there were.
    pub count: u64,
    /// The largest of their operands, over that value.
    pub excess: f32,
}

impl Saturation {
    /// Takes in another's.
    pub fn add(&mut self, other: Self) {
        *self = Self { count: self.count + other.count, excess: self.excess.max(other.excess) };
    }
}

impl<const N: usize> Threads<N> {
    /// Treats each infinity among the staged f16 as an overflow.
    #[inline(always)]
    pub fn settle_halves(&mut self) {
        let saturates = u32::from(self.halves != Halves::Ieee).wrapping_neg();
        for word in 0..2 {
            let bits = self.staged[word];
            let is_infinite = |half: u32| u32::from(half & 0x7fff == 0x7c00);
            let ones: Word<N> = lanes(|n| is_infinite(bits[n]) | is_infinite(bits[n] >> 16) << 16);
            self.staged[word] = lanes(|n| bits[n] - (ones[n] & saturates));
            self.note_overflow(lanes(|n| ones[n] != 0));
        }
    }

    /// The same for a staged f32, which stays infinite, unless an operand was infinite or zero.
    #[inline(always)]
    pub fn settle_floats(&mut self, x: [Word<N>; 2], y: [Word<N>; 2]) {
        let is_infinite = |bits: u32| bits << 1 == 0xff00_0000;
        let explains = |bits: u32| is_infinite(bits) || bits << 1 == 0;
        for word in 0..2 {
            let result = self.staged[word];
            self.note_overflow(lanes(|n| {
                is_infinite(result[n]) & !explains(x[word][n]) & !explains(y[word][n])
            }));
        }
    }

    #[inline(always)]
    fn note_overflow(&mut self, happened: [bool; N]) {
        let flag = |n: usize| (u32::from(happened[n]) * csr::FP_OVERFLOW) & self.mask[n];
        self.status = lanes(|n| self.status[n] | flag(n));
    }
}
