//! A layout applied to a shape: which tile holds what.

use crate::{GROUP, GridDim, Lanes, Layout, PerAxis, Shard};
use std::ops::Range;

/// A shape, and a layout that has passed [`Layout::check`] for it.
#[derive(Clone, Copy, Debug)]
pub struct Sharded<'a> {
    /// The extents of the whole tensor, without padding.
    pub shape: &'a [usize],
    /// It has as many axes as `shape`.
    pub layout: &'a Layout,
}

/// The parts of one axis, in the order of the grid.
pub struct Cut {
    stride: u32,
    ranges: Vec<Range<usize>>,
}

impl Cut {
    /// The indices that a tile of the grid holds.
    #[inline]
    pub fn on(&self, tile: usize) -> &Range<usize> {
        match &self.ranges[..] {
            [whole] => whole,
            ranges => &ranges[(tile as u32 / self.stride % ranges.len() as u32) as usize],
        }
    }
}

impl Sharded<'_> {
    /// The indices of `axis` in one of its parts. Parts differ by at most one grain.
    pub fn part(&self, axis: usize, part: usize) -> Range<usize> {
        let (grain, parts) = (self.layout.grain[axis], self.layout.parts(axis));
        let grains = self.shape[axis].div_ceil(grain);
        let boundary = |part: usize| (part * grains / parts * grain).min(self.shape[axis]);
        boundary(part)..boundary(part + 1)
    }

    /// The part of `axis` that holds `index`.
    pub fn part_of(&self, axis: usize, index: usize) -> usize {
        let grain = self.layout.grain[axis];
        ((index / grain + 1) * self.layout.parts(axis) - 1) / self.shape[axis].div_ceil(grain)
    }

    /// How far apart the tiles of neighbouring parts of `axis` are; 0 if it is whole.
    pub fn tile_stride(&self, axis: usize) -> usize {
        let splits = |dim: &GridDim| matches!(*dim, GridDim::Split { axis: a, parts } if a == axis && parts > 1);
        self.grid_strides().find(|(dim, _)| splits(dim)).map_or(0, |(_, stride)| stride)
    }

    /// What holding a part of `axis` adds to a tile's number.
    pub fn tile_offset(&self, axis: usize, part: usize) -> usize {
        let parts = self.layout.parts(axis);
        (part + parts - self.layout.first_part(axis)) % parts * self.tile_stride(axis)
    }

    /// How `axis` is cut. For many tiles, this is quicker to ask than [`Self::shard`].
    pub fn cut(&self, axis: usize) -> Cut {
        let (parts, first) = (self.layout.parts(axis), self.layout.first_part(axis));
        let ranges = (first..parts).chain(0..first).map(|part| self.part(axis, part));
        Cut { stride: self.tile_stride(axis).max(1) as u32, ranges: ranges.collect() }
    }

    /// The same for every axis.
    pub fn cuts(&self) -> Vec<Cut> {
        (0..self.shape.len()).map(|axis| self.cut(axis)).collect()
    }

    /// Whether some tile holds an element in both, which have one shape.
    pub fn meets_on_a_tile(&self, other: Sharded) -> bool {
        let is_cut = |&axis: &usize| self.layout.parts(axis).min(other.layout.parts(axis)) > 1;
        let axes = (0..self.shape.len()).filter(is_cut);
        let cuts: Vec<_> = axes.map(|axis| [self.cut(axis), other.cut(axis)]).collect();
        let mut tile = 0;
        while tile < self.layout.tiles().min(other.layout.tiles()) {
            // An axis on which the two are apart stays so until one of them comes to its next part.
            let apart_until = |sides: &[Cut; 2]| {
                let (a, b) = (sides[0].on(tile), sides[1].on(tile));
                let next = |cut: &Cut| (tile + 1).next_multiple_of(cut.stride as usize);
                (a.end <= b.start || b.end <= a.start).then(|| next(&sides[0]).min(next(&sides[1])))
            };
            let Some(next) = cuts.iter().filter_map(apart_until).max() else { return true };
            tile = next;
        }
        false
    }

    fn grid_strides(&self) -> impl Iterator<Item = (GridDim, usize)> {
        self.layout.grid.iter().rev().scan(1, |stride, &dim| {
            let own = *stride;
            *stride *= dim.size();
            Some((dim, own))
        })
    }

    /// Whether `axis` here and `other_axis` of `other` are cut alike, onto the same tiles.
    pub fn cut_like(&self, axis: usize, other: Sharded, other_axis: usize) -> bool {
        let parts = self.layout.parts(axis);
        self.shape[axis] == other.shape[other_axis]
            && parts == other.layout.parts(other_axis)
            && self.layout.first_part(axis) == other.layout.first_part(other_axis)
            && self.tile_stride(axis) == other.tile_stride(other_axis)
            && (self.layout.grain[axis] == other.layout.grain[other_axis]
                || (0..parts).all(|part| self.part(axis, part) == other.part(other_axis, part)))
    }

    /// Whether each tile holds the same elements in both, in whatever order.
    pub fn on_same_tiles(&self, other: Sharded) -> bool {
        self.shape == other.shape
            && self.layout.tiles() == other.layout.tiles()
            && (0..self.shape.len()).all(|axis| self.cut_like(axis, other, axis))
    }

    /// The vector axis, unless it has one element and so fills no second lane.
    pub fn lane_axis(&self) -> Option<usize> {
        self.layout.vector_axis().filter(|&axis| self.shape[axis] > 1)
    }

    /// The lowest tile that holds the same shard as `tile`.
    pub fn first_holder(&self, tile: usize) -> usize {
        let splits = self.grid_strides().filter(|(dim, _)| matches!(dim, GridDim::Split { .. }));
        splits.map(|(dim, stride)| tile / stride % dim.size() * stride).sum()
    }

    /// The lowest tile of each distinct shard, rising.
    pub fn first_holders(&self) -> impl Iterator<Item = usize> {
        self.reached_by(|dim| matches!(dim, GridDim::Split { .. })).into_iter()
    }

    /// What to add to a shard's first holder to reach each of its holders, rising from 0.
    pub fn copy_offsets(&self) -> Vec<usize> {
        self.reached_by(|dim| matches!(dim, GridDim::Copies(_)))
    }

    /// The tiles that are at 0 in every other dimension of the grid, rising.
    fn reached_by(&self, is_walked: impl Fn(GridDim) -> bool) -> Vec<usize> {
        self.grid_strides().filter(|it| is_walked(it.0)).fold(vec![0], |inner, (dim, stride)| {
            let steps = (0..dim.size()).map(|step| step * stride);
            steps.flat_map(|step| inner.iter().map(move |it| step + it)).collect()
        })
    }

    /// The shard on `tile`, which must be below [`Layout::tiles`].
    pub fn shard(&self, tile: usize) -> Shard {
        let mut ranges: PerAxis<_> = self.shape.iter().map(|&extent| 0..extent).collect();
        for (dim, stride) in self.grid_strides() {
            if let GridDim::Split { axis, parts } = dim {
                ranges[axis] =
                    self.part(axis, (tile / stride + self.layout.first_part(axis)) % parts);
            }
        }
        self.shard_of(ranges)
    }

    /// A shard that is as large as the largest along every axis.
    pub fn largest_shard(&self) -> Shard {
        let longest = |axis: usize| {
            let grain = self.layout.grain[axis];
            let grains = self.shape[axis].div_ceil(grain).div_ceil(self.layout.parts(axis));
            0..(grains * grain).min(self.shape[axis])
        };
        self.shard_of((0..self.shape.len()).map(longest).collect())
    }

    fn shard_of(&self, ranges: PerAxis<Range<usize>>) -> Shard {
        let layout = self.layout;
        let stored: PerAxis<_> = ranges
            .iter()
            .zip(&layout.grain)
            .map(|(range, &grain)| range.len().next_multiple_of(grain))
            .collect();
        let mut strides = stored.clone();
        let mut size: usize = match layout.lanes {
            Lanes::Rows => 1,
            Lanes::Panels { width, .. } => width,
            Lanes::Spaced => GROUP,
        };
        for &axis in layout.order.iter().rev() {
            strides[axis] = size;
            size = size.saturating_mul(match layout.lanes {
                Lanes::Panels { axis: panelled, width } if panelled == axis => stored[axis] / width,
                _ => stored[axis],
            });
        }
        Shard {
            ranges,
            stored,
            size,
            strides,
            vector_axis: layout.vector_axis(),
            panel_width: layout.panel_width(),
        }
    }
}
