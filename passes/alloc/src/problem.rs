//! What is to be placed, and where it may go.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Addresses and sizes stay below this, so that sums of them cannot wrap.
pub(crate) const LIMIT: u64 = 1 << 48;

/// One tile's memory and the buffers to place in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    /// The addresses that buffers may use. Ranges that touch count as one.
    pub free: Vec<Range<u64>>,
    /// The memory elements (banks). An address outside all of them is in none.
    pub elements: Vec<Elements>,
    /// The buffers. Everything else names them by their index here.
    pub buffers: Vec<Buffer>,
    /// Pairs of buffers that may not touch the same element, whatever their lifetimes.
    pub apart: Vec<(usize, usize)>,
}

/// Memory elements of one size, laid end to end from the start of a range.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Elements {
    /// The addresses that they cover.
    pub range: Range<u64>,
    /// The size of each.
    pub bytes: u64,
}

/// Contiguous bytes that keep one address for their whole life.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Buffer {
    /// What messages call it.
    pub name: String,
    /// Its bytes.
    pub size: u64,
    /// Its address is a multiple of this.
    pub alignment: u64,
    /// The steps at which it holds a value. Must not be empty.
    pub live: Range<u64>,
    /// Its memory class: it lies in this range, tail included.
    pub within: Option<Range<u64>>,
    /// Bytes read past its end. They lie in its free range and count for
    /// [`Problem::apart`], but may overlap other buffers.
    pub tail: u64,
    /// The address that it must have.
    pub pinned: Option<u64>,
}

impl Default for Buffer {
    /// An empty, unconstrained buffer that is live at every step.
    fn default() -> Self {
        Self {
            name: String::new(),
            size: 0,
            alignment: 1,
            live: 0..u64::MAX,
            within: None,
            tail: 0,
            pinned: None,
        }
    }
}

/// A problem that is malformed, as opposed to one that does not fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidProblem(pub(crate) String);

impl Problem {
    pub(crate) fn validate(&self) -> Result<(), InvalidProblem> {
        let fail = |message| Err(InvalidProblem(message));
        for range in self
            .free
            .iter()
            .chain(self.elements.iter().map(|e| &e.range))
        {
            if range.start > range.end || range.end > LIMIT {
                return fail(format!("{range:?} is not a range of addresses below 2^48"));
            }
        }
        if self.elements.iter().any(|e| e.bytes == 0) {
            return fail("a memory element has no bytes".into());
        }
        for Buffer {
            name,
            size,
            alignment,
            live,
            tail,
            pinned,
            ..
        } in &self.buffers
        {
            if *alignment == 0 {
                return fail(format!("`{name}` has alignment 0"));
            }
            if live.is_empty() {
                return fail(format!("`{name}` is live at no step ({live:?})"));
            }
            if [*size, *alignment, *tail, pinned.unwrap_or(0)]
                .iter()
                .any(|&n| n > LIMIT)
            {
                return fail(format!("`{name}` has a size or address above 2^48"));
            }
        }
        for &(a, b) in &self.apart {
            if a == b || a.max(b) >= self.buffers.len() {
                return fail(format!("`apart` pair ({a}, {b}) does not name two buffers"));
            }
        }
        Ok(())
    }
}
