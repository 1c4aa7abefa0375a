//! The three things that the allocator can say.

use serde::Serialize;
use std::ops::Range;

/// The outcome of a well-formed problem.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    /// Every buffer has an address.
    Placed(Placement),
    /// No placement exists.
    Impossible(Proof),
    /// The effort ran out with neither a placement nor a proof.
    NotFound(NotFound),
}

/// An address for every buffer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Placement {
    /// In the order of the problem's buffers.
    pub addresses: Vec<u64>,
    /// One past the highest address of any buffer or tail.
    pub height: u64,
    /// The most bytes that are occupied at any one step.
    pub peak_live_bytes: u64,
    /// For each run, the stretches of it that lie end to end, as positions in the
    /// run. A run with more than one needs a table of addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pieces: Vec<Vec<Range<usize>>>,
}

/// Why no placement exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "proof", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Proof {
    /// The buffers that must be in `range` at `step` have more bytes than it has free.
    Capacity {
        /// The step that is furthest over.
        step: u64,
        /// Bytes needed less bytes free.
        bytes_over: u64,
        /// All of memory, or a memory class.
        range: Range<u64>,
        /// The buffers confined to `range` and live at `step`, largest first.
        live: Vec<usize>,
    },
    /// More buffers of at least `size` bytes are live at `step` than the free ranges hold.
    Fragmentation {
        /// The step with the most such buffers.
        step: u64,
        /// The size of the smallest of them.
        size: u64,
        /// The free ranges open to them. Each holds its length over `size`, rounded down.
        holes: Vec<Range<u64>>,
        /// The buffers, largest first.
        live: Vec<usize>,
    },
    /// Even in an empty memory, no address suits this buffer and its aliases.
    NoAddress {
        /// The buffer.
        buffer: usize,
    },
    /// Two buffers have one possible address each, and overlap or share an element there.
    Pins {
        /// The buffers.
        buffers: [usize; 2],
    },
    /// A complete search found no arrangement of these buffers, even without the others.
    Exhausted {
        /// The buffers, largest first.
        buffers: Vec<usize>,
    },
}

/// How close a search that ran out of effort came.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NotFound {
    /// The height of the best attempt, had memory continued past its end.
    pub best_height: u64,
    /// The buffers for which the best attempt found no room.
    pub unplaced: Vec<usize>,
    /// The best attempt's addresses. Those of the unplaced buffers end past the memory.
    pub attempt: Vec<u64>,
    /// The effort that was given.
    pub effort: u64,
}
