//! A first selection, made from the operands up.

use super::{Problem, Selection};
use crate::cost::Cost;
use std::{cmp::Reverse, collections::BinaryHeap};

/// Estimates keep this many bits after the point, since they are divided among users.
const FRACTION_BITS: u32 = 16;

/// What a choice is charged for its operands.
#[derive(Clone, Copy)]
pub enum Estimate {
    /// The dearest one alone. All that lies upstream then weighs the same on every choice.
    LongestPath,
    /// An equal share of each with its other users. This leans towards what is shared already.
    Shares,
}

/// The choices that look cheapest, if each class keeps its number of `uses`.
///
/// A class is settled only after the operands of its choice, so there is no cycle.
pub fn guess(
    problem: &Problem,
    components: &[usize],
    method: Estimate,
    uses: &[usize],
) -> Selection {
    let count = problem.classes.len();
    let mut users = vec![Vec::new(); count];
    let mut unsettled_operands: Vec<Vec<usize>> = Vec::with_capacity(count);
    let mut ready = BinaryHeap::new();
    for (class, choices) in problem.classes.iter().enumerate() {
        unsettled_operands.push(choices.iter().map(|choice| choice.operands.len()).collect());
        for (index, choice) in choices.iter().enumerate() {
            choice.operands.iter().for_each(|&operand| users[operand].push((class, index)));
            if choice.operands.is_empty() {
                let estimate = choice.cost << FRACTION_BITS;
                ready.push(Reverse((components[class], estimate, index, class)));
            }
        }
    }

    let mut selection = vec![0; count];
    let mut charges: Vec<Option<Cost>> = vec![None; count];
    while let Some(Reverse((_, estimate, index, class))) = ready.pop() {
        if charges[class].is_some() {
            continue;
        }
        selection[class] = index;
        charges[class] = Some(match method {
            Estimate::LongestPath => estimate,
            Estimate::Shares => estimate / uses[class].max(1) as Cost,
        });
        for &(user, index) in &users[class] {
            unsettled_operands[user][index] -= 1;
            if unsettled_operands[user][index] == 0 {
                let choice = &problem.classes[user][index];
                let operands = choice.operands.iter().filter_map(|&operand| charges[operand]);
                let charge = match method {
                    Estimate::LongestPath => operands.fold(0, Cost::max),
                    Estimate::Shares => operands.fold(0, Cost::saturating_add),
                };
                let estimate = charge.saturating_add(choice.cost << FRACTION_BITS);
                ready.push(Reverse((components[user], estimate, index, user)));
            }
        }
    }
    selection
}
