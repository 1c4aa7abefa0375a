//! Sets of addresses.

use std::ops::Range;

/// Sorted ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RangeSet(Vec<Range<u64>>);

impl RangeSet {
    pub fn insert(&mut self, new: Range<u64>) {
        if new.is_empty() {
            return;
        }
        let first = self.0.partition_point(|r| r.end < new.start);
        let merged = self.0[first..].iter().take_while(|r| r.start <= new.end).count();
        if merged == 0 {
            self.0.insert(first, new);
        } else {
            let end = new.end.max(self.0[first + merged - 1].end);
            self.0[first] = new.start.min(self.0[first].start)..end;
            self.0.drain(first + 1..first + merged);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn ranges(&self) -> &[Range<u64>] {
        &self.0
    }

    /// The parts of the set that lie in `window`.
    pub fn clipped(&self, window: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        self.0
            .iter()
            .map(move |r| r.start.max(window.start)..r.end.min(window.end))
            .filter(|r| !r.is_empty())
    }

    pub fn intersection(&self, other: &Self) -> Self {
        other.0.iter().flat_map(|range| self.clipped(range.clone())).collect()
    }

    /// From its first address to its last.
    pub fn hull(&self) -> Range<u64> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }
}

impl FromIterator<Range<u64>> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}
