//! Which addresses are taken at which times.

use crate::ranges::RangeSet;
use std::ops::Range;

/// A segment tree over time. The addresses taken during any interval are the
/// union of a logarithmic number of its sets.
pub(crate) struct Occupancy {
    times: usize,
    /// Taken during the whole of a node's interval, and not of its parent's.
    throughout: Vec<RangeSet>,
    /// Taken at a node or below it.
    sometime: Vec<RangeSet>,
}

impl Occupancy {
    pub fn new(times: usize) -> Self {
        let sets = vec![RangeSet::default(); 2 * times.next_power_of_two()];
        Self { times, throughout: sets.clone(), sometime: sets }
    }

    pub fn clear(&mut self) {
        self.throughout.iter_mut().chain(&mut self.sometime).for_each(RangeSet::clear);
    }

    pub fn take(&mut self, time: &Range<usize>, addresses: Range<u64>) {
        visit(1, 0..self.times, time, &mut |node, covered| {
            self.sometime[node].insert(addresses.clone());
            if covered {
                self.throughout[node].insert(addresses.clone());
            }
        });
    }

    /// Sorted lists that together hold every address taken during `time`.
    pub fn taken<'a>(&'a self, time: &Range<usize>, mut found: impl FnMut(&'a [Range<u64>])) {
        visit(1, 0..self.times, time, &mut |node, covered| {
            let sets = if covered { &self.sometime } else { &self.throughout };
            if !sets[node].ranges().is_empty() {
                found(sets[node].ranges());
            }
        });
    }
}

fn visit(node: usize, span: Range<usize>, time: &Range<usize>, f: &mut impl FnMut(usize, bool)) {
    let covered = time.start <= span.start && span.end <= time.end;
    f(node, covered);
    if !covered {
        let middle = span.start.midpoint(span.end);
        if time.start < middle {
            visit(2 * node, span.start..middle, time, f);
        }
        if middle < time.end {
            visit(2 * node + 1, middle..span.end, time, f);
        }
    }
}
