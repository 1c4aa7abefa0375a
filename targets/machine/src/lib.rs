//! Machine descriptions: tiles, memory map and cycle formulas.
//!
//! Every hardware number in the compiler comes from a [`Target`].

mod description;
mod rates;
mod registers;
mod repeat;
mod rules;
mod versions;

pub use description::DescriptionError;
pub use rates::{Amp, AmpMode, Exchange, Formula, Formulas, Loops, Slots, SlotsByType};
pub use registers::Registers;
pub use repeat::RepeatCosts;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The name of the target that is used when none is given.
pub const DEFAULT_TARGET: &str = "ipu21";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// The version of the description's format.
    pub version: u32,
    pub name: String,
    pub tiles: usize,
    /// The machine's other tiles, when only some are in use.
    #[serde(default)]
    pub spare_tiles: usize,
    /// It only turns cycles into time.
    pub clock_hz: u64,
    /// Workers on a tile. They issue in turn, so a slot takes this many cycles.
    pub workers: usize,
    /// Whether it has f8 products and conversions.
    pub has_f8: bool,
    pub registers: Registers,
    pub memory: Memory,
    pub code: CodeSizes,
    pub exchange: Exchange,
    pub repeat: RepeatCosts,
    pub amp: Amp,
    pub formulas: Formulas,
    pub loops: Loops,
    pub slots: SlotsByType,
}

/// One tile's address space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    /// What a program may use.
    pub usable: Range<u32>,
    pub executable: Region,
    pub interleaved: Region,
    pub stack_bytes: u32,
    /// How far instruction fetch runs past the end of the code.
    pub fetch_ahead_bytes: u32,
}

/// Memory elements of one size. Accesses in one cycle must hit different elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    pub range: Range<u32>,
    pub element_bytes: u32,
}

/// Bytes of code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CodeSizes {
    pub instruction_bytes: u32,
    /// A call of a vertex, besides one instruction for each argument.
    pub call_bytes: u32,
    pub amp_block_bytes: u32,
    pub fan_out_bytes: u32,
    /// Start-up and host transfers.
    pub runtime_bytes: u32,
}

impl CodeSizes {
    /// The code that calls a vertex with so many arguments.
    pub fn call_site_bytes(&self, arguments: usize) -> u64 {
        u64::from(self.call_bytes) + arguments as u64 * u64::from(self.instruction_bytes)
    }
}

impl Memory {
    /// Every address of a tile.
    pub fn addresses(&self) -> Range<u32> {
        self.executable.range.start..self.interleaved.range.end
    }

    /// The first address of the element that holds `address`.
    pub fn element_of(&self, address: u32) -> u32 {
        let region = if self.interleaved.range.contains(&address) {
            &self.interleaved
        } else {
            &self.executable
        };
        address - address.saturating_sub(region.range.start) % region.element_bytes
    }

    /// Whether two non-empty ranges touch one element.
    pub fn share_an_element(&self, a: &Range<u32>, b: &Range<u32>) -> bool {
        self.element_of(a.start) < b.end && self.element_of(b.start) < a.end
    }
}
