//! What each section still has to hold, and whether it can.
//!
//! Byte counts are `f64`, which is exact for them, so that the loops vectorise.

use super::partial::Partial;
use crate::budget::Budget;
use crate::model::Model;
use itertools::Itertools;
use std::cmp::Reverse;

/// Each class that ends below the top of memory costs a pass.
const MAX_CEILINGS: usize = 3;
const NO_BLOCK: u32 = u32::MAX;

/// Open blocks that cannot all fit in a section.
pub(super) struct Overload {
    pub section: usize,
    pub blocks: Vec<usize>,
}

pub(super) struct Profile {
    /// The lowest floor of the blocks that could go next in each section, or infinity.
    pub levels: Vec<f64>,
    /// The bytes above each level that may go to waste.
    pub slack: Vec<f64>,
    loads: Vec<f64>,
    lowest: Vec<u32>,
    /// Where each block's class ends.
    tops: Vec<u64>,
    /// The commonest of those, and last of all the highest.
    ceilings: Vec<u64>,
}

impl Profile {
    pub fn new(model: &Model) -> Self {
        let tops = model.blocks.iter().map(|block| block.window().end).collect_vec();
        let low = tops.iter().copied().filter(|&top| top < model.memory.top());
        let common = low.sorted().dedup_with_count().sorted().rev().take(MAX_CEILINGS);
        let ceilings = common.map(|(_, top)| top).chain([u64::MAX]).collect();
        let zeros = vec![0.0; model.sections];
        let lowest = vec![NO_BLOCK; model.sections];
        Self { levels: zeros.clone(), slack: zeros.clone(), loads: zeros, lowest, tops, ceilings }
    }

    /// Requires, for every section, floor and ceiling, that the blocks confined between
    /// the two fit there with their sizes multiplied by `margin`.
    pub fn measure(
        &mut self,
        partial: &mut Partial,
        margin: f64,
        budget: &mut Budget,
    ) -> Result<(), Overload> {
        let Partial { model, open, floors, .. } = partial;
        open.sort_by_key(|&index| Reverse(floors[index].address));
        budget.spend(200 + 60 * open.len() + 12 * model.sections);
        for &ceiling in &self.ceilings {
            let is_under = |index: usize| self.tops[index] <= ceiling;
            if !open.iter().any(|&index| is_under(index)) {
                continue;
            }
            let out_of_reach = model.memory.bytes_in(ceiling..u64::MAX) as f64;
            self.loads.fill(0.0);
            self.lowest.fill(NO_BLOCK);
            for (position, &index) in open.iter().enumerate().filter(|&(_, &i)| is_under(i)) {
                let room = floors[index].room - out_of_reach;
                for part in &model.blocks[index].parts {
                    budget.spend(part.time.len());
                    let size = part.size() as f64 * margin;
                    let mut is_over = false;
                    for load in &mut self.loads[part.time.clone()] {
                        *load += size;
                        is_over |= *load > room;
                    }
                    if is_over
                        && let Some(section) = part.time.clone().find(|&s| self.loads[s] > room)
                    {
                        let is_live = |index: usize| model.blocks[index].time.contains(&section);
                        let above = open[..=position].iter().copied();
                        let blocks = above.filter(|&i| is_under(i) && is_live(i)).collect();
                        return Err(Overload { section, blocks });
                    }
                    if !floors[index].waits {
                        self.lowest[part.time.clone()].fill(index as u32);
                    }
                }
            }
        }
        for (section, &lowest) in self.lowest.iter().enumerate() {
            let floor = floors.get(lowest as usize);
            self.levels[section] = floor.map_or(f64::INFINITY, |floor| floor.address as i64 as f64);
            self.slack[section] = floor.map_or(0.0, |f| (f.room - self.loads[section]).max(0.0));
        }
        Ok(())
    }
}
