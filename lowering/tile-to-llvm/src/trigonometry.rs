//! Sine, cosine and inverse tangent in f32. The chip has an instruction for none of them.

use crate::arithmetic::Group;
use crate::emitter::Emitter;
use inkwell::FloatPredicate::{OGT, OLT};
use ipu_nn::Binary::{Add, Div, Mul, Sub};
use ipu_nn::DType::F32;
use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2, TAU};

/// Half of an f32's digits, so that the product of two such numbers is exact.
const DIGIT_BITS: i32 = 12;
/// `1/2π` in digits of that size, from 2⁻³ down. The last still matters to the largest f32.
const TURNS_PER_RADIAN: [u16; 14] = [
    0xa2f, 0x983, 0x6e4, 0xe44, 0x152, 0x9fc, 0x275, 0x7d1, 0xf53, 0x4dd, 0xc0d, 0xb62, 0x959,
    0x93c,
];
/// The last digits are too small for an f32, so they borrow this power of 2 from the angle.
const BORROWED: i32 = 64;

impl<'c> Emitter<'c, '_> {
    pub fn sine(&self, x: Group<'c>) -> Group<'c> {
        let (number, turns) = (|value| self.constant(F32, value), self.turns(x));
        let is_far = self.test(OGT, self.magnitude(turns), number(0.25));
        let half = self.negate_where(self.test(OLT, turns, number(0.0)), number(0.5));
        let turns = self.select(is_far, self.binary(Sub, F32, half, turns), turns);
        // A small angle keeps all its digits.
        let is_small = self.test(OLT, self.magnitude(x), number(FRAC_PI_2));
        self.sine_series(self.select(is_small, x, self.binary(Mul, F32, turns, number(TAU))))
    }

    pub fn cosine(&self, x: Group<'c>) -> Group<'c> {
        let left = self.binary(Sub, F32, self.constant(F32, 0.25), self.magnitude(self.turns(x)));
        self.sine_series(self.binary(Mul, F32, left, self.constant(F32, TAU)))
    }

    /// `x/2π` less the nearest whole number, after Payne and Hanek: every product is exact, and
    /// loses its whole turns before it is added.
    fn turns(&self, x: Group<'c>) -> Group<'c> {
        let op = |function, a, b| self.binary(function, F32, a, b);
        let times = |x, factor| op(Mul, x, self.constant(F32, factor));
        let fraction = |x| op(Sub, x, self.floor(op(Add, x, self.constant(F32, 0.5))));
        // Veltkamp's split, of an angle that is first made too small for it to overflow.
        let shrunk = times(x, 2f64.powi(-DIGIT_BITS - 1));
        let spread = times(shrunk, 2f64.powi(DIGIT_BITS) + 1.0);
        let high = op(Sub, spread, op(Sub, spread, shrunk));
        let halves = [high, op(Sub, shrunk, high)];
        let mut sum = self.constant(F32, 0.0);
        for (place, digit) in (0..).zip(TURNS_PER_RADIAN) {
            let exponent = -1 - DIGIT_BITS * place;
            let borrowed = if exponent < f32::MIN_EXP { BORROWED } else { 0 };
            let [high, low] = halves.map(|half| {
                let half = if borrowed == 0 { half } else { times(half, 2f64.powi(-borrowed)) };
                fraction(times(half, f64::from(digit) * 2f64.powi(exponent + borrowed)))
            });
            sum = fraction(op(Add, sum, op(Add, high, low)));
        }
        sum
    }

    /// For an angle of at most π/2.
    fn sine_series(&self, x: Group<'c>) -> Group<'c> {
        let next = |term: &mut f64, power: i32| {
            Some(std::mem::replace(term, -*term / f64::from((power + 1) * (power + 2))))
        };
        self.odd_series(x, &Vec::from_iter((1..14).step_by(2).scan(1.0, next)))
    }

    fn odd_series(&self, x: Group<'c>, terms: &[f64]) -> Group<'c> {
        self.binary(Mul, F32, x, self.polynomial(F32, self.binary(Mul, F32, x, x), terms))
    }

    /// Two identities bring the operand below `tan(π/8)`, where the series is short.
    pub fn inverse_tangent(&self, x: Group<'c>) -> Group<'c> {
        let (op, number) =
            (|function, a, b| self.binary(function, F32, a, b), |value| self.constant(F32, value));
        let (size, one) = (self.magnitude(x), number(1.0));
        let is_steep = self.test(OGT, size, one);
        let slope = self.select(is_steep, op(Div, one, size), size);
        let is_far = self.test(OGT, slope, number(SQRT_2 - 1.0));
        let near = self.select(is_far, op(Div, op(Sub, slope, one), op(Add, slope, one)), slope);
        let terms = Vec::from_iter((0..9).map(|it| (-1f64).powi(it) / f64::from(2 * it + 1)));
        let angle = self.odd_series(near, &terms);
        let angle = self.select(is_far, op(Add, angle, number(FRAC_PI_4)), angle);
        let angle = self.select(is_steep, op(Sub, number(FRAC_PI_2), angle), angle);
        let signed = self.negate_where(self.test(OLT, x, number(0.0)), angle);
        // A zero keeps its sign, and a NaN stays one.
        self.select(self.test(OGT, size, number(0.0)), signed, x)
    }
}
