//! The flags that tell the matrix unit which phase an instruction is.
//!
//! Their values are in Graphcore's SDK, and are not public. So assembly names
//! them, and a target supplies the numbers.

use crate::Op;
use itertools::Itertools;

const F16_PREFIX: &str = "TAMP_F16V4_E4_P";
const F8_PREFIX: &str = "TAMP_F8V8_E4_P";
const F32_PREFIX: &str = "TAMP_F32_E4_P";

/// The values of `TAMP_F16V4_E4_P0` to `P3`, which the f8 names share, and of `TAMP_F32_E4_P0` to `P7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AmpFlags {
    f16: [u8; 4],
    f32: [u8; 8],
    stand_ins: bool,
}

/// Values that cannot be the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AmpFlagsError {
    /// The field has six bits.
    #[error("the AMP flag {0} does not fit in 6 bits")]
    TooLarge(u8),
    /// Two phases of one type could not be told apart.
    #[error("two phases have the AMP flag {0}")]
    Repeated(u8),
}

impl AmpFlags {
    /// NOT the chip's values: each is just the number of its phase. Code that holds them
    /// runs on the simulator, and would compute nonsense on a card.
    pub const STAND_INS: Self =
        Self { f16: [0, 1, 2, 3], f32: [0, 1, 2, 3, 4, 5, 6, 7], stand_ins: true };

    /// The real values, by phase.
    pub fn new(f16: [u8; 4], f32: [u8; 8]) -> Result<Self, AmpFlagsError> {
        for phases in [&f16[..], &f32] {
            if let Some(&value) = phases.iter().find(|&&value| value >= 64) {
                return Err(AmpFlagsError::TooLarge(value));
            } else if let Some(&value) = phases.iter().duplicates().next() {
                return Err(AmpFlagsError::Repeated(value));
            }
        }
        Ok(Self { f16, f32, stand_ins: false })
    }

    /// Whether these are [`AmpFlags::STAND_INS`].
    pub fn are_stand_ins(&self) -> bool {
        self.stand_ins
    }

    /// The flags of each phase of an AMP instruction: eight for f32 inputs, and else four.
    pub fn phases(&self, op: Op) -> &[u8] {
        if prefix(op) == F32_PREFIX { &self.f32 } else { &self.f16 }
    }

    /// The phase that `value` selects in `op`.
    pub fn phase(&self, op: Op, value: u8) -> Option<usize> {
        self.phases(op).iter().position(|&flags| flags == value)
    }

    /// What assembly calls the flags of a phase of `op`.
    pub fn phase_name(op: Op, phase: usize) -> String {
        format!("{}{phase}", prefix(op))
    }

    pub(crate) fn name(&self, op: Op, value: u8) -> Option<String> {
        self.phase(op, value).map(|phase| Self::phase_name(op, phase))
    }

    pub(crate) fn value(&self, name: &str) -> Option<u8> {
        let (prefix, digit) = name.split_at_checked(name.len().checked_sub(1)?)?;
        let phases: &[u8] = match prefix {
            F16_PREFIX | F8_PREFIX => &self.f16,
            F32_PREFIX => &self.f32,
            _ => return None,
        };
        phases.get(digit.parse::<usize>().ok()?).copied()
    }
}

fn prefix(op: Op) -> &'static str {
    match op {
        Op::F32sisoamp | Op::F32sisov2amp => F32_PREFIX,
        Op::F8v8hihov4amp => F8_PREFIX,
        _ => F16_PREFIX,
    }
}
