//! Gives each block in turn its lowest legal address.

use crate::budget::Budget;
use crate::memory::shifted;
use crate::model::{Block, Model};
use crate::occupancy::Occupancy;
use crate::ranges::RangeSet;
use std::ops::Range;

/// An address for every block, with those that found no room put past the end of memory.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub addresses: Vec<u64>,
    pub unplaced: Vec<usize>,
    pub height: u64,
}

impl Attempt {
    pub fn new(model: &Model, addresses: Vec<u64>, unplaced: Vec<usize>) -> Self {
        Self { height: model.height(&addresses), addresses, unplaced }
    }

    pub fn fits(&self) -> bool {
        self.unplaced.is_empty()
    }

    /// Lower is better.
    pub fn cost(&self) -> (bool, u64) {
        (!self.fits(), self.height)
    }
}

pub(crate) struct FirstFit<'a> {
    model: &'a Model,
    occupancy: Occupancy,
    /// For each block, the addresses that would put it in an element that it must keep out of.
    banned: Vec<RangeSet>,
}

/// Sorted addresses that some offsets of a block must miss.
struct Obstacles<'a> {
    taken: &'a [Range<u64>],
    offsets: Range<u64>,
}

impl<'a> FirstFit<'a> {
    pub fn new(model: &'a Model) -> Self {
        let banned = vec![RangeSet::default(); model.blocks.len()];
        Self { model, occupancy: Occupancy::new(model.sections), banned }
    }

    /// `preferred` names addresses to try before the others.
    pub fn place(
        &mut self,
        order: &[usize],
        preferred: impl Fn(&Block) -> Option<Range<u64>>,
        budget: &mut Budget,
    ) -> Attempt {
        self.occupancy.clear();
        self.banned.iter_mut().for_each(RangeSet::clear);
        let mut addresses = vec![None; order.len()];
        let mut unplaced = Vec::new();
        for &index in order {
            let block = &self.model.blocks[index];
            let address = preferred(block)
                .and_then(|window| self.lowest(index, block.starts.clipped(window), budget))
                .or_else(|| self.lowest(index, block.starts.clipped(0..u64::MAX), budget))
                .unwrap_or_else(|| {
                    unplaced.push(index);
                    let past = (self.model.memory.top() + 1).saturating_sub(block.reach)..u64::MAX;
                    self.lowest(index, [past].into_iter(), budget).expect("the range has no end")
                });
            addresses[index] = Some(address);
            self.take(block, address, &addresses, budget);
        }
        Attempt::new(self.model, addresses.into_iter().flatten().collect(), unplaced)
    }

    fn take(&mut self, block: &Block, address: u64, placed: &[Option<u64>], budget: &mut Budget) {
        for part in &block.parts {
            self.occupancy.take(&part.time, shifted(&part.bytes, address));
        }
        for apart in &block.apart {
            if placed[apart.other].is_none() && !apart.theirs.is_empty() {
                for elements in self.model.memory.elements_touched(shifted(&apart.mine, address)) {
                    let first = (elements.start + 1).saturating_sub(apart.theirs.end);
                    let end = elements.end.saturating_sub(apart.theirs.start);
                    self.banned[apart.other].insert(first..end);
                }
            }
        }
        let depth = self.model.sections.max(1).ilog2() as usize;
        budget.spend(300 + 15 * depth * depth * block.parts.len() + 50 * block.apart.len());
    }

    fn lowest(
        &self,
        index: usize,
        mut starts: impl Iterator<Item = Range<u64>>,
        budget: &mut Budget,
    ) -> Option<u64> {
        let block = &self.model.blocks[index];
        let mut obstacles = Vec::with_capacity(24);
        obstacles.push(Obstacles { taken: self.banned[index].ranges(), offsets: 0..1 });
        for part in &block.parts {
            let offsets = &part.bytes;
            let found = |taken| obstacles.push(Obstacles { taken, offsets: offsets.clone() });
            self.occupancy.taken(&part.time, found);
        }
        let (mut address, mut steps) = (0, 0);
        let found = starts.find_map(|range| {
            address = block.align(address.max(range.start));
            while address < range.end {
                let before = address;
                for Obstacles { taken, offsets } in &mut obstacles {
                    while let [next, rest @ ..] = *taken
                        && next.start < address + offsets.end
                    {
                        address = address.max(block.align(next.end.saturating_sub(offsets.start)));
                        *taken = rest;
                        steps += 1;
                    }
                }
                steps += obstacles.len();
                if address == before {
                    return Some(address);
                }
            }
            None
        });
        budget.spend(6 * steps);
        found
    }
}
