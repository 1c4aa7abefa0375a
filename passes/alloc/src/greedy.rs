//! First fit in a given order.

use crate::occupancy::Occupancy;
use crate::problem::Problem;
use crate::ranges::RangeSet;
use std::ops::Range;

pub(crate) struct FirstFit<'a> {
    problem: &'a Problem,
    free: &'a RangeSet,
    times: &'a [Range<usize>],
    apart: Vec<Vec<usize>>,
    occupancy: Occupancy,
}

impl<'a> FirstFit<'a> {
    pub fn new(problem: &'a Problem, free: &'a RangeSet, times: &'a [Range<usize>]) -> Self {
        let mut apart = vec![Vec::new(); times.len()];
        for &(a, b) in &problem.apart {
            apart[a].push(b);
            apart[b].push(a);
        }
        let occupancy = Occupancy::new(times.iter().map(|t| t.end).max().unwrap_or(0));
        Self {
            problem,
            free,
            times,
            apart,
            occupancy,
        }
    }

    /// Gives each buffer in turn its lowest legal address, if it has one.
    pub fn place(&mut self, order: &[usize]) -> Vec<Option<u64>> {
        self.occupancy.clear();
        let mut addresses = vec![None; order.len()];
        let mut banned = vec![RangeSet::default(); order.len()];
        for &index in order {
            let buffer = &self.problem.buffers[index];
            let Some(address) = self.lowest(index, &banned[index]) else {
                continue;
            };
            addresses[index] = Some(address);
            self.occupancy
                .take(&self.times[index], address..address + buffer.size);
            for elements in &self.problem.elements {
                let Range {
                    start: base,
                    end: limit,
                } = elements.range;
                let start = address.max(base);
                let end = (address + buffer.size + buffer.tail).min(limit);
                if start < end && !self.apart[index].is_empty() {
                    let start = start - (start - base) % elements.bytes;
                    let end = limit.min(base + (end - base).next_multiple_of(elements.bytes));
                    for &other in self.apart[index]
                        .iter()
                        .filter(|&&o| addresses[o].is_none())
                    {
                        banned[other].insert(start..end);
                    }
                }
            }
        }
        addresses
    }

    fn lowest(&self, index: usize, banned: &RangeSet) -> Option<u64> {
        let buffer = &self.problem.buffers[index];
        let reach = buffer.size + buffer.tail;
        let mut obstacles = Vec::with_capacity(16);
        if buffer.size > 0 {
            self.occupancy.taken(&self.times[index], |taken| {
                obstacles.push((taken, buffer.size))
            });
        }
        if reach > 0 {
            obstacles.push((banned.ranges(), reach));
        }
        for range in self
            .free
            .clipped(buffer.within.clone().unwrap_or(0..u64::MAX))
        {
            let start = range.start.max(buffer.pinned.unwrap_or(0));
            let mut address = start.next_multiple_of(buffer.alignment);
            while address + reach <= range.end && buffer.pinned.is_none_or(|pin| pin == address) {
                let before = address;
                for (list, length) in &mut obstacles {
                    while let [next, rest @ ..] = *list
                        && next.start < address + *length
                        && address + reach <= range.end
                    {
                        if next.end > address {
                            address = next.end.next_multiple_of(buffer.alignment);
                            if address + reach > range.end {
                                break;
                            }
                        }
                        *list = rest;
                    }
                }
                if address == before {
                    return Some(address);
                }
            }
        }
        None
    }
}
