//! The search for tight problems. It builds from the bottom of memory up, by short
//! depth-first dives. Between dives it keeps the fullest partial placement and
//! lifts out the part near where that one failed.
//!
//! Building bottom-up from canonical addresses, and pruning by the load left above
//! each section's floor, are ideas of MiniMalloc (Moffitt, ASPLOS 2023).
//!
//! It is not complete, so it proves nothing: it finds a placement or runs out of work.

mod choose;
mod dive;
mod partial;
mod profile;

use crate::budget::Budget;
use crate::memory::overlap;
use crate::model::Model;
use choose::Taste;
use dive::{Dive, Progress, Setback};
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// Dives without a new record before starting from nothing. One is drawn each time.
const PATIENCE: [u32; 3] = [20, 60, 240];

pub(crate) struct Skyline<'a> {
    model: &'a Model,
    rng: ChaCha8Rng,
    taste: Taste,
    dive: Option<Dive<'a>>,
    /// The partial placement that the next dive starts from.
    base: Option<Setback>,
    /// The least area left unplaced since the last start from nothing.
    record: f64,
    patience: u32,
    stale_dives: u32,
}

impl<'a> Skyline<'a> {
    pub fn new(model: &'a Model) -> Self {
        let (rng, taste) = (ChaCha8Rng::seed_from_u64(0), Taste::new(model));
        Self {
            model,
            rng,
            taste,
            dive: None,
            base: None,
            record: f64::MAX,
            patience: 0,
            stale_dives: 0,
        }
    }

    /// Carries on from where the last call stopped.
    pub fn search(&mut self, budget: &mut Budget) -> Option<Vec<u64>> {
        while !budget.is_spent() {
            let Some(dive) = &mut self.dive else {
                let kept = self.lift();
                self.taste.vary(self.model, &mut self.rng);
                self.dive = Dive::new(self.model, kept, budget);
                continue;
            };
            match dive.step(&mut self.taste, budget) {
                Progress::Going => {}
                Progress::Placed(addresses) => return Some(addresses),
                Progress::Stuck(setback) => {
                    self.dive = None;
                    self.judge(setback);
                }
            }
        }
        None
    }

    fn judge(&mut self, setback: Setback) {
        self.stale_dives = if setback.area_left < self.record { 0 } else { self.stale_dives + 1 };
        self.record = self.record.min(setback.area_left);
        // Sometimes taking a worse result lets the search leave a dead end.
        let leniency = 1.0 + self.rng.random::<[f64; 3]>().iter().product::<f64>();
        if self.stale_dives > self.patience {
            (self.base, self.record) = (None, f64::MAX);
            self.patience = PATIENCE[self.rng.random_range(0..PATIENCE.len())];
        } else if self
            .base
            .as_ref()
            .is_none_or(|base| setback.area_left <= base.area_left * leniency)
        {
            self.base = Some(setback);
        }
    }

    /// The base, less the blocks above a random height in a random window around its
    /// failure, and less every block above those.
    fn lift(&mut self) -> Vec<Option<u64>> {
        let Model { blocks, sections, .. } = self.model;
        let Some(base) = &self.base else { return vec![None; blocks.len()] };
        let mut addresses = base.addresses.clone();
        let share = self.rng.random::<f64>() * self.rng.random::<f64>();
        let radius = 1 + (share * *sections as f64) as usize;
        let window = base.section.saturating_sub(radius)..base.section + radius;
        let in_window = |index: usize| overlap(&blocks[index].time, &window);
        let heights = (0..blocks.len()).filter(|&i| in_window(i)).map(|i| addresses[i]);
        let heights = heights.flatten().collect_vec();
        let cut = heights.choose(&mut self.rng).copied();
        let mut is_lifted = vec![false; *sections];
        for index in (0..blocks.len()).sorted_by_key(|&index| base.addresses[index]) {
            let span = &mut is_lifted[blocks[index].time.clone()];
            if addresses[index].is_some()
                && (span.contains(&true) || (in_window(index) && addresses[index] >= cut))
            {
                span.fill(true);
                addresses[index] = None;
            }
        }
        addresses
    }
}
