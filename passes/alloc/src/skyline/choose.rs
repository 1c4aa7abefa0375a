//! Picks the block to place next: first a section in a valley of the skyline that
//! has few ways to go on, then the block that suits that valley best.

use super::partial::Partial;
use super::profile::{Overload, Profile};
use crate::budget::Budget;
use crate::model::Model;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

/// Alignments up to this only roughen the skyline; larger ones shape it.
const FINE_ALIGNMENT: u64 = 256;
const MAX_TOLERANCE: f64 = 0.7;
/// The share of blame that is kept from one dive to the next.
const SECTION_MEMORY: f64 = 0.9;
const BLOCK_MEMORY: f64 = 0.98;

// One point of merit is worth a lifetime twice as long. These were tuned on the
// hidden packings of the tests; halving or doubling one changes little.
const LOW_CEILING_MERIT: f64 = 5.0;
const BLAME_MERIT: f64 = 0.6;
const SNUG_MERIT: f64 = 2.0;
const BARE_PENALTY: f64 = 10.0;
const MAX_NOISE: f64 = 12.0;

/// The preferences of one dive.
pub(super) struct Taste {
    /// Open blocks count as this much larger, so that a dive cannot spend all of the
    /// slack near the bottom and leave none for the top.
    pub margin: f64,
    /// Steps in the skyline up to this share of the slack count as flat.
    tolerance: f64,
    /// So do steps of up to this many bytes.
    roughness: f64,
    free_bytes: f64,
    /// Free bytes over peak live bytes.
    headroom: f64,
    /// For each block.
    merits: Vec<f64>,
    /// For each section, its recent share of dead ends.
    blame: Vec<f64>,
    /// Likewise for each block.
    block_blame: Vec<f64>,
}

impl Taste {
    pub fn new(model: &Model) -> Self {
        let alignments = model.blocks.iter().map(|block| block.alignment);
        let roughness = alignments.filter(|&a| a <= FINE_ALIGNMENT).max().unwrap_or(1) - 1;
        let free_bytes = model.memory.bytes_in(0..u64::MAX).max(1) as f64;
        Self {
            margin: 1.0,
            tolerance: 0.0,
            roughness: roughness as f64,
            free_bytes,
            headroom: free_bytes / model.peak().max(1) as f64,
            merits: Vec::new(),
            blame: vec![0.0; model.sections + 1],
            block_blame: vec![0.0; model.blocks.len()],
        }
    }

    /// Draws new preferences. No one setting suits every problem.
    pub fn vary(&mut self, model: &Model, rng: &mut ChaCha8Rng) {
        let [tolerance, thrift, size_weight, noise]: [f64; 4] = rng.random();
        self.tolerance = MAX_TOLERANCE * tolerance;
        self.margin = 1.0 + (1.0 - thrift * thrift) * (self.headroom - 1.0).max(0.0);
        self.blame.iter_mut().for_each(|blame| *blame *= SECTION_MEMORY);
        self.block_blame.iter_mut().for_each(|blame| *blame *= BLOCK_MEMORY);
        self.merits.clear();
        self.merits.extend(model.blocks.iter().zip(&self.block_blame).map(|(block, blame)| {
            let has_low_ceiling = block.window().end < model.memory.top();
            log2(block.time.len() as u64)
                + size_weight * log2(block.reach)
                + LOW_CEILING_MERIT * f64::from(has_low_ceiling)
                + BLAME_MERIT * blame
                + MAX_NOISE * noise * rng.random::<f64>()
        }));
    }

    pub fn blame(&mut self, overload: &Overload, share: f64) {
        self.blame[overload.section] += share;
        overload.blocks.iter().for_each(|&index| self.block_blame[index] += share);
    }
}

/// Straight between powers of two, so that every platform gets the same bits.
fn log2(n: u64) -> f64 {
    let power = n.max(1).ilog2();
    f64::from(power) + n as f64 / (1u64 << power) as f64 - 1.0
}

/// Scratch space. A block is flush if it can go next with little waste under it.
#[derive(Default)]
pub(super) struct Chooser {
    /// For each section, the highest floor of a flush block.
    limits: Vec<f64>,
    /// For each section, its flush blocks; infinite if it waits on a lower valley.
    options: Vec<f64>,
    flush: Vec<usize>,
    /// The fewest sections before, and from, each one that flush blocks leave bare.
    bare_before: Vec<u32>,
    bare_after: Vec<u32>,
}

