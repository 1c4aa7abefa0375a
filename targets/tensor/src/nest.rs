//! Counted loops that step through several buffers at once.

use smallvec::{SmallVec, smallvec};

/// One number for each buffer that a nest touches.
pub type PerOperand = SmallVec<[i64; 4]>;

/// One level of a [`Nest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The number of trips.
    pub count: usize,
    /// What each trip adds to each buffer's offset.
    pub strides: PerOperand,
}

/// The offsets `starts + Σ index·strides`, for every index of every loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nest {
    /// Each buffer's offset in the first trip.
    pub starts: PerOperand,
    /// Outermost first.
    pub loops: Vec<Loop>,
}

impl Nest {
    /// The same offsets in the fewest loops, ordered by the first buffer's strides,
    /// largest first.
    pub fn simplified(mut self) -> Self {
        self.loops.retain(|one| one.count > 1);
        self.loops.sort_by_key(|one| std::cmp::Reverse(one.strides[0].abs()));
        self.loops.dedup_by(|inner, outer| {
            let continues =
                inner.strides.iter().zip(&outer.strides).all(|(i, o)| i * inner.count as i64 == *o);
            if continues {
                *outer = Loop { count: outer.count * inner.count, strides: inner.strides.clone() };
            }
            continues
        });
        self
    }

    /// Calls `visit` with each set of offsets, last loop fastest.
    pub fn for_each(&self, visit: &mut impl FnMut(&[i64])) {
        fn walk(mut at: PerOperand, loops: &[Loop], visit: &mut impl FnMut(&[i64])) {
            let Some((outer, inner)) = loops.split_first() else { return visit(&at) };
            for _ in 0..outer.count {
                if inner.is_empty() {
                    visit(&at)
                } else {
                    walk(at.clone(), inner, visit)
                }
                at.iter_mut().zip(&outer.strides).for_each(|(offset, stride)| *offset += stride);
            }
        }
        walk(self.starts.clone(), &self.loops, visit);
    }

    /// Removes the loop with exactly these strides, and gives its count (1 if there is none).
    pub fn take_loop(&mut self, strides: &[i64]) -> usize {
        let found = self.loops.iter().position(|one| one.strides[..] == *strides);
        found.map_or(1, |index| self.loops.remove(index).count)
    }

    /// Removes the loop with the most trips, or gives a loop of one trip.
    pub fn take_longest(&mut self) -> Loop {
        match (0..self.loops.len()).max_by_key(|&index| self.loops[index].count) {
            Some(index) => self.loops.remove(index),
            None => Loop { count: 1, strides: smallvec![0; self.starts.len()] },
        }
    }

    /// Joins neighbours that differ only by a steady step in their starts.
    pub fn fold(mut nests: Vec<Self>) -> Vec<Self> {
        loop {
            let before = nests.len();
            nests = Self::fold_once(nests);
            if nests.len() == before {
                return nests;
            }
        }
    }

    fn fold_once(nests: Vec<Self>) -> Vec<Self> {
        let step = |a: &Self, b: &Self| -> Option<PerOperand> {
            (a.loops == b.loops)
                .then(|| a.starts.iter().zip(&b.starts).map(|(a, b)| b - a).collect())
        };
        let mut folded = Vec::new();
        let mut rest = &nests[..];
        while let Some(first) = rest.first() {
            let mut nest = first.clone();
            let mut count = 1;
            if let Some(strides) = rest.get(1).and_then(|second| step(first, second)) {
                count += rest
                    .windows(2)
                    .take_while(|pair| step(&pair[0], &pair[1]).as_ref() == Some(&strides))
                    .count();
                nest.loops.push(Loop { count, strides });
            }
            folded.push(nest.simplified());
            rest = &rest[count..];
        }
        folded
    }
}
