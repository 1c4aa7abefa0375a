//! The two 8-bit float formats, and the host's conversions to and from them.

use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use strum::{Display, EnumIter, EnumString};

/// The scales that a tensor may have, and that a product's two may add up to.
pub const F8_SCALES: RangeInclusive<i8> = -32..=31;

const SIGN: u8 = 0x80;
/// The pattern of a negative zero, which these formats lack.
const NAN: u8 = SIGN;

/// Neither has an infinity or a negative zero.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumIter, EnumString, Serialize, Deserialize,
)]
pub enum F8Format {
    /// Four bits of exponent and three of mantissa: the more precise.
    #[strum(serialize = "f8E4M3FNUZ")]
    E4M3,
    /// Five bits of exponent and two of mantissa: the wider range.
    #[strum(serialize = "f8E5M2FNUZ")]
    E5M2,
}

impl F8Format {
    /// The stored ones, without the implicit leading 1.
    pub fn mantissa_bits(self) -> i32 {
        match self {
            Self::E4M3 => 3,
            Self::E5M2 => 2,
        }
    }

    /// The stored exponent of 1.0 at scale 0.
    pub fn bias(self) -> i32 {
        1 << (6 - self.mantissa_bits())
    }

    /// The largest value at scale 0.
    pub fn largest(self) -> f32 {
        self.decode(!SIGN, 0)
    }

    /// Exact: f32 holds every value at every scale.
    pub(crate) fn decode(self, bits: u8, scale: i8) -> f32 {
        if bits == NAN {
            return f32::NAN;
        }
        let (code, width) = (i32::from(bits & !SIGN), self.mantissa_bits());
        let binade = (code >> width).max(1);
        let steps = code - ((binade - 1) << width);
        let size = f64::from(steps) * power_of_two(binade - self.bias() - width + i32::from(scale));
        if bits & SIGN == 0 { size as f32 } else { -size as f32 }
    }

    /// Rounds to nearest, ties to even. A finite value saturates, and an infinity gives NaN.
    pub(crate) fn encode(self, value: f32, scale: i8) -> u8 {
        if !value.is_finite() {
            return NAN;
        }
        let (size, width) =
            (f64::from(value.abs()) * power_of_two(-i32::from(scale)), self.mantissa_bits());
        let exponent = ((size.to_bits() >> 52) as i32 - 1023).max(1 - self.bias());
        let steps = (size * power_of_two(width - exponent)).round_ties_even() as i32;
        let code = (((exponent + self.bias() - 1) << width) + steps).min((!SIGN).into()) as u8;
        if code != 0 && value < 0.0 { code | SIGN } else { code }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
