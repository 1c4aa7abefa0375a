//! A product's operands as f32. Their lines have `DEPTH` elements: 32 of f8, 16 of f16 or 8 of f32.

use crate::amp::Row;
use crate::numbers::Format;
use crate::threads::lanes;
use crate::vectors::{halves_of, transposed, widen, widen_words, words_of};
use fearless_simd::prelude::*;
use fearless_simd::u32x16;

/// A row of the input, and a column of the weights.
pub(super) const LINE_BYTES: usize = 32;

/// How to read f8.
#[derive(Clone, Copy)]
pub(super) struct Eights {
    pub format: Format,
    /// Of the product. It goes with the weights.
    pub factor: f32,
}

#[inline(always)]
pub(super) fn widen_inputs<S: Simd, const DEPTH: usize>(
    simd: S,
    f8: Format,
    stored: &[u8],
    wide: &mut [[f32; DEPTH]],
) {
    for (line, wide) in stored.as_chunks::<LINE_BYTES>().0.iter().zip(wide) {
        match DEPTH {
            32 => {
                for (to, &byte) in wide.iter_mut().zip(line) {
                    *to = f8.widen(byte.into());
                }
            }
            16 => widen(simd, halves_of(simd, line)).store_slice(wide),
            _ => bytemuck::cast_slice_mut(wide).copy_from_slice(line),
        }
    }
}

/// A panel holds each column's weights together, and the host wants each depth's.
/// Columns that it lacks become zeros.
#[inline(always)]
pub(super) fn widen_weights<S: Simd, const DEPTH: usize>(
    simd: S,
    f8: Eights,
    stored: &[u8],
    wide: &mut [Row; DEPTH],
) {
    let (stored, mut words) = (stored.as_chunks().0, [u32x16::splat(simd, 0); 8]);
    for (place, words) in words.iter_mut().enumerate() {
        *words = words_of(simd, stored.get(place).unwrap_or(&[0; 64]));
    }
    let words = transposed(words);
    for (&pair, rows) in words.as_chunks::<2>().0.iter().zip(wide.chunks_exact_mut(DEPTH / 4)) {
        match DEPTH {
            32 => {
                for (part, row) in rows.iter_mut().enumerate() {
                    let bytes = *(pair[part / 4] >> (part as u32 % 4 * 8));
                    *row = lanes(
                        #[inline(always)]
                        |column| f8.format.widen(bytes[column]) * f8.factor,
                    );
                }
            }
            16 => {
                let [lower, upper] = widen_words(simd, pair);
                rows.copy_from_slice(&[*lower[0], *upper[0], *lower[1], *upper[1]]);
            }
            _ => rows.copy_from_slice(&[bytemuck::cast(*pair[0]), bytemuck::cast(*pair[1])]),
        }
    }
}
