//! The commonest instructions of a replay, in the host's own arithmetic.
//!
//! That is the chip's as long as all values are finite. If one is not, nothing is written here,
//! and the instruction's [own definition](super::general) decides.

use super::Kept;
use super::dataflow::{Slot, Step};
use super::replay::{Slots, Team};
use crate::float::table_of;
use crate::threads::lanes;
use crate::vectors::{narrow, narrow_words, widen, widen_words};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, mask32x16, u16x32, u32x16};
use ipu_isa::{Op, csr};

/// What a slot holds.
type Words<S> = [u32x16<S>; 2];
type Floats<S> = [f32x16<S>; 2];

/// Closures would not be compiled for the host's vectors unless they were inlined.
macro_rules! both {
    (|$n:ident| $value:expr) => {
        [
            {
                let $n = 0;
                $value
            },
            {
                let $n = 1;
                $value
            },
        ]
    };
}

#[inline(always)]
fn floats<S: Simd>(words: Words<S>) -> Floats<S> {
    both!(|n| words[n].bitcast())
}

#[inline(always)]
fn bits<S: Simd>(floats: Floats<S>) -> Words<S> {
    both!(|n| floats[n].bitcast())
}

/// `None` if there is an infinity or a NaN among these f16.
#[inline(always)]
fn finite_halves<S: Simd, const N: usize>(all: [Words<S>; N]) -> Option<[Words<S>; N]> {
    let mut largest = u16x32::splat(all[0][0].simd, 0);
    for words in all.as_flattened() {
        largest = largest.max(words.bitcast::<u16x32<S>>() << 1);
    }
    if largest.simd_ge(0x7c00 << 1).any_true() { None } else { Some(all) }
}

#[inline(always)]
fn finite_floats<S: Simd, const N: usize>(all: [Words<S>; N]) -> Option<[Words<S>; N]> {
    let mut largest = u32x16::splat(all[0][0].simd, 0);
    for &words in all.as_flattened() {
        largest = largest.max(words << 1);
    }
    if largest.simd_ge(0x7f80_0000 << 1).any_true() { None } else { Some(all) }
}

#[inline(always)]
fn larger<S: Simd>(x: f32x16<S>, y: f32x16<S>) -> f32x16<S> {
    x.simd_gt(y).select(x, y)
}

#[inline(always)]
fn smaller<S: Simd>(x: f32x16<S>, y: f32x16<S>) -> f32x16<S> {
    x.simd_lt(y).select(x, y)
}

/// All ones where a comparison holds.
#[inline(always)]
fn ones<S: Simd>(simd: S, holds: mask32x16<S>) -> u32x16<S> {
    holds.select(u32x16::splat(simd, u32::MAX), u32x16::splat(simd, 0))
}

/// Integers that compare as these f16 do.
#[inline(always)]
fn ranks<S: Simd>(words: u32x16<S>) -> i16x32<S> {
    let halves: i16x32<S> = words.bitcast();
    let signs = halves >> 15;
    ((halves & 0x7fff) ^ signs) - signs
}

/// The f16 of 16 words, in the order in which they lie.
#[inline(always)]
fn in_order<S: Simd>(simd: S, words: u32x16<S>) -> Floats<S> {
    let (first, second) = words.bitcast::<u16x32<S>>().split();
    [widen(simd, first), widen(simd, second)]
}

#[inline(always)]
fn sum_of<S: Simd>(simd: S, team: &Team, sum: usize) -> Floats<S> {
    both!(|n| f32x16::from_slice(simd, &team.sums[sum][16 * n..][..16]))
}

#[inline(always)]
fn set_sum<S: Simd>(team: &mut Team, sum: usize, new: Floats<S>) {
    team.sums[sum] = bytemuck::cast([*new[0], *new[1]]);
}

#[inline(always)]
fn add_to_sum<S: Simd>(simd: S, team: &mut Team, sum: usize, term: Floats<S>) {
    let held = sum_of(simd, team, sum);
    set_sum(team, sum, both!(|n| held[n] + term[n]));
}

