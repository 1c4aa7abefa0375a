//! Questions about the address space.

use crate::problem::{Elements, Problem};
use crate::ranges::RangeSet;
use std::ops::Range;

pub(crate) struct Memory {
    /// The free ranges in order, cut at boundaries. A buffer lies in one of them.
    pub holes: Vec<Range<u64>>,
    elements: Vec<Elements>,
}

impl Memory {
    pub fn new(problem: &Problem, capacity: u64) -> Self {
        let free: RangeSet = problem.free.iter().cloned().collect();
        let mut boundaries = problem.boundaries.clone();
        boundaries.sort_unstable();
        let mut holes = Vec::new();
        for mut rest in free.clipped(0..capacity) {
            for &boundary in &boundaries {
                if rest.start < boundary && boundary < rest.end {
                    holes.push(rest.start..boundary);
                    rest.start = boundary;
                }
            }
            holes.push(rest);
        }
        let mut elements = problem.elements.clone();
        elements.sort_by_key(|elements| elements.range.start);
        Self { holes, elements }
    }

    /// One past the highest free address.
    pub fn top(&self) -> u64 {
        self.holes.last().map_or(0, |hole| hole.end)
    }

    pub fn holes_in(&self, window: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let clip = move |hole: &Range<u64>| hole.start.max(window.start)..hole.end.min(window.end);
        self.holes.iter().map(clip).filter(|hole| !hole.is_empty())
    }

    pub fn bytes_in(&self, window: Range<u64>) -> u64 {
        self.holes_in(window).map(|hole| hole.end - hole.start).sum()
    }

    /// The addresses of the elements that `bytes` touches.
    pub fn elements_touched(&self, bytes: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.elements.iter().filter_map(move |Elements { range, bytes: size }| {
            let (start, end) = (bytes.start.max(range.start), bytes.end.min(range.end));
            (start < end).then(|| {
                let end = range.start + (end - range.start).next_multiple_of(*size);
                start - (start - range.start) % size..end.min(range.end)
            })
        })
    }

    /// If `moving` touches an element that `fixed` does, the end of the last such
    /// group of elements: `moving` clashes until it starts there.
    pub fn clash(&self, fixed: Range<u64>, moving: Range<u64>) -> Option<u64> {
        let touched = self.elements_touched(fixed);
        touched.filter(|element| overlap(element, &moving)).last().map(|element| element.end)
    }
}

pub(crate) fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub(crate) fn shifted(range: &Range<u64>, by: u64) -> Range<u64> {
    range.start + by..range.end + by
}