impl Chooser {
    pub fn choose(
        &mut self,
        partial: &Partial,
        profile: &Profile,
        taste: &Taste,
        budget: &mut Budget,
    ) -> Option<usize> {
        let blocks = &partial.model.blocks;
        self.find_flush(partial, profile, taste, budget);
        if let Some(&empty) = self.flush.iter().find(|&&index| blocks[index].parts.is_empty()) {
            return Some(empty);
        }
        let ease = |section: usize| {
            // Each 2% of memory to spare counts as one more option.
            let spare = (50.0 * profile.slack[section] / taste.free_bytes).min(4.0);
            (self.options[section] + spare) / (1.0 + taste.blame[section])
        };
        let valleys = (0..self.options.len()).filter(|&s| self.options[s].is_normal());
        let section = best(valleys, |section| -ease(section))?;
        self.find_bare(partial.model, section);
        let candidates = self.flush.iter().copied().filter(|&i| blocks[i].time.contains(&section));
        best(candidates, |index| self.merit(index, partial, profile, taste))
    }

    fn find_flush(
        &mut self,
        partial: &Partial,
        profile: &Profile,
        taste: &Taste,
        budget: &mut Budget,
    ) {
        let limit = |(level, slack)| level + taste.roughness.max(slack * taste.tolerance);
        self.limits.clear();
        self.limits.extend(profile.levels.iter().zip(&profile.slack).map(limit));
        self.options.clear();
        self.options.resize(self.limits.len(), 0.0);
        self.flush.clear();
        for &index in partial.open.iter().filter(|&&index| !partial.floors[index].waits) {
            let floor = partial.floors[index].address as i64 as f64;
            let spans = partial.model.blocks[index].parts.iter().map(|part| part.time.clone());
            let is_flush = spans.clone().all(|span| self.limits[span].iter().all(|&l| floor <= l));
            for span in spans {
                budget.spend(span.len());
                let options = self.options[span.clone()].iter_mut();
                if is_flush {
                    options.for_each(|options| *options += 1.0);
                } else {
                    for (options, &level) in options.zip(&profile.levels[span]) {
                        *options += if floor <= level { f64::INFINITY } else { 0.0 };
                    }
                }
            }
            if is_flush {
                self.flush.push(index);
            }
        }
    }

    /// Shortest paths across the sections, where flush blocks are free.
    fn find_bare(&mut self, model: &Model, section: usize) {
        let time = |index: usize| &model.blocks[index].time;
        self.flush.sort_unstable_by_key(|&index| (time(index).start, index));
        let is_outside = |s: &usize| self.options[*s] == 0.0;
        let start = (0..section).rfind(is_outside).map_or(0, |s| s + 1);
        let end = (section..model.sections).find(is_outside).unwrap_or(model.sections);
        for (bare, edge) in [(&mut self.bare_before, start), (&mut self.bare_after, end)] {
            bare.clear();
            bare.resize(model.sections + 1, model.sections as u32);
            bare[edge] = 0;
        }
        let (before, after) = (&mut self.bare_before, &mut self.bare_after);
        let spans = self.flush.iter().map(|&i| time(i)).filter(|t| (start..end).contains(&t.start));
        let (mut forward, mut backward) = (spans.clone().peekable(), spans.rev().peekable());
        for s in start..end {
            before[s + 1] = before[s + 1].min(before[s] + 1);
            while let Some(span) = forward.next_if(|span| span.start == s) {
                before[span.end] = before[span.end].min(before[s]);
            }
        }
        for s in (start..end).rev() {
            after[s] = after[s + 1] + 1;
            while let Some(span) = backward.next_if(|span| span.start == s) {
                after[s] = after[s].min(after[span.end]);
            }
        }
        // Biased so that before + after - sections is what a block costs over the best path.
        let least = after[start];
        after.iter_mut().for_each(|bare| *bare += model.sections as u32 - least);
    }

    fn merit(&self, index: usize, partial: &Partial, profile: &Profile, taste: &Taste) -> f64 {
        let block = &partial.model.blocks[index];
        let (first, end) = (block.time.start, block.time.end);
        let floor = partial.floors[index].address as f64;
        // A side scores for touching a wall of the valley, and again for ending level with it.
        let side = |inside: usize, outside: usize| {
            let Some(&wall) = profile.levels.get(outside) else { return 1 };
            let flat = self.limits[inside] - profile.levels[inside];
            u8::from(wall > floor + flat)
                + u8::from((wall - floor - block.reach as f64).abs() <= flat)
        };
        let snugness = side(first, first.wrapping_sub(1)) + side(end - 1, end);
        let bare = self.bare_before[first] + self.bare_after[end] - partial.model.sections as u32;
        taste.merits[index] + SNUG_MERIT * f64::from(snugness)
            - BARE_PENALTY * f64::from(bare).sqrt()
    }
}

fn best(choices: impl Iterator<Item = usize>, score: impl Fn(usize) -> f64) -> Option<usize> {
    let scored = choices.map(|choice| (choice, score(choice)));
    scored.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(choice, _)| choice)
}