/// `None` if it has done nothing.
#[inline(always)]
pub(super) fn execute<S: Simd>(
    simd: S,
    (op, it): (Op, &Kept),
    step: &Step<Slot>,
    slots: &mut Slots,
    team: &mut Team,
) -> Option<()> {
    macro_rules! read {
        ($place:expr) => {{
            let words = &slots[usize::from(step.reads[$place])];
            both!(|n| u32x16::from_slice(simd, &words[16 * n..][..16]))
        }};
    }
    macro_rules! give {
        ($results:expr) => {{
            for (words, slot) in $results.iter().zip(step.writes) {
                slots[usize::from(slot)] = bytemuck::cast([*words[0], *words[1]]);
            }
        }};
    }
    // Each of these gives one word of the result, from that word of each operand.
    macro_rules! of_words {
        ($word:expr, |$x:ident, $y:ident| $value:expr) => {{
            let (x, y) = (read!($word), read!(2 + $word));
            both!(|n| {
                let ($x, $y) = (x[n], y[n]);
                $value
            })
        }};
    }
    macro_rules! of_f32 {
        ($word:expr, |$x:ident, $y:ident| $value:expr) => {
            of_words!($word, |x, y| {
                let ($x, $y): (f32x16<S>, f32x16<S>) = (x.bitcast(), y.bitcast());
                $value.bitcast::<u32x16<S>>()
            })
        };
    }
    macro_rules! of_f16 {
        ($word:expr, |$x:ident, $y:ident| $value:expr) => {
            of_words!($word, |x, y| {
                let (x, y) = (in_order(simd, x), in_order(simd, y));
                let [first, second] = both!(|n| {
                    let ($x, $y) = (x[n], y[n]);
                    narrow(simd, $value)
                });
                first.combine(second).bitcast::<u32x16<S>>()
            })
        };
    }
    // An operand that is not finite shows in the result.
    macro_rules! arithmetic {
        ($of:ident, $finite:ident, [$($word:literal),*], |$x:ident, $y:ident| $value:expr) => {
            give!($finite([$($of!($word, |$x, $y| $value)),*])?)
        };
    }
    macro_rules! choice {
        ($of:ident, $finite:ident, [$($word:literal),*], |$x:ident, $y:ident| $value:expr) => {{
            $finite([$(read!($word), read!(2 + $word)),*])?;
            give!([$($of!($word, |$x, $y| $value)),*])
        }};
    }
    macro_rules! of_ranks {
        ($word:expr, |$x:ident, $y:ident| $holds:expr) => {
            of_words!($word, |x, y| {
                let ($x, $y) = (ranks(x), ranks(y));
                let holds = $holds.select(u16x32::splat(simd, u16::MAX), u16x32::splat(simd, 0));
                holds.bitcast::<u32x16<S>>()
            })
        };
    }
    use Op::*;
    match op {
        F16v2add => arithmetic!(of_f16, finite_halves, [0], |x, y| x + y),
        F16v4add => arithmetic!(of_f16, finite_halves, [0, 1], |x, y| x + y),
        F16v2sub => arithmetic!(of_f16, finite_halves, [0], |x, y| x - y),
        F16v4sub => arithmetic!(of_f16, finite_halves, [0, 1], |x, y| x - y),
        F16v2mul => arithmetic!(of_f16, finite_halves, [0], |x, y| x * y),
        F16v4mul => arithmetic!(of_f16, finite_halves, [0, 1], |x, y| x * y),
        F16v4max => choice!(of_f16, finite_halves, [0, 1], |x, y| larger(x, y)),
        F16v4min => choice!(of_f16, finite_halves, [0, 1], |x, y| smaller(x, y)),
        F16v4cmpne => choice!(of_ranks, finite_halves, [0, 1], |x, y| !x.simd_eq(y)),
        F16v4cmplt => choice!(of_ranks, finite_halves, [0, 1], |x, y| x.simd_lt(y)),
        F16v4cmpgt => choice!(of_ranks, finite_halves, [0, 1], |x, y| x.simd_gt(y)),
        F16v4clamp => {
            let [x0, x1, bounds] = finite_halves([read!(0), read!(1), read!(2)])?;
            let [least, most] = widen_words(simd, bounds);
            give!(both!(|word| {
                let x = widen_words(simd, [x0, x1][word]);
                let kept = both!(|half| both!(|n| smaller(larger(x[half][n], least[n]), most[n])));
                narrow_words(simd, kept)
            }))
        }
        F16v2exp | F16v2tanh | F16v2sigm => {
            let table = table_of(op)?;
            finite_halves([read!(0)])?;
            let x: &[u16; 64] = bytemuck::cast_ref(&slots[usize::from(step.reads[0])]);
            let results: [u16; 64] = lanes(|n| table[usize::from(x[n])]);
            let results: [[u32; 16]; 2] = bytemuck::cast(results);
            give!(finite_halves([both!(|n| results[n].simd_into(simd))])?)
        }
        F32add => arithmetic!(of_f32, finite_floats, [0], |x, y| x + y),
        F32v2add => arithmetic!(of_f32, finite_floats, [0, 1], |x, y| x + y),
        F32sub => arithmetic!(of_f32, finite_floats, [0], |x, y| x - y),
        F32v2sub => arithmetic!(of_f32, finite_floats, [0, 1], |x, y| x - y),
        F32mul => arithmetic!(of_f32, finite_floats, [0], |x, y| x * y),
        F32v2mul => arithmetic!(of_f32, finite_floats, [0, 1], |x, y| x * y),
        F32min => choice!(of_f32, finite_floats, [0], |x, y| smaller(x, y)),
        F32cmpne => choice!(of_f32, finite_floats, [0], |x, y| ones(simd, !x.simd_eq(y))),
        F32v2cmpgt => choice!(of_f32, finite_floats, [0, 1], |x, y| ones(simd, x.simd_gt(y))),
        F32max => choice!(of_f32, finite_floats, [0], |x, y| larger(x, y)),
        F32v2max => choice!(of_f32, finite_floats, [0, 1], |x, y| larger(x, y)),
        F32v2cmpne => choice!(of_f32, finite_floats, [0, 1], |x, y| ones(simd, !x.simd_eq(y))),
        F32v2clamp => {
            let [x0, x1, least, most] = finite_floats([read!(0), read!(1), read!(2), read!(3)])?;
            let (x, least, most) = ([floats(x0), floats(x1)], floats(least), floats(most));
            give!(both!(|word| bits(both!(|n| smaller(larger(x[word][n], least[n]), most[n])))))
        }
        And64 => give!(both!(|word| of_words!(word, |x, y| x & y))),
        Andc64 => give!(both!(|word| of_words!(word, |x, y| x & !y))),
        Or64 => give!(both!(|word| of_words!(word, |x, y| x | y))),
        Sort4x16lo => give!([of_words!(0, |x, y| x & 0xffff | y << 16)]),
        Sort4x16hi => give!([of_words!(0, |x, y| x >> 16 | y & 0xffff_0000)]),
        F16tof32 | F16v2tof32 => {
            let [lower, upper] = widen_words(simd, finite_halves([read!(0)])?[0]);
            give!([bits(lower), bits(upper)])
        }
        F32v2tof16 => {
            give!(finite_halves([narrow_words(simd, both!(|n| floats(read!(n))))])?)
        }
        F32v4tof16 => give!(finite_halves(both!(|word| {
            narrow_words(simd, both!(|n| floats(read!(2 * word + n))))
        }))?),
        F16v4acc => {
            for (word, words) in finite_halves([read!(0), read!(1)])?.into_iter().enumerate() {
                let [lower, upper] = widen_words(simd, words);
                add_to_sum(simd, team, 2 * word, lower);
                add_to_sum(simd, team, 2 * word + 1, upper);
            }
        }
        F16v8acc => {
            let all = finite_halves([read!(0), read!(1), read!(2), read!(3)])?;
            for (word, words) in all.into_iter().enumerate() {
                let [lower, upper] = widen_words(simd, words);
                add_to_sum(simd, team, 2 * word, lower);
                add_to_sum(simd, team, 2 * word + 1, upper);
            }
        }
        F16v2gina => {
            let held = narrow_words(simd, both!(|n| sum_of(simd, team, n)));
            let [held, new] = finite_halves([held, read!(0)])?;
            let [lower, upper] = widen_words(simd, new);
            team.sums.copy_within(2.., 0);
            set_sum(team, 6, lower);
            set_sum(team, 7, upper);
            give!([held])
        }
        F32v2gina if it.decoded.fields[2].value == 0 => {
            let [x0, x1, held @ ..] = finite_floats([
                read!(0),
                read!(1),
                bits(sum_of(simd, team, 0)),
                bits(sum_of(simd, team, 1)),
            ])?;
            team.sums.copy_within(2.., 0);
            set_sum(team, 6, floats(x0));
            set_sum(team, 7, floats(x1));
            give!(held)
        }
        F16v4gacc => give!(finite_halves(both!(|word| {
            narrow_words(simd, both!(|n| sum_of(simd, team, 2 * word + n)))
        }))?),
        F16v4cmac => {
            let all = finite_halves([read!(0), read!(1), read!(2), read!(3)])?;
            for sum in 0..2 {
                let ([a, b], [c, d]) =
                    (widen_words(simd, all[sum]), widen_words(simd, all[2 + sum]));
                add_to_sum(simd, team, sum, both!(|n| a[n] * c[n] + b[n] * d[n]));
            }
        }
        Uget if it.decoded.fields[1].value == u32::from(csr::FP_STS) => {
            slots[usize::from(step.writes[0])] = team.status
        }
        // A recorded `uput` has one value for all tiles.
        Uput if it.decoded.fields[0].value == u32::from(csr::FP_CLR) => {
            let cleared = slots[usize::from(step.reads[0])][0];
            if cleared & csr::FP_CLR_ACCUMULATORS != 0 {
                team.sums = [[0.0; _]; _];
            }
            team.status = lanes(|n| team.status[n] & !cleared);
        }
        _ => return None,
    }
    Some(())
}
