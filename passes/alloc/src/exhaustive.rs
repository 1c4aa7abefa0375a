//! A complete search, which settles small problems and small cores of large ones.
//!
//! Every block starts at its lowest address. While two blocks conflict, one of them
//! must be above the other: try each way, raising addresses no more than the choices
//! so far force. No address ever passes that of a placement that agrees with the
//! choices, so the search misses none.

use crate::budget::Budget;
use crate::memory::{overlap, shifted};
use crate::model::Model;
use itertools::Itertools;
use std::ops::Range;

pub(crate) enum Verdict {
    /// The addresses of the blocks that were searched.
    Placed(Vec<u64>),
    Impossible,
    Unknown,
}

/// Offsets of one of the blocks searched.
#[derive(Clone)]
struct Side {
    block: usize,
    bytes: Range<u64>,
}

/// Two sides that may not share a byte or, if `by_element`, an element.
struct Pair {
    sides: [Side; 2],
    by_element: bool,
}

/// The side `lower` of a pair lies below the other.
struct Choice {
    pair: usize,
    lower: usize,
    addresses_before: Vec<u64>,
}

/// Searches `blocks` as if there were no others.
pub(crate) fn search(model: &Model, blocks: &[usize], budget: &mut Budget) -> Verdict {
    let lowest = blocks.iter().map(|&block| model.blocks[block].first_start(0)).collect();
    let Some(addresses) = lowest else { return Verdict::Impossible };
    let pairs = pairs(model, blocks);
    budget.spend(20 * (blocks.len().pow(2) + pairs.len()));
    let mut search = Search { model, blocks, pairs, addresses, choices: Vec::new() };
    while !budget.is_spent() {
        if search.propagate(budget) {
            let conflict = search.pairs.iter().position(|pair| search.conflicts(pair));
            budget.spend(50 + 5 * conflict.unwrap_or(0));
            let Some(pair) = conflict else { return Verdict::Placed(search.addresses) };
            let addresses_before = search.addresses.clone();
            search.choices.push(Choice { pair, lower: 0, addresses_before });
        } else if !budget.is_spent() && !search.backtrack() {
            return Verdict::Impossible;
        }
    }
    Verdict::Unknown
}

/// Ordered so that the first blocks are settled among themselves before the next joins them.
fn pairs(model: &Model, blocks: &[usize]) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for (b, &later) in blocks.iter().enumerate() {
        let later = &model.blocks[later];
        let mut add = |a, earlier: &Range<u64>, later: &Range<u64>, by_element| {
            let side = |block, bytes: &Range<u64>| Side { block, bytes: bytes.clone() };
            pairs.push(Pair { sides: [side(a, earlier), side(b, later)], by_element });
        };
        for (a, &earlier) in blocks[..b].iter().enumerate() {
            for apart in later.apart.iter().filter(|apart| apart.other == earlier) {
                add(a, &apart.theirs, &apart.mine, true);
            }
            for (x, y) in
                model.blocks[earlier].meetings(later).map(|(x, y)| (&x.bytes, &y.bytes)).dedup()
            {
                add(a, x, y, false);
            }
        }
    }
    pairs
}

struct Search<'a> {
    model: &'a Model,
    blocks: &'a [usize],
    pairs: Vec<Pair>,
    addresses: Vec<u64>,
    choices: Vec<Choice>,
}

impl Search<'_> {
    fn bytes(&self, side: &Side) -> Range<u64> {
        shifted(&side.bytes, self.addresses[side.block])
    }

    fn conflicts(&self, pair: &Pair) -> bool {
        let [a, b] = pair.sides.each_ref().map(|side| self.bytes(side));
        if pair.by_element { self.model.memory.clash(a, b).is_some() } else { overlap(&a, &b) }
    }

    /// Raises addresses until every choice holds. False if they cannot, or the budget ends.
    fn propagate(&mut self, budget: &mut Budget) -> bool {
        let mut sweeps = 0;
        loop {
            let mut changed = false;
            for choice in self.choices.iter().rev() {
                let pair = &self.pairs[choice.pair];
                let (lower, upper) = (&pair.sides[choice.lower], &pair.sides[1 - choice.lower]);
                let (below, above) = (self.bytes(lower), self.bytes(upper));
                let floor = if pair.by_element {
                    // Outside every element the two may overlap, so only their starts are ordered.
                    self.model.memory.clash(below.clone(), above.clone()).unwrap_or(below.start)
                } else {
                    below.end
                };
                if above.start < floor {
                    let block = &self.model.blocks[self.blocks[upper.block]];
                    let Some(start) = block.first_start(floor - upper.bytes.start) else {
                        return false;
                    };
                    self.addresses[upper.block] = start;
                    changed = true;
                }
            }
            budget.spend(20 + 8 * self.choices.len());
            sweeps += 1;
            if !changed {
                return true;
            }
            if budget.is_spent() || (sweeps == 3 && self.has_rising_cycle(budget)) {
                return false;
            }
        }
    }

    /// Whether the choices put a block above itself, which would take a sweep for
    /// every few bytes of memory to find by raising. Bellman-Ford.
    fn has_rising_cycle(&self, budget: &mut Budget) -> bool {
        let mut heights = vec![0; self.blocks.len()];
        (0..=self.blocks.len()).all(|_| {
            budget.spend(4 * self.choices.len());
            let mut changed = false;
            for choice in &self.choices {
                let pair = &self.pairs[choice.pair];
                let (lower, upper) = (&pair.sides[choice.lower], &pair.sides[1 - choice.lower]);
                let top = if pair.by_element { lower.bytes.start } else { lower.bytes.end };
                let floor = heights[lower.block] + i128::from(top) - i128::from(upper.bytes.start);
                changed |= heights[upper.block] < floor;
                heights[upper.block] = floor.max(heights[upper.block]);
            }
            changed
        })
    }

    fn backtrack(&mut self) -> bool {
        while let Some(choice) = self.choices.pop() {
            if choice.lower == 0 {
                self.addresses.clone_from(&choice.addresses_before);
                self.choices.push(Choice { lower: 1, ..choice });
                return true;
            }
        }
        false
    }
}
