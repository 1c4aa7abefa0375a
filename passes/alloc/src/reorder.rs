//! Looks for an order in which first fit succeeds: a few fixed ones, then the
//! blocks that came out worst move forward ("squeaky wheel" optimisation).

use crate::budget::Budget;
use crate::first_fit::{Attempt, FirstFit};
use crate::model::{Block, Model};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::cmp::Reverse;

/// What goes first, all else being equal. A resident is a block that is always live.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// As `LargestTemporary`, with all temporaries drawn to the highest class that any
    /// of them needs. They then reuse the same bytes, which leaves more for residents.
    Pooled,
    /// The largest, but residents go last, into the holes that keeping the others
    /// apart leaves.
    LargestTemporary,
    Longest,
    LargestArea,
    Largest,
}

const RULES: [Rule; 5] =
    [Rule::Pooled, Rule::LargestTemporary, Rule::Longest, Rule::LargestArea, Rule::Largest];

struct Order {
    blocks: Vec<usize>,
    /// The least cost that it has reached.
    record: (bool, u64),
}

pub(crate) struct Reorder<'a> {
    model: &'a Model,
    first_fit: FirstFit<'a>,
    /// The height above which a block counts as badly placed.
    goal: u64,
    /// One for each rule tried so far.
    orders: Vec<Order>,
    rng: ChaCha8Rng,
    pub best: Attempt,
}

impl<'a> Reorder<'a> {
    /// Makes the first attempt, whatever the budget. Only that one follows hints.
    pub fn new(model: &'a Model, goal: u64, budget: &mut Budget) -> Self {
        let best = Attempt { addresses: Vec::new(), unplaced: vec![0], height: u64::MAX };
        let (first_fit, rng) = (FirstFit::new(model), ChaCha8Rng::seed_from_u64(0));
        let mut this = Self { model, first_fit, goal, orders: Vec::new(), rng, best };
        this.attempt(budget);
        this
    }

    pub fn is_done(&self) -> bool {
        self.best.cost() <= (false, self.goal)
    }

    pub fn improve(&mut self, budget: &mut Budget) {
        while !self.is_done() && !budget.is_spent() {
            self.attempt(budget);
        }
    }

    fn attempt(&mut self, budget: &mut Budget) {
        let model = self.model;
        let follow_hints = self.orders.is_empty();
        let chosen = if let Some(&rule) = RULES.get(self.orders.len()) {
            let blocks = sorted(model, rule, follow_hints);
            self.orders.push(Order { blocks, record: (true, u64::MAX) });
            self.orders.len() - 1
        } else {
            let drawn = [(); 3].map(|()| self.rng.random_range(0..RULES.len()));
            drawn.into_iter().min_by_key(|&rule| self.orders[rule].record).unwrap_or(0)
        };
        let is_pooled = |block: &Block| {
            RULES[chosen] == Rule::Pooled && is_temporary(model, block) && !block.is_fixed()
        };
        let pooled = model.blocks.iter().filter(|block| is_pooled(block));
        let pool = pooled.map(|block| block.window().start).max().unwrap_or(0);
        let preferred = |block: &Block| match block.hint {
            Some(hint) if follow_hints => Some(hint..hint + 1),
            _ => is_pooled(block).then_some(pool..u64::MAX),
        };
        let attempt = self.first_fit.place(&self.orders[chosen].blocks, preferred, budget);
        if attempt.cost() > (false, self.goal) {
            self.promote(chosen, &attempt);
            budget.spend(100 * model.blocks.len());
        }
        if attempt.cost() < self.best.cost() {
            self.best = attempt;
        }
    }

    /// Moves each badly placed block to a random earlier position.
    fn promote(&mut self, chosen: usize, attempt: &Attempt) {
        let (model, order) = (self.model, &mut self.orders[chosen]);
        order.record = attempt.cost().min(order.record);
        let end = |index: usize| attempt.addresses[index] + model.blocks[index].reach;
        // Residents that go last get only what the temporaries leave, so they stay
        // last, and the temporary that reaches furthest shares the blame.
        let goes_last = |index: usize| {
            let block = &model.blocks[index];
            matches!(RULES[chosen], Rule::Pooled | Rule::LargestTemporary)
                && !is_temporary(model, block)
                && block.window().end == model.memory.top()
        };
        let furthest = order.blocks.iter().filter(|&&i| !goes_last(i)).map(|&i| end(i)).max();
        let mut keys = vec![(false, false, 0); order.blocks.len()];
        for (position, &index) in order.blocks.iter().enumerate() {
            let position = match end(index) > self.goal || Some(end(index)) == furthest {
                true => 2 * self.rng.random_range(0..=position),
                false => 2 * position + 1,
            };
            keys[index] = (!model.blocks[index].is_fixed(), goes_last(index), position);
        }
        order.blocks.sort_by_key(|&index| keys[index]);
    }
}

fn is_temporary(model: &Model, block: &Block) -> bool {
    block.time.len() < model.sections
}

fn sorted(model: &Model, rule: Rule, hints_first: bool) -> Vec<usize> {
    let key = |block: &Block| {
        let (length, size) = (block.time.len() as u64, block.reach);
        let merit = match rule {
            Rule::Pooled | Rule::LargestTemporary => (is_temporary(model, block).into(), size),
            Rule::Longest => (length, size),
            Rule::LargestArea => (block.area() as u64, size),
            Rule::Largest => (size, length),
        };
        let hinted = hints_first && block.hint.is_some();
        // First fit fills from the bottom, so a class that ends low must go before the others.
        let ceiling = block.window().end;
        (!block.is_fixed(), !hinted, ceiling, Reverse(merit), block.time.start)
    };
    let mut order: Vec<usize> = (0..model.blocks.len()).collect();
    order.sort_by_cached_key(|&index| key(&model.blocks[index]));
    order
}
