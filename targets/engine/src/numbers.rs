//! The chip's narrow floats.
//!
//! The conversions have no branches, so that the host does many lanes at once.

use std::hint::select_unpredictable;

/// A float narrower than f32, by its constants.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    fraction_bits: u32,
    /// The exponent of the least normal value.
    least_exponent: i32,
    pub largest: f32,
    sign: u32,
    nan: u32,
    /// What the bits of an f16 infinity stand for.
    infinity: f32,
}

pub(crate) const F16: Format = Format {
    fraction_bits: 10,
    least_exponent: -14,
    largest: 65504.0,
    sign: 0x8000,
    nan: 0x7e00,
    infinity: f32::NAN,
};
pub(crate) const F8_143: Format = Format {
    fraction_bits: 3,
    least_exponent: -7,
    largest: 240.0,
    sign: 0x80,
    nan: 0x80,
    infinity: f32::NAN,
};
pub(crate) const F8_152: Format = Format {
    fraction_bits: 2,
    least_exponent: -15,
    largest: 57344.0,
    sign: 0x80,
    nan: 0x80,
    infinity: f32::NAN,
};

/// What the bits of an f16 infinity would be as a number.
const F16_INFINITY: f32 = 65536.0;

#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(((exponent + 127) as u32) << 23)
}

#[inline(always)]
pub(crate) fn ones_if(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

/// The factor that a scale register stands for. It holds a signed number of 6 bits.
#[inline(always)]
pub(crate) fn scale_factor(register: u32) -> f32 {
    power_of_two((register << 26) as i32 >> 26)
}

/// Hosts differ in the bits of a NaN, and results must not.
#[inline(always)]
pub(crate) fn settled(x: f32) -> u32 {
    if x.is_nan() { 0x7fc0_0000 } else { x.to_bits() }
}

impl Format {
    #[inline(always)]
    fn rebias(self) -> u32 {
        ((self.least_exponent + 126) as u32) << 23
    }

    /// In f8 the one NaN has the bits of a negative zero.
    #[inline(always)]
    fn has_negative_zero(self) -> bool {
        self.nan != self.sign
    }

    #[inline(always)]
    pub fn reading_infinity_as(self, infinity: f32) -> Self {
        Self { infinity, ..self }
    }

    /// The value in the low bits of `bits`.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f32 {
        let magnitude = (bits & (self.sign - 1)) << (23 - self.fraction_bits);
        let normal = f32::from_bits(magnitude.wrapping_add(self.rebias()));
        let subnormal = f32::from_bits(normal.to_bits().wrapping_add(1 << 23))
            - power_of_two(self.least_exponent);
        // Each formula gives too much where the other holds.
        let size = if subnormal < normal { subnormal } else { normal }.to_bits();
        let size = size
            | match self.has_negative_zero() {
                true => ones_if(normal >= F16_INFINITY) & self.infinity.to_bits(),
                false => ones_if(bits & (2 * self.sign - 1) == self.nan) & f32::NAN.to_bits(),
            };
        f32::from_bits(size | (bits & self.sign) << self.sign.leading_zeros())
    }

    /// Rounds to nearest, ties to even. In f16, what is too large gives the bits of an infinity.
    /// In f8 it saturates, and an infinity gives NaN.
    #[inline(always)]
    pub fn narrow(self, x: f32) -> u32 {
        let (size, lost) = (x.abs(), 23 - self.fraction_bits);
        let bound = if self.has_negative_zero() { F16_INFINITY } else { self.largest };
        let bounded = if size < bound { size } else { bound };
        // Beside this number, an f32 has the spacing of the subnormals.
        let anchor = power_of_two(self.least_exponent + lost as i32);
        let subnormal = (bounded + anchor).to_bits().wrapping_sub(anchor.to_bits());
        let half_less_one = (1 << (lost - 1)) - 1 + (bounded.to_bits() >> lost & 1);
        let normal = bounded.to_bits().wrapping_sub(self.rebias()).wrapping_add(half_less_one);
        let is_small = bounded < power_of_two(self.least_exponent);
        let magnitude = select_unpredictable(is_small, subnormal, normal >> lost);
        let sign = x.to_bits() >> self.sign.leading_zeros() & self.sign;
        let sign = if self.has_negative_zero() || magnitude != 0 { sign } else { 0 };
        let has_value = if self.has_negative_zero() { !x.is_nan() } else { x.is_finite() };
        select_unpredictable(has_value, magnitude | sign, self.nan)
    }
}
