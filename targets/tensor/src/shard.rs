//! One tile's piece of a tensor: where each element lies in it.

use crate::{GROUP, Loop, Nest};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// One value for each axis of a tensor.
pub type PerAxis<T> = SmallVec<[T; 5]>;

/// A box of a tensor's elements, and their order in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shard {
    /// The tensor's indices that lie here.
    pub ranges: PerAxis<Range<usize>>,
    /// The extents with their padding.
    pub stored: PerAxis<usize>,
    /// Elements stored, padding included.
    pub size: usize,
    /// For the axis in panels, the stride of a whole panel.
    pub(crate) strides: PerAxis<usize>,
    pub(crate) vector_axis: Option<usize>,
    pub(crate) panel_width: Option<usize>,
}

/// A buffer that is walked in step with a shard.
#[derive(Clone, Copy)]
pub struct Follower<'a> {
    /// Its piece, which gives its strides.
    pub shard: &'a Shard,
    /// For each axis of the walked shard, the follower's axis that moves with it.
    pub axes: &'a [Option<usize>],
}

impl Shard {
    /// A whole tensor with no padding, last axis innermost, as the host holds it.
    pub(crate) fn dense(shape: &[usize]) -> Self {
        Self {
            ranges: shape.iter().map(|&extent| 0..extent).collect(),
            stored: shape.into(),
            size: shape.iter().product(),
            strides: (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect(),
            vector_axis: None,
            panel_width: None,
        }
    }

    /// How many indices of `axis` lie here, without padding.
    pub fn extent(&self, axis: usize) -> usize {
        self.ranges[axis].len()
    }

    /// The indices within the shard that hold elements, not padding.
    pub fn filled(&self) -> PerAxis<Range<usize>> {
        self.ranges.iter().map(|range| 0..range.len()).collect()
    }

    /// The number of groups that hold an element.
    pub fn groups(&self) -> usize {
        let along = |axis| {
            self.extent(axis).div_ceil(if Some(axis) == self.vector_axis { GROUP } else { 1 })
        };
        (0..self.ranges.len()).map(along).product()
    }

    /// What `index` along `axis`, counted from the shard's start, adds to an offset.
    pub fn offset(&self, axis: usize, index: usize) -> usize {
        match self.panel_width {
            Some(width) if Some(axis) == self.vector_axis => {
                index / width * self.strides[axis] + index % width
            }
            _ => index * self.strides[axis],
        }
    }

    /// Loops over `ranges` of this shard, which is operand 0, and of its followers.
    ///
    /// Each trip covers `lanes` indices of the vector axis. A follower is in
    /// panels only along that axis, and then of this shard's width.
    pub fn nests(
        &self,
        ranges: &[Range<usize>],
        lanes: usize,
        followers: &[Follower],
    ) -> Vec<Nest> {
        let offsets = |axis: usize, index: usize| {
            let follow =
                move |one: &Follower| one.axes[axis].map_or(0, |own| one.shard.offset(own, index));
            std::iter::once(self.offset(axis, index))
                .chain(followers.iter().map(follow))
                .map(|offset| offset as i64)
        };
        let repeat = |axis, count, step| Loop { count, strides: offsets(axis, step).collect() };
        let advance = |nest: &mut Nest, axis, index| {
            nest.starts
                .iter_mut()
                .zip(offsets(axis, index))
                .for_each(|(start, offset)| *start += offset);
        };
        if ranges.iter().any(Range::is_empty) {
            return Vec::new();
        }
        let mut outer = Nest { starts: smallvec![0; followers.len() + 1], loops: Vec::new() };
        for (axis, range) in
            ranges.iter().enumerate().filter(|(axis, _)| Some(*axis) != self.vector_axis)
        {
            advance(&mut outer, axis, range.start);
            outer.loops.push(repeat(axis, range.len(), 1));
        }
        let Some(axis) = self.vector_axis else { return vec![outer.simplified()] };

        let mut nests = Vec::new();
        let (mut at, end) = (ranges[axis].start, ranges[axis].end.next_multiple_of(lanes));
        let width = self.panel_width.unwrap_or(end);
        while at < end {
            let length = (width - at % width).min(end - at);
            let panels = if length == width { (end - at) / width } else { 1 };
            let mut nest = outer.clone();
            advance(&mut nest, axis, at);
            nest.loops.extend([repeat(axis, panels, width), repeat(axis, length / lanes, lanes)]);
            nests.push(nest.simplified());
            at += panels * length;
        }
        nests
    }
}
