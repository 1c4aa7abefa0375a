//! Proofs that need no search.

use crate::answer::Proof;
use crate::memory::{overlap, shifted};
use crate::model::{Block, Model};
use crate::timeline::Timeline;
use itertools::Itertools;
use std::cmp::Reverse;
use std::ops::Range;

/// Each class costs a pass over the blocks, so only the commonest are examined.
const MAX_CLASSES: usize = 16;

/// `model` must have no whole runs, since splitting them is allowed.
pub(crate) fn refute(model: &Model, timeline: &Timeline) -> Option<Proof> {
    let bounds = Bounds { model, timeline };
    let everything = 0..model.memory.top();
    let classes = classes(model);
    (bounds.capacity(&everything))
        .or_else(|| bounds.no_address())
        .or_else(|| bounds.pins())
        .or_else(|| classes.iter().find_map(|class| bounds.capacity(class)))
        .or_else(|| classes.iter().chain([&everything]).find_map(|c| bounds.fragmentation(c)))
}

/// The least height that leaves room for the peak load and for each block.
pub(crate) fn least_height(model: &Model) -> u64 {
    let (mut left, mut height) = (model.peak(), 0);
    for hole in &model.memory.holes {
        if left > 0 {
            height = hole.end.min(hole.start + left);
            left -= height - hole.start;
        }
    }
    let lowest = model.blocks.iter().map(|block| block.first_start(0).unwrap_or(0));
    height.max(model.height(&lowest.collect_vec()))
}

fn classes(model: &Model) -> Vec<Range<u64>> {
    let windows = model.blocks.iter().map(Block::window).map(|window| (window.start, window.end));
    let counted = windows.sorted().dedup_with_count().sorted_by_key(|&(count, _)| Reverse(count));
    counted.take(MAX_CLASSES).map(|(_, (start, end))| start..end).collect()
}

struct Bounds<'a> {
    model: &'a Model,
    timeline: &'a Timeline,
}

impl Bounds<'_> {
    fn is_confined(&self, block: &Block, range: &Range<u64>) -> bool {
        let window = block.window();
        *range == (0..self.model.memory.top())
            || (range.start <= window.start && window.end <= range.end)
    }

    fn capacity(&self, range: &Range<u64>) -> Option<Proof> {
        let confined = |block: &&Block| self.is_confined(block, range);
        let load = self.model.load(self.model.blocks.iter().filter(confined));
        let section = load.iter().position_min_by_key(|&&load| Reverse(load))?;
        let bytes_over = load[section].saturating_sub(self.model.memory.bytes_in(range.clone()));
        (bytes_over > 0).then(|| {
            let live = (self.timeline.parts.iter())
                .filter(|(_, part)| part.time.contains(&section))
                .filter(|(buffer, _)| confined(&&self.model.blocks[self.model.homes[*buffer].0]))
                .sorted_by_key(|(_, part)| Reverse(part.size()));
            let live = live.map(|(buffer, _)| *buffer).collect();
            let step = self.timeline.steps[section];
            Proof::Capacity { step, bytes_over, range: range.clone(), live }
        })
    }

    fn no_address(&self) -> Option<Proof> {
        let block = self.model.blocks.iter().find(|block| block.first_start(0).is_none())?;
        Some(Proof::NoAddress { buffer: block.buffer })
    }

    fn pins(&self) -> Option<Proof> {
        let blocks = &self.model.blocks;
        let pin = |block: &Block| block.starts.hull().start;
        let fixed = blocks.iter().filter(|block| block.is_fixed());
        let fixed = fixed.sorted_by_key(|block| pin(block)).collect_vec();
        fixed.iter().enumerate().find_map(|(position, a)| {
            let later = fixed[position + 1..].iter().copied();
            let overlapping = later.take_while(|b| pin(b) < pin(a) + a.reach).find(|b| {
                let mut meetings = a.meetings(b);
                meetings
                    .any(|(x, y)| overlap(&shifted(&x.bytes, pin(a)), &shifted(&y.bytes, pin(b))))
            });
            let clashing = a.apart.iter().find_map(|apart| {
                let b = Some(&blocks[apart.other]).filter(|b| b.is_fixed())?;
                let (mine, theirs) = (shifted(&apart.mine, pin(a)), shifted(&apart.theirs, pin(b)));
                self.model.memory.clash(mine, theirs).and(Some(b))
            });
            overlapping.or(clashing).map(|b| Proof::Pins { buffers: [a.buffer, b.buffer] })
        })
    }

    /// Counts ever smaller buffers against the number of that size that the holes take.
    fn fragmentation(&self, range: &Range<u64>) -> Option<Proof> {
        let holes = self.model.memory.holes_in(range.clone()).collect_vec();
        // One hole holds any buffers whose bytes it holds, and that is known by now.
        if holes.len() < 2 {
            return None;
        }
        // Aliases may lie across a boundary between them, so only lone buffers count.
        let mut members = vec![0; self.model.blocks.len()];
        self.model.homes.iter().for_each(|&(home, _)| members[home] += 1);
        let lone = self.model.blocks.iter().zip(members).filter(|&(_, members)| members == 1);
        let parts = (lone.map(|(block, _)| block).filter(|block| self.is_confined(block, range)))
            .flat_map(|block| block.parts.iter().map(|part| (block.buffer, part)))
            .sorted_by_key(|(_, part)| Reverse(part.size()))
            .collect_vec();
        let mut counts = vec![0; self.model.sections];
        let mut most = (0, 0);
        for (position, (_, part)) in parts.iter().enumerate() {
            for section in part.time.clone() {
                counts[section] += 1;
                most = most.max((counts[section], section));
            }
            let size = part.size();
            if parts.get(position + 1).is_some_and(|(_, next)| next.size() == size) {
                continue;
            }
            let (count, section) = most;
            if count > holes.iter().map(|hole| (hole.end - hole.start) / size).sum::<u64>() {
                let live =
                    parts[..=position].iter().filter(|(_, part)| part.time.contains(&section));
                let live = live.map(|&(buffer, _)| buffer).collect();
                let step = self.timeline.steps[section];
                return Some(Proof::Fragmentation { step, size, holes, live });
            }
        }
        None
    }
}
