//! The three things that the allocator can say.

use serde::Serialize;
use std::ops::Range;

/// The outcome of a well-formed problem.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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
    /// One past the highest address that a buffer occupies.
    pub height: u64,
    /// The most bytes that are occupied at any one step.
    pub peak_live_bytes: u64,
}

/// Why no placement exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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
}

/// How close a search that ran out of effort came.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NotFound {
    /// The height of the best attempt, had memory continued past its end.
    pub best_height: u64,
    /// The buffers for which the best attempt found no room.
    pub unplaced: Vec<usize>,
}
