//! Machine descriptions: tiles, memory map and exchange.
//!
//! Every hardware number in the compiler comes from a [`Target`].

mod description;
mod rates;
mod rules;
mod topology;
mod version_1;

pub use description::DescriptionError;
pub use rates::{Amp, AmpMode, Estimates, Exchange, Flags, Host, Slots, SlotsByType};
use serde::{Deserialize, Serialize};
use std::ops::Range;
pub use topology::{COLUMNS, Physical, Topology};

/// The name of the target that is used when none is given.
pub const DEFAULT_TARGET: &str = "ipu21";

/// The most that a worker loads or stores at once. Every buffer starts at a multiple of it.
pub const ACCESS_BYTES: u64 = 8;

/// One machine, as its `.toml` file describes it. `docs/targets.md` has the rules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Target {
    /// The version of the description's format.
    pub version: u32,
    /// As reports show it. A file never takes it from its base.
    pub name: String,
    /// Those in use, which may be fewer than the machine has.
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
    /// The same on every tile.
    pub memory: Memory,
    /// The fabric between tiles.
    pub exchange: Exchange,
    /// The link to the host.
    pub host: Host,
    /// The matrix unit of each tile.
    pub amp: Amp,
    /// For the rewriter, which runs before there is code to count.
    pub estimates: Estimates,
    /// Its guesses at arithmetic.
    pub slots: SlotsByType,
}

/// One tile's address space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Memory {
    /// What a program may use.
    pub usable: Range<u32>,
    /// The lower region, and the only one that can hold code.
    pub executable: Region,
    /// The upper region, which allows 128-bit loads. It starts where the other ends.
    pub interleaved: Region,
    /// What each tile sets aside for all its stacks together.
    pub stack_bytes: u32,
    /// How far instruction fetch runs past the end of the code.
    pub fetch_ahead_bytes: u32,
}

/// Memory elements of one size. Accesses in one cycle must hit different elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    /// Its addresses: a whole number of elements.
    pub range: Range<u32>,
    /// A power of two. An interleaved pair of elements counts as one.
    pub element_bytes: u32,
}

impl Target {
    /// Its own if it gives them, and otherwise stand-ins.
    pub fn amp_flags(&self) -> ipu_isa::AmpFlags {
        let given = self.amp.flags.as_ref().and_then(|flags| flags.checked().ok());
        given.unwrap_or(ipu_isa::AmpFlags::STAND_INS)
    }

    /// Estimates of the time that so many cycles take, and so many bytes to and from the host.
    pub fn seconds(&self, cycles: u64, host_bytes: u64) -> [f64; 2] {
        [
            cycles as f64 / self.clock_hz as f64,
            host_bytes as f64 / self.host.bytes_per_second as f64,
        ]
    }

    /// The stack of one thread. The workers' lie in order, and then the supervisor's.
    pub fn thread_stack_bytes(&self) -> u32 {
        self.memory.stack_bytes / (self.workers as u32 + 1) / 8 * 8
    }
}

impl Memory {
    /// Every address of a tile.
    pub fn addresses(&self) -> Range<u32> {
        self.executable.range.start..self.interleaved.range.end
    }

    /// The whole executable elements that a program may use.
    pub fn code_range(&self) -> Range<u32> {
        self.usable.start.next_multiple_of(self.executable.element_bytes)..self.executable.range.end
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

/// The most trips that a loop may have.
pub const MAX_TRIPS: usize = 1 << 16;
