//! A product's depth, cut in time: each pass takes one piece of both operands.

use itertools::Itertools;
use std::ops::Range;

/// The pieces of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Passes {
    pub count: usize,
    pub extent: usize,
    /// One grain for each tile that shares the axis. Only the last piece is no multiple of it.
    unit: usize,
}

impl Passes {
    /// `None` if some piece would leave one of the axis's `parts` empty.
    pub fn new(count: usize, extent: usize, grain: usize, parts: usize) -> Option<Self> {
        let passes = Self { count, extent, unit: grain * parts };
        let is_possible = (2..=extent.div_ceil(passes.unit)).contains(&count);
        (is_possible && passes.shortest().div_ceil(grain) >= parts).then_some(passes)
    }

    pub fn pieces(self) -> impl Iterator<Item = Range<usize>> {
        let units = self.extent.div_ceil(self.unit);
        let boundary = move |pass: usize| (pass * units / self.count * self.unit).min(self.extent);
        (0..=self.count).map(boundary).tuple_windows().map(|(start, end)| start..end)
    }

    /// Each length of a piece, rising, with the number of pieces that have it.
    pub fn lengths(self) -> Vec<(f64, usize)> {
        let lengths = self.pieces().map(|piece| piece.len()).sorted().dedup_with_count();
        lengths.map(|(count, length)| (count as f64, length)).collect()
    }

    pub fn shortest(self) -> usize {
        self.pieces().map(|piece| piece.len()).min().unwrap_or(0)
    }

    pub fn longest(self) -> usize {
        self.pieces().map(|piece| piece.len()).max().unwrap_or(0)
    }
}
