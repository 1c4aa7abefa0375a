//! How fast a target's units are.

use serde::{Deserialize, Serialize};
use std::num::NonZeroU64;

/// The fabric. Each tile sends one word a cycle, and receives one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exchange {
    pub word_bytes: u32,
    /// What moves in a cycle when tiles 2k and 2k + 1 receive one stream.
    pub paired_word_bytes: u32,
    pub longest_transfer_words: u32,
    pub barrier_cycles: u32,
    pub latency_cycles: u32,
    /// The supervisor's work to receive one run, and to send one. It overlaps the payload.
    pub control_cycles: u32,
    pub send_control_cycles: u32,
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
    pub columns: usize,
    pub launch_cycles: u64,
    pub panel_cycles: u64,
    /// Added for each panel that is loaded from outside the interleaved region.
    pub standard_memory_panel_cycles: u64,
    pub alignment: u32,
    /// How far the unit reads past the last row.
    pub overread_bytes: u32,
    pub f8: AmpMode,
    pub f16: AmpMode,
    pub f32: AmpMode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmpMode {
    /// Summed elements in a panel.
    pub depth: usize,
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
    pub add: Formula,
    pub gelu: Formula,
    pub bias_gelu: Formula,
    /// f32 to f16.
    pub narrow: Formula,
    /// From f16, in the same order.
    pub to_f8: Formula,
    /// From f16, making one panel of two.
    pub to_f8_panels: Formula,
    /// The same two, between separate memory elements.
    pub paced_to_f8: Formula,
    pub paced_to_f8_panels: Formula,
    pub gelu_to_f8: Formula,
    pub bias_gelu_to_f8: Formula,
    pub layer_norm: Formula,
    pub add_layer_norm: Formula,
    pub copy: Formula,
    pub strided_copy: Formula,
    pub zero: Formula,
}

/// The overheads of kernels that are priced by their issue slots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Loops {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SlotsByType {
    pub f8: Slots,
    pub f16: Slots,
    pub f32: Slots,
    pub i1: Slots,
    pub i32: Slots,
    pub i64: Slots,
}

/// Issue slots for one group of elements. Integers have none of the functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slots {
    /// Add, subtract, or compare or select within the registers of one lane.
    pub simple: u64,
    pub multiply: u64,
    pub divide: u64,
    /// A conversion into this type.
    pub cast: u64,
    pub sqrt: u64,
    pub exp: u64,
    pub tanh: u64,
    pub erf: u64,
    pub pow: u64,
    pub gelu: u64,
    pub gelu_tanh: u64,
    pub log: u64,
    pub sigmoid: u64,
    pub floor: u64,
    /// The larger or the smaller of two, keeping a NaN.
    pub extreme: u64,
    /// A comparison, with its results packed into bytes.
    pub compare: u64,
    /// A choice by bools, which are first unpacked.
    pub select: u64,
}
