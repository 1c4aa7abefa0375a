//! A placement under construction. Every open block goes above the placed blocks
//! that are live with it.

use crate::memory::{overlap, shifted};
use crate::model::Model;

/// What is known of an open block's address.
#[derive(Clone, Copy, Default)]
pub(super) struct Floor {
    /// The lowest that is still legal.
    pub address: u64,
    /// The free bytes from there up.
    pub room: f64,
    /// It was tried next and failed, so another block must go under it first.
    pub waits: bool,
}

/// A block that has no legal address left.
pub(super) struct Stranded(pub usize);

pub(super) struct Partial<'a> {
    pub model: &'a Model,
    pub addresses: Vec<Option<u64>>,
    /// The blocks without an address.
    pub open: Vec<usize>,
    pub floors: Vec<Floor>,
    /// Earlier floors, to undo changes.
    pub trail: Vec<(usize, Floor)>,
}

impl<'a> Partial<'a> {
    pub fn new(model: &'a Model, addresses: Vec<Option<u64>>) -> Result<Self, Stranded> {
        let mut skyline = vec![0; model.sections];
        let mut open = Vec::new();
        for (index, (block, address)) in model.blocks.iter().zip(&addresses).enumerate() {
            let Some(address) = address else {
                open.push(index);
                continue;
            };
            for part in &block.parts {
                let end = address + part.bytes.end;
                skyline[part.time.clone()].iter_mut().for_each(|top| *top = end.max(*top));
            }
        }
        let floors = vec![Floor::default(); addresses.len()];
        let mut this = Self { model, addresses, open: open.clone(), floors, trail: Vec::new() };
        for index in open {
            let rests = model.blocks[index].parts.iter().flat_map(|part| {
                skyline[part.time.clone()].iter().map(|top| top.saturating_sub(part.bytes.start))
            });
            this.raise(index, rests.max().unwrap_or(0), false)?;
        }
        Ok(this)
    }

    /// Puts a block at its floor.
    pub fn place(&mut self, index: usize) -> Result<(), Stranded> {
        self.addresses[index] = Some(self.floors[index].address);
        self.open.retain(|&other| other != index);
        for position in 0..self.open.len() {
            let other = self.open[position];
            if let Some(rest) = self.resting_on(other, index)
                && (rest > self.floors[other].address || self.floors[other].waits)
            {
                self.raise(other, rest, false)?;
            }
        }
        for other in self.model.blocks[index].apart.iter().map(|apart| apart.other) {
            let floor = self.floors[other].address;
            if self.addresses[other].is_none() && self.first_legal(other, floor) != Some(floor) {
                self.raise(other, floor, false)?;
            }
        }
        Ok(())
    }

    pub fn unplace(&mut self, index: usize) {
        self.addresses[index] = None;
        self.open.push(index);
    }

    /// Rules out placing a block next. Another must then push it up, from under it or
    /// from its element.
    pub fn postpone(&mut self, index: usize) -> Result<(), Stranded> {
        let Floor { address, .. } = self.floors[index];
        let others = self.open.iter().filter(|&&other| other != index);
        let rests = others.filter_map(|&other| self.resting_on(index, other));
        let element = self.model.memory.elements_touched(address..address + 1).next();
        let next_element = element.filter(|_| self.has_open_partner(index)).map(|e| e.end);
        // `u64::MAX` is no legal address, and strands it.
        self.raise(index, rests.chain(next_element).min().unwrap_or(u64::MAX), true)
    }

    fn has_open_partner(&self, index: usize) -> bool {
        self.model.blocks[index].apart.iter().any(|apart| self.addresses[apart.other].is_none())
    }

    /// The lowest address of `upper` that clears `lower` at its floor, if they meet.
    fn resting_on(&self, upper: usize, lower: usize) -> Option<u64> {
        let base = self.floors[lower].address;
        let (upper, lower) = (&self.model.blocks[upper], &self.model.blocks[lower]);
        if !overlap(&upper.time, &lower.time) {
            return None;
        }
        let meetings = upper.meetings(lower);
        meetings.map(|(up, low)| (base + low.bytes.end).saturating_sub(up.bytes.start)).max()
    }

    fn raise(&mut self, index: usize, at_least: u64, waits: bool) -> Result<(), Stranded> {
        let old = self.floors[index];
        self.trail.push((index, old));
        let address = self.first_legal(index, at_least.max(old.address)).ok_or(Stranded(index))?;
        let room = self.model.memory.bytes_in(address..u64::MAX) as f64;
        self.floors[index] = Floor { address, room, waits };
        Ok(())
    }

    fn first_legal(&self, index: usize, mut at_least: u64) -> Option<u64> {
        let block = &self.model.blocks[index];
        loop {
            let address = block.first_start(at_least)?;
            let past_clash = block.apart.iter().find_map(|apart| {
                let theirs = shifted(&apart.theirs, self.addresses[apart.other]?);
                let end = self.model.memory.clash(theirs, shifted(&apart.mine, address))?;
                Some(end - apart.mine.start)
            });
            let Some(next) = past_clash else { return Some(address) };
            at_least = next;
        }
    }
}
