//! How fast a target's units are.

use serde::{Deserialize, Serialize};
use std::num::NonZeroU64;

/// The fabric. Each tile sends one word a cycle, and receives one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// From the end of a send until its last word has been received.
    pub latency_cycles: u32,
    /// The supervisor's work to receive one run, and to send one. It overlaps the payload.
    pub control_cycles: u32,
    /// The supervisor's work to send one run.
    pub send_control_cycles: u32,
    /// The sizes of the parts of an exchange program.
    pub program: ProgramBytes,
}

/// What an exchange adds to a tile's code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgramBytes {
    pub phase: u32,
    pub send: u32,
    /// Added to a send of more than `long_send_words`.
    pub long_send: u32,
    pub long_send_words: u32,
    pub receive: u32,
    /// Added to a receive that does not continue the last one.
    pub new_pointer: u32,
}

/// The matrix unit. It holds one panel of weights, and rows stream through it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Amp {
    /// Sums that a panel gives for each row. An f16 product with f32 sums has half as many.
    pub columns: usize,
    /// Paid once for each call.
    pub launch_cycles: u64,
    /// Paid for each panel, besides its rows.
    pub panel_cycles: u64,
    /// Added for each panel that is loaded from outside the interleaved region.
    pub standard_memory_panel_cycles: u64,
    /// In bytes, for both inputs and the output.
    pub alignment: u32,
    /// How far the unit reads past the last row.
    pub overread_bytes: u32,
    /// For f8 operands, of either format.
    pub f8: AmpMode,
    /// For f16 operands, with sums of either width.
    pub f16: AmpMode,
    /// For f32 operands.
    pub f32: AmpMode,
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

/// The cycles of a kernel, as fitted to hardware.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Formula {
    launch: u64,
    row: u64,
    steps: Vec<Step>,
    ragged: Option<Ragged>,
}

/// A slower loop, for a width that is not a whole number of blocks. The workers
/// take blocks in turn, and the next in turn takes the tail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ragged {
    launch: u64,
    workers: NonZeroU64,
    block: Step,
    tail: Step,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    cycles: u64,
    per: u64,
}

impl Formula {
    /// One launch over `rows` rows. `width` is in the unit that [`Formulas`] gives.
    pub fn cycles(&self, rows: u64, width: u64) -> u64 {
        if let Some(ragged) = self.ragged.as_ref().filter(|it| !width.is_multiple_of(it.block.per))
        {
            return ragged.launch + rows * (self.row + ragged.busiest_worker(width));
        }
        let steps: u64 = self.steps.iter().map(|step| step.cycles * width.div_ceil(step.per)).sum();
        self.launch + rows * (self.row + steps)
    }
}

impl Ragged {
    fn busiest_worker(&self, width: u64) -> u64 {
        let (blocks, workers) = (width / self.block.per, self.workers.get());
        let tail = self.tail.cycles * (width % self.block.per).div_ceil(self.tail.per);
        (self.block.cycles * blocks.div_ceil(workers))
            .max(self.block.cycles * (blocks / workers) + tail)
    }
}

/// Widths count f16 elements, but bytes for the copies and `zero`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Formulas {
    /// The elementwise sum of two inputs.
    pub add: Formula,
    /// GELU of one input, as a single row.
    pub gelu: Formula,
    /// GELU of the sum of two inputs.
    pub bias_gelu: Formula,
    /// f32 to f16.
    pub narrow: Formula,
    /// From f16, in the same order.
    pub to_f8: Formula,
    /// From f16, making one panel of two.
    pub to_f8_panels: Formula,
    /// The same two, between separate memory elements.
    pub paced_to_f8: Formula,
    /// `to_f8_panels`, between separate memory elements.
    pub paced_to_f8_panels: Formula,
    /// GELU of one input, stored as f8.
    pub gelu_to_f8: Formula,
    /// GELU of the sum of two inputs, stored as f8.
    pub bias_gelu_to_f8: Formula,
    /// A layer norm of one input.
    pub layer_norm: Formula,
    /// A layer norm of the sum of two inputs.
    pub add_layer_norm: Formula,
    /// A layer norm of one input, less the loop of its last pass.
    pub norm_statistics: Formula,
    /// The same, less its pass for the mean.
    pub centred_statistics: Formula,
    /// A copy of a single row.
    pub copy: Formula,
    /// A copy of several rows. It also prices a `zero` that is not one whole row.
    pub strided_copy: Formula,
    /// Clearing a single row of whole groups.
    pub zero: Formula,
}

/// The overheads of kernels that are priced by their issue slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loops {
    /// Paid once for each call.
    pub launch_cycles: u64,
    /// Setting up a row that the workers share.
    pub row_cycles: u64,
    /// Launching the workers on one pass over a row, and combining their results.
    pub fan_out_cycles: u64,
    /// Setting up a row that one worker has to itself.
    pub worker_row_slots: u64,
    /// What one slot loads or stores.
    pub load_bytes: u64,
    /// Moving one element alone.
    pub shuffle_slots: u64,
    /// Checking an index and finding its row.
    pub lookup_slots: u64,
    /// Scaling a group of f32 and narrowing it to f16 so that it can be rounded again.
    pub round_to_odd_slots: u64,
    /// The loop that adds up partial results.
    pub sum: SumLoop,
}

/// The sum of partial results. In one step a worker adds up `step_bytes` of each term.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SumLoop {
    pub launch_cycles: u64,
    pub step_bytes: u64,
    pub step_slots: u64,
    pub term_slots: u64,
}

/// The issue slots of arithmetic, for each element type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlotsByType {
    /// For either format. Nothing computes in f8, so only `cast` is needed.
    pub f8: Slots,
    /// For half precision.
    pub f16: Slots,
    /// For single precision.
    pub f32: Slots,
    /// For bools.
    pub i1: Slots,
    /// For signed and unsigned 32-bit integers alike.
    pub i32: Slots,
    /// For 64-bit integers.
    pub i64: Slots,
}

/// Issue slots for one group of elements. Integers have none of the functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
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
