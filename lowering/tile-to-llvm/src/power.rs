//! `pow`, exact wherever the true result is a whole number that f32 holds.

use crate::arithmetic::Group;
use crate::emitter::Emitter;
use inkwell::FloatPredicate::{OEQ, OGE, OLT, UNE};
use ipu_nn::Binary::{Add, Div, Mul, Sub};
use ipu_nn::DType::F32;

/// Whole exponents of so many bits are multiplied out. Above them only a power of 2 can be exact.
const EXPONENT_BITS: i32 = 5;
/// The relative error of `exp2(y · log2(x))`, for a result of a few thousand.
const ROOT_ERROR: f64 = 1e-6;

impl<'c> Emitter<'c, '_> {
    /// A negative base needs a whole exponent, whose parity gives the sign.
    pub fn power(&self, x: Group<'c>, y: Group<'c>) -> Group<'c> {
        let (number, base) = (|value| self.constant(F32, value), self.magnitude(x));
        let logarithm = self.binary(Mul, F32, y, self.special("log2", F32, base));
        let estimate = self.special("exp2", F32, logarithm);
        let estimate = self.select(self.test(OEQ, base, number(1.0)), number(1.0), estimate);

        let is_short = self.test(OLT, self.magnitude(y), number(2f64.powi(EXPONENT_BITS)));
        let size = self.select(is_short, self.multiplied_out(base, y), estimate);
        let is_odd = self.is_fraction(self.binary(Mul, F32, y, number(0.5)));
        let signed = self.negate_where(self.test(OLT, x, number(0.0)), size);
        // A zero has a sign too.
        let of_zero =
            self.select(self.test(OLT, y, number(0.0)), self.binary(Div, F32, number(1.0), x), x);
        let signed = self.select(self.test(OEQ, x, number(0.0)), of_zero, signed);
        let of_whole = self.select(is_odd, signed, size);

        let root = self.select(
            self.test(OLT, x, number(0.0)),
            number(f64::NAN),
            self.snapped(estimate, y),
        );
        let root = self.select(self.test(OEQ, x, number(f64::NEG_INFINITY)), estimate, root);
        self.select(self.is_fraction(y), root, of_whole)
    }

    pub fn floor(&self, x: Group<'c>) -> Group<'c> {
        self.call_on_group("llvm.floor.v4f32", F32, x)
    }

    fn is_fraction(&self, x: Group<'c>) -> Group<'c> {
        self.test(UNE, x, self.floor(x))
    }

    /// By squaring. For a constant `y`, LLVM leaves only the products that count.
    fn multiplied_out(&self, base: Group<'c>, y: Group<'c>) -> Group<'c> {
        let one = self.constant(F32, 1.0);
        let (mut power, mut left) = (one, self.magnitude(y));
        for bit in (0..EXPONENT_BITS).rev() {
            let worth = self.constant(F32, 2f64.powi(bit));
            let is_set = self.test(OGE, left, worth);
            left = self.select(is_set, self.binary(Sub, F32, left, worth), left);
            power = self.binary(Mul, F32, power, power);
            power = self.select(is_set, self.binary(Mul, F32, power, base), power);
        }
        self.select(
            self.test(OLT, y, self.constant(F32, 0.0)),
            self.binary(Div, F32, one, power),
            power,
        )
    }

    /// A square or a fourth root that is within its error of a whole number is that number.
    fn snapped(&self, root: Group<'c>, y: Group<'c>) -> Group<'c> {
        let number = |value| self.constant(F32, value);
        let whole = self.floor(self.binary(Add, F32, root, number(0.5)));
        let distance = self.magnitude(self.binary(Sub, F32, root, whole));
        let is_near = self.test(OLT, distance, self.binary(Mul, F32, root, number(ROOT_ERROR)));
        let is_other = self.is_fraction(self.binary(Mul, F32, y, number(4.0)));
        self.select(is_other, root, self.select(is_near, whole, root))
    }
}
