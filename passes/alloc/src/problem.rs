//! What is to be placed, and where it may go.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// One tile's memory and the buffers to place in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Problem {
    /// The addresses that buffers may use. Ranges that touch count as one.
    pub free: Vec<Range<u64>>,
    /// Addresses that no buffer or tail may straddle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub boundaries: Vec<u64>,
    /// The memory elements (banks). An address outside all of them is in none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elements: Vec<Elements>,
    /// The buffers. Everything else names them by their index here.
    pub buffers: Vec<Buffer>,
    /// Pairs of buffers that may not touch the same element, whatever their lifetimes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub apart: Vec<(usize, usize)>,
    /// Steps that repeat. A buffer that is live both before a loop and at its
    /// first step stays live to the loop's end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loops: Vec<Range<u64>>,
    /// Buffers of one size and alignment, such as a weight's shard of each layer,
    /// to lay end to end in this order. A run that does not fit whole is split;
    /// see [`Placement::pieces`](crate::Placement::pieces).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<Vec<usize>>,
}

/// Memory elements of one size, laid end to end from the start of a range.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Elements {
    /// The addresses that they cover.
    pub range: Range<u64>,
    /// The size of each.
    pub bytes: u64,
}

/// Contiguous bytes that keep one address for their whole life.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Buffer {
    /// What messages call it.
    pub name: String,
    /// Where it comes from in the source, for messages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Its bytes.
    pub size: u64,
    /// Its address is a multiple of this.
    #[serde(default = "unaligned")]
    pub alignment: u64,
    /// The steps at which it holds a value. Must not be empty.
    pub live: Range<u64>,
    /// Steps within `live` at which it needs fewer bytes, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    /// Its memory class: it lies in this range, tail included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Range<u64>>,
    /// Bytes read past its end. They lie in its free range and count for
    /// [`Problem::apart`], but may overlap other buffers.
    #[serde(default)]
    pub tail: u64,
    /// The address that it must have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pinned: Option<u64>,
    /// An address to try first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<u64>,
    /// The buffer whose storage it shares, as a view or an in-place result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alias: Option<Alias>,
}

/// Steps at which a buffer lends out some or all of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gap {
    /// When.
    pub steps: Range<u64>,
    /// The offsets that it still needs then; empty if none.
    #[serde(default)]
    pub keeps: Range<u64>,
}

/// Ties a buffer's address to another's. Buffers so tied, directly or not, may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alias {
    /// The other buffer, which comes earlier in [`Problem::buffers`].
    pub of: usize,
    /// This buffer's address less the other's.
    #[serde(default)]
    pub offset: u64,
}

fn unaligned() -> u64 {
    1
}

impl Default for Buffer {
    /// An empty, unconstrained buffer that is live at every step.
    fn default() -> Self {
        Self {
            name: String::new(),
            location: None,
            size: 0,
            alignment: unaligned(),
            live: 0..u64::MAX,
            gaps: Vec::new(),
            within: None,
            tail: 0,
            pinned: None,
            hint: None,
            alias: None,
        }
    }
}

impl Buffer {
    /// Its bytes and its tail.
    pub(crate) fn reach(&self) -> u64 {
        self.size + self.tail
    }
}

impl Problem {
    /// Takes away all memory at and above the address `capacity`.
    pub fn limit_to(&mut self, capacity: u64) {
        self.free.retain(|range| range.start <= capacity);
        self.free.iter_mut().for_each(|range| range.end = range.end.min(capacity));
    }
}
