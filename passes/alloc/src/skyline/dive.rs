//! A depth-first search that gives up after a few dead ends.

use super::choose::{Chooser, Taste};
use super::partial::{Partial, Stranded};
use super::profile::{Overload, Profile};
use crate::budget::Budget;
use crate::model::Model;

const MAX_DEAD_ENDS: u32 = 20;

pub(super) enum Progress {
    Going,
    Placed(Vec<u64>),
    Stuck(Setback),
}

/// A dead end.
pub(super) struct Setback {
    pub addresses: Vec<Option<u64>>,
    pub area_left: f64,
    /// Where it failed.
    pub section: usize,
}

/// A block was placed or, after that failed, postponed.
struct Decision {
    block: usize,
    trail_length: usize,
    /// If it is postponed, the blocks involved in the failure.
    postponed_for: Option<Vec<usize>>,
}

pub(super) struct Dive<'a> {
    partial: Partial<'a>,
    profile: Profile,
    chooser: Chooser,
    decisions: Vec<Decision>,
    /// The result of the last decision.
    stranded: Option<Stranded>,
    dead_ends: u32,
    fullest: Option<Setback>,
}

impl<'a> Dive<'a> {
    pub fn new(model: &'a Model, kept: Vec<Option<u64>>, budget: &mut Budget) -> Option<Self> {
        budget.spend(
            2000 + model.blocks.iter().map(|block| 250 + 2 * block.time.len()).sum::<usize>(),
        );
        Some(Self {
            partial: Partial::new(model, kept).ok()?,
            profile: Profile::new(model),
            chooser: Chooser::default(),
            decisions: Vec::new(),
            stranded: None,
            dead_ends: 0,
            fullest: None,
        })
    }

    pub fn step(&mut self, taste: &mut Taste, budget: &mut Budget) -> Progress {
        if self.partial.open.is_empty() {
            return Progress::Placed(self.partial.addresses.iter().copied().flatten().collect());
        }
        let Err(overload) = self.advance(taste, budget) else { return Progress::Going };
        let Partial { model, open, addresses, .. } = &self.partial;
        budget.spend(300 + 30 * open.len());
        taste.blame(&overload, 1.0 / f64::from(MAX_DEAD_ENDS));
        let area_left = open.iter().map(|&index| model.blocks[index].area()).sum();
        let fullest = match self.fullest.take() {
            Some(fullest) if fullest.area_left <= area_left => fullest,
            _ => Setback { addresses: addresses.clone(), area_left, section: overload.section },
        };
        self.dead_ends += 1;
        if self.dead_ends == MAX_DEAD_ENDS || !self.jump_back(overload.blocks) {
            return Progress::Stuck(fullest);
        }
        self.fullest = Some(fullest);
        Progress::Going
    }

    fn advance(&mut self, taste: &Taste, budget: &mut Budget) -> Result<(), Overload> {
        let model = self.partial.model;
        let overload = |blocks: Vec<usize>| {
            let time = &model.blocks[blocks[0]].time;
            Overload { section: time.start.midpoint(time.end), blocks }
        };
        if let Some(Stranded(block)) = self.stranded.take() {
            return Err(overload(vec![block]));
        }
        self.profile.measure(&mut self.partial, taste.margin, budget)?;
        let block = (self.chooser.choose(&self.partial, &self.profile, taste, budget))
            .ok_or_else(|| overload(self.partial.open.clone()))?;
        let trail_length = self.partial.trail.len();
        self.decisions.push(Decision { block, trail_length, postponed_for: None });
        self.stranded = self.partial.place(block).err();
        Ok(())
    }

    /// Undoes decisions up to the last placement that raised one of `blocks`, and
    /// postpones it instead. False if there is none.
    fn jump_back(&mut self, blocks: Vec<usize>) -> bool {
        let partial = &mut self.partial;
        let mut is_involved = vec![false; partial.addresses.len()];
        blocks.into_iter().for_each(|index| is_involved[index] = true);
        while let Some(Decision { block, trail_length, postponed_for }) = self.decisions.pop() {
            let mut matters = false;
            for (index, floor) in partial.trail.drain(trail_length..).rev() {
                partial.floors[index] = floor;
                matters |= is_involved[index];
            }
            if let Some(earlier) = postponed_for {
                earlier.into_iter().for_each(|index| is_involved[index] |= matters);
                continue;
            }
            partial.unplace(block);
            if matters {
                is_involved[block] = true;
                let involved = partial.open.iter().copied().filter(|&index| is_involved[index]);
                let postponed_for = Some(involved.collect());
                self.decisions.push(Decision { block, trail_length, postponed_for });
                self.stranded = partial.postpone(block).err();
                return true;
            }
        }
        false
    }
}
