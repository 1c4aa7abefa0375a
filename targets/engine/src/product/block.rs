//! Some rows of a product, whose sums stay in the host's registers through many panels of depth.

use crate::Halves;
use crate::amp::Row;
use crate::numbers::{F16, settled};
use crate::prefetch::Wanted;
use crate::threads::{keep_whole, lanes};
use crate::vectors::{halves_of, narrow, widen};
use bytemuck::bytes_of;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

/// Between so many, the host is told of some lines that the next call needs.
pub(super) const DEPTHS_A_TURN: usize = 4;
/// So many are done together where values are not finite.
const EXACT_ROWS: usize = 8;
/// The least size that rounds to an infinity in f16.
const OVERFLOWS_F16: f32 = 65520.0;

/// As many as the host has registers for.
#[inline(always)]
pub(super) fn most_rows<S: Simd>(_: S) -> usize {
    match <S::f32s as SimdBase<S>>::LEN {
        16 => 16,
        8 => 6,
        _ => 2,
    }
}

pub(super) struct Block<'b, const DEPTH: usize> {
    /// In the tile's memory.
    pub sums: &'b mut [u8],
    pub rows: usize,
    /// Whether the sums start from what is there.
    pub adds: bool,
    /// The rows of each panel. The bits of an f16 infinity have become an infinity.
    pub inputs: &'b [[f32; DEPTH]],
    pub weights: &'b [[Row; DEPTH]],
    pub halves: Halves,
}

