//! The host's own vector instructions, for what its compiler would not find by itself.
//!
//! These conversions are IEEE 754's. They agree with the chip's wherever all values are finite.

use crate::numbers::F16;
use crate::overflow::Halves;
use crate::threads::lanes;
use fearless_simd::prelude::*;
use fearless_simd::{Level, f32x16, u16x16, u16x32, u32x16};

/// Scratch space in which no vector straddles the host's cache lines. It only grows.
#[derive(Default)]
pub(crate) struct Room<T>(Vec<T>);

impl<T: Copy + Default> Room<T> {
    /// They hold whatever their last user left.
    #[inline(always)]
    pub fn first(&mut self, count: usize) -> &mut [T] {
        let slack = 64 / size_of::<T>();
        if self.0.len() < count + slack {
            self.0.resize(count + slack, T::default());
        }
        let skipped = self.0.as_ptr().align_offset(64).min(slack);
        &mut self.0[skipped..][..count]
    }
}

/// Each kind that this host has, the best first.
pub(crate) fn levels() -> impl Iterator<Item = Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let between = best.as_avx512().and(best.as_avx2()).map(Level::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    let between = None;
    [Some(best), between, Some(Level::baseline())].into_iter().flatten()
}

#[inline(always)]
pub(crate) fn widen<S: Simd>(simd: S, halves: u16x16<S>) -> f32x16<S> {
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(it) => x86::widen_512(it, *halves).simd_into(simd),
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(it) => x86::widen_256(it, *halves).simd_into(simd),
        _ => widen_plainly(*halves).simd_into(simd),
    }
}

/// Rounds to nearest, ties to even. What is too large gives an infinity.
#[inline(always)]
pub(crate) fn narrow<S: Simd>(simd: S, floats: f32x16<S>) -> u16x16<S> {
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(it) => x86::narrow_512(it, *floats).simd_into(simd),
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(it) => x86::narrow_256(it, *floats).simd_into(simd),
        _ => narrow_plainly(*floats).simd_into(simd),
    }
}

#[inline(never)]
fn widen_plainly(halves: [u16; 16]) -> [f32; 16] {
    lanes(|n| Halves::Ieee.format().widen(halves[n].into()))
}

#[inline(never)]
fn narrow_plainly(floats: [f32; 16]) -> [u16; 16] {
    lanes(|n| F16.narrow(floats[n]) as u16)
}

/// The lower halves of two vectors of words, and then the upper ones.
#[inline(always)]
pub(crate) fn widen_words<S: Simd>(simd: S, [a, b]: [u32x16<S>; 2]) -> [[f32x16<S>; 2]; 2] {
    let (a, b): (u16x32<S>, u16x32<S>) = (a.bitcast(), b.bitcast());
    let (lower, upper) = (a.unzip_low(b).split(), a.unzip_high(b).split());
    [[widen(simd, lower.0), widen(simd, lower.1)], [widen(simd, upper.0), widen(simd, upper.1)]]
}

/// The reverse of [`widen_words`].
#[inline(always)]
pub(crate) fn narrow_words<S: Simd>(
    simd: S,
    [lower, upper]: [[f32x16<S>; 2]; 2],
) -> [u32x16<S>; 2] {
    let lower = narrow(simd, lower[0]).combine(narrow(simd, lower[1]));
    let upper = narrow(simd, upper[0]).combine(narrow(simd, upper[1]));
    [lower.zip_low(upper).bitcast(), lower.zip_high(upper).bitcast()]
}

/// Takes the words as 16 rows of `N`, and gives their columns.
#[inline(always)]
pub(crate) fn transposed<S: Simd, const N: usize>(words: [u32x16<S>; N]) -> [u32x16<S>; N] {
    const { assert!(N == 8 || N == 16) };
    let words = unzipped(unzipped(unzipped(words)));
    if N == 16 { unzipped(words) } else { words }
}

/// The words at even places, and then those at odd ones.
#[inline(always)]
fn unzipped<S: Simd, const N: usize>(words: [u32x16<S>; N]) -> [u32x16<S>; N] {
    let mut parted = words;
    for pair in 0..N / 2 {
        parted[pair] = words[2 * pair].unzip_low(words[2 * pair + 1]);
        parted[N / 2 + pair] = words[2 * pair].unzip_high(words[2 * pair + 1]);
    }
    parted
}

#[inline(always)]
pub(crate) fn words_of<S: Simd>(simd: S, bytes: &[u8; 64]) -> u32x16<S> {
    bytemuck::cast::<_, [u32; 16]>(*bytes).simd_into(simd)
}

#[inline(always)]
pub(crate) fn halves_of<S: Simd>(simd: S, bytes: &[u8; 32]) -> u16x16<S> {
    bytemuck::cast::<_, [u16; 16]>(*bytes).simd_into(simd)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use bytemuck::cast;
    use fearless_simd::prelude::*;
    use fearless_simd::{f32x16, kernel};
    use std::arch::x86_64::*;

    kernel!(
        #[inline(always)]
        pub fn widen_512(simd: Avx512, halves: [u16; 16]) -> [f32; 16] {
            *f32x16::simd_from(simd, _mm512_cvtph_ps(cast(halves)))
        }
    );
    kernel!(
        #[inline(always)]
        pub fn narrow_512(simd: Avx512, floats: [f32; 16]) -> [u16; 16] {
            let floats = f32x16::simd_from(simd, floats);
            cast(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(floats.into()))
        }
    );
    kernel!(
        #[inline(always)]
        pub fn widen_256(_simd: Avx2, halves: [u16; 16]) -> [f32; 16] {
            let [first, second]: [__m128i; 2] = cast(halves);
            cast([_mm256_cvtph_ps(first), _mm256_cvtph_ps(second)])
        }
    );
    kernel!(
        #[inline(always)]
        pub fn narrow_256(_simd: Avx2, floats: [f32; 16]) -> [u16; 16] {
            let [first, second]: [__m256; 2] = cast(floats);
            cast([
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(first),
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(second),
            ])
        }
    );
}
