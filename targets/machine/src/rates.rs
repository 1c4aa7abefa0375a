//! How fast a target's units are.

use serde::{Deserialize, Serialize};

/// The fabric. Each tile sends one word a cycle, and receives one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    /// The unit of every transfer: 1, 2 or 4.
    pub word_bytes: u32,
    /// What moves in a cycle when tiles 2k and 2k + 1 receive one stream.
    pub paired_word_bytes: u32,
    /// A longer run is cut into several.
    pub longest_transfer_words: u32,
    /// What every exchange costs, from when the last tile arrives.
    pub barrier_cycles: u32,
    /// The mean of the routes, for estimates. A schedule follows each route's own.
    pub latency_cycles: u32,
    /// A run holds its sender and its receivers for at least so long.
    pub control_cycles: u32,
}

impl Exchange {
    /// From the last tile's `sync` until all go on. The rest of `barrier_cycles` is the code around it.
    pub fn sync_cycles(&self) -> u64 {
        self.barrier_cycles.saturating_sub(CODE_AROUND_SYNC_CYCLES).max(1).into()
    }
}

/// On six workers. A test holds it against the runtime.
const CODE_AROUND_SYNC_CYCLES: u32 = 75;

/// What carries inputs and outputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    /// In either direction. It only turns bytes into an estimate of time.
    pub bytes_per_second: u64,
}

/// The matrix unit. It holds one panel of weights, and rows stream through it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amp {
    /// Sums that a panel gives for each row. An f16 product with f32 sums has half as many.
    pub columns: usize,
    /// In bytes, for both inputs and the output.
    pub alignment: u32,
    /// For f8 operands, of either format.
    pub f8: AmpMode,
    /// For f16 operands, with sums of either width.
    pub f16: AmpMode,
    /// For f32 operands.
    pub f32: AmpMode,
    /// From Graphcore's SDK. Without them, code holds stand-ins and cannot run on a card.
    pub flags: Option<Flags>,
}

/// The values of the matrix unit's flags, by phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Flags {
    /// `TAMP_F16V4_E4_P0` to `P3`, which f8 shares.
    pub f16: [u8; 4],
    /// `TAMP_F32_E4_P0` to `P7`.
    pub f32: [u8; 8],
}

impl Flags {
    pub(crate) fn checked(&self) -> Result<ipu_isa::AmpFlags, ipu_isa::AmpFlagsError> {
        ipu_isa::AmpFlags::new(self.f16, self.f32)
    }
}

/// The matrix unit's panel and rate, for one type of operand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmpMode {
    /// Summed elements in a panel.
    pub depth: usize,
    /// To stream one row past a panel.
    pub row_cycles: u64,
}

/// Rough overheads, in cycles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Estimates {
    /// Of a call.
    pub launch_cycles: u64,
    /// Of one more pass over a row.
    pub pass_cycles: u64,
    /// Of a product and the sum of its partial results.
    pub product_cycles: u64,
}

/// The issue slots of arithmetic, for each element type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlotsByType {
    /// For half precision.
    pub f16: Slots,
    /// For single precision.
    pub f32: Slots,
}

/// Issue slots for one group of elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slots {
    /// Add, subtract, or compare or select within the registers of one lane.
    pub simple: u64,
    /// `a · b`
    pub multiply: u64,
    /// `a / b`
    pub divide: u64,
    /// A conversion into this type.
    pub cast: u64,
    /// The square root.
    pub sqrt: u64,
    /// The exponential, to the base e.
    pub exp: u64,
    /// The hyperbolic tangent.
    pub tanh: u64,
    /// Gauss's error function.
    pub erf: u64,
    /// `a` to the power `b`.
    pub pow: u64,
    /// GELU in its form with `erf`.
    pub gelu: u64,
    /// GELU as approximated with `tanh`.
    pub gelu_tanh: u64,
    /// The natural logarithm.
    pub log: u64,
    /// `1 / (1 + exp(-x))`
    pub sigmoid: u64,
    /// Rounding towards minus infinity.
    pub floor: u64,
    /// The larger or the smaller of two, keeping a NaN.
    pub extreme: u64,
    /// A comparison, with its results packed into bytes.
    pub compare: u64,
    /// A choice by bools, which are first unpacked.
    pub select: u64,
}