/// `NARROW` sums are f16.
impl<const DEPTH: usize> Block<'_, DEPTH> {
    /// A row has 16 sums, but only 8 if they are f32 and the operands are f16.
    const ROW_BYTES: usize = if DEPTH == 8 { 64 } else { 32 };

    /// Says whether a sum overflowed.
    #[inline(always)]
    pub fn multiply<S: Simd, const NARROW: bool>(&mut self, simd: S, wanted: &mut Wanted) -> bool {
        macro_rules! by_rows {
            ($($rows:literal)*) => {
                match self.rows {
                    $($rows if const { $rows <= 2 || $rows <= <S::f32s as SimdBase<S>>::LEN } => {
                        self.if_finite::<S, NARROW, $rows>(simd, wanted)
                    })*
                    _ => false,
                }
            };
        }
        !by_rows!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16) && self.exactly::<S, NARROW>(simd)
    }

    /// Stores the sums if all are finite. Then nothing on the way to them was infinite either,
    /// and so the host's own conversions were the chip's.
    #[inline(never)]
    fn if_finite<S: Simd, const NARROW: bool, const ROWS: usize>(
        &mut self,
        simd: S,
        wanted: &mut Wanted,
    ) -> bool {
        simd.vectorize(
            #[inline(always)]
            || {
                let (size, stored) = (Self::ROW_BYTES, &mut self.sums[..ROWS * Self::ROW_BYTES]);
                let mut sums = [f32x16::splat(simd, 0.0); ROWS];
                if self.adds {
                    for row in 0..ROWS {
                        sums[row] = load::<S, NARROW>(simd, &stored[row * size..][..size]);
                    }
                }
                let mut turns = wanted.take(self.weights.len() * DEPTH / DEPTHS_A_TURN);
                let mut panels = self.inputs.as_chunks::<ROWS>().0.iter().zip(self.weights);
                while let Some((inputs, weights)) = panels.next() {
                    for (turn, weights) in weights.as_chunks::<DEPTHS_A_TURN>().0.iter().enumerate()
                    {
                        turns.fetch_some();
                        for (depth, &weights) in (turn * DEPTHS_A_TURN..).zip(weights) {
                            let weights = f32x16::simd_from(simd, weights);
                            for row in 0..ROWS {
                                let input = f32x16::splat(simd, inputs[row][depth % DEPTH]);
                                sums[row] = input.mul_add_precise(weights, sums[row]);
                            }
                        }
                    }
                    if NARROW && panels.len() > 0 {
                        for sums in &mut sums {
                            *sums = widen(simd, narrow(simd, *sums));
                        }
                    }
                }
                let mut largest = u32x16::splat(simd, 0);
                for sums in sums {
                    largest = largest.max(sums.abs().bitcast::<u32x16<S>>());
                }
                let bound = if NARROW { OVERFLOWS_F16 } else { f32::INFINITY };
                let are_finite = !largest.simd_ge(bound.to_bits()).any_true();
                if are_finite {
                    for row in 0..ROWS {
                        let stored = &mut stored[row * size..][..size];
                        match NARROW {
                            true => stored.copy_from_slice(bytes_of(&*narrow(simd, sums[row]))),
                            false => stored.copy_from_slice(&bytes_of(&*sums[row])[..size]),
                        }
                    }
                }
                are_finite
            },
        )
    }

    /// For any values. Says whether a sum overflowed.
    #[inline(never)]
    fn exactly<S: Simd, const NARROW: bool>(&mut self, simd: S) -> bool {
        simd.vectorize(
            #[inline(always)]
            || {
                let mut has_overflowed = false;
                for first in (0..self.rows).step_by(EXACT_ROWS) {
                    has_overflowed |= self.some_exactly::<S, NARROW>(simd, first);
                }
                has_overflowed
            },
        )
    }

    /// [`EXACT_ROWS`] from `first` on. The last row stands in for any that the block lacks.
    #[inline(always)]
    fn some_exactly<S: Simd, const NARROW: bool>(&mut self, simd: S, first: usize) -> bool {
        let (kind, size, mut has_overflowed) = (self.halves, Self::ROW_BYTES, false);
        let rows: [usize; EXACT_ROWS] = lanes(|row| (first + row).min(self.rows - 1));
        let operand = |x: f32| if DEPTH == 16 { kind.admit(x) } else { x };
        let mut sums = [f32x16::splat(simd, 0.0); EXACT_ROWS];
        for (sums, row) in sums.iter_mut().zip(rows).filter(|_| self.adds) {
            let held = *load::<S, NARROW>(simd, &self.sums[row * size..][..size]);
            *sums = lanes(|n| if NARROW { kind.admit(held[n]) } else { held[n] }).simd_into(simd);
        }
        for (inputs, weights) in self.inputs.chunks_exact(self.rows).zip(self.weights) {
            let mut lines = [[0.0; DEPTH]; EXACT_ROWS];
            for (line, row) in lines.iter_mut().zip(rows) {
                *line = lanes(|depth| operand(inputs[row][depth]));
                keep_whole(line);
            }
            for (depth, weights) in weights.iter().enumerate() {
                let weights = f32x16::simd_from(simd, lanes(|n| operand(weights[n])));
                for row in 0..EXACT_ROWS {
                    let input = f32x16::splat(simd, lines[row][depth]);
                    sums[row] = input.mul_add_precise(weights, sums[row]);
                }
            }
            for sums in &mut sums[..if NARROW { EXACT_ROWS } else { 0 }] {
                let rounded = widen(simd, narrow(simd, *sums));
                let overflows = rounded.abs().simd_eq(f32::INFINITY);
                let limits = f32x16::splat(simd, kind.limit()).copysign(rounded);
                *sums = overflows.select(limits, rounded);
                has_overflowed |= overflows.any_true();
            }
        }
        for (sums, stored) in sums.iter().zip(self.sums[first * size..].chunks_exact_mut(size)) {
            if NARROW {
                let halves: [u16; 16] = lanes(
                    #[inline(always)]
                    |n| F16.narrow(sums[n]) as u16,
                );
                stored.copy_from_slice(bytes_of(&halves));
            } else {
                let words: [u32; 16] = lanes(|n| settled(sums[n]));
                stored.copy_from_slice(&bytes_of(&words)[..size]);
            }
        }
        has_overflowed
    }
}

#[inline(always)]
fn load<S: Simd, const NARROW: bool>(simd: S, stored: &[u8]) -> f32x16<S> {
    if NARROW {
        return widen(simd, halves_of(simd, stored.try_into().expect("there are 16")));
    }
    let mut sums = Row::default();
    bytemuck::bytes_of_mut(&mut sums)[..stored.len()].copy_from_slice(stored);
    sums.simd_into(simd)
}
