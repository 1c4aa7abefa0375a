//! Chooses one term for each class, counting a shared class once.
//!
//! The exact problem is NP-hard. Greedy passes guess, and a local search with exact
//! costs improves those guesses and the input. Each takes about linear time.
//! Ties go to the older op.

mod components;
mod greedy;
mod improve;
#[cfg(test)]
mod tests;

use crate::cost::Cost;
use greedy::Estimate;

/// One way to compute a class from other classes.
#[derive(Clone, Debug)]
pub struct Choice {
    pub cost: Cost,
    pub operands: Vec<usize>,
}

#[derive(Debug)]
pub struct Problem {
    /// Earlier choices win ties. The first choices form no cycle, and are the input.
    pub classes: Vec<Vec<Choice>>,
    pub roots: Vec<usize>,
}

/// The index of a choice for each class.
pub type Selection = Vec<usize>;

/// A selection without cycles that costs no more than the input.
pub fn extract(problem: &Problem) -> Selection {
    let components = components::strongly_connected(problem);
    let mut best = vec![0; problem.classes.len()];
    for estimate in [Estimate::LongestPath, Estimate::Shares] {
        let uses = problem.use_counts(&best);
        let guess = greedy::guess(problem, &components, estimate, &uses);
        // Needed classes read only each other, so guessing the others adds no cycle.
        let keep = |class: usize| if uses[class] > 0 { best[class] } else { guess[class] };
        let starts = [(0..uses.len()).map(keep).collect(), guess];
        for start in starts {
            let found = improve::improve(problem, &components, start);
            if problem.cost(&found) < problem.cost(&best) {
                best = found;
            }
        }
    }
    best
}

impl Problem {
    /// How many roots and operands of needed classes refer to each class.
    pub fn use_counts(&self, selection: &[usize]) -> Vec<usize> {
        let mut uses = vec![0; self.classes.len()];
        let mut pending = self.roots.clone();
        while let Some(class) = pending.pop() {
            uses[class] += 1;
            if uses[class] == 1 {
                pending.extend(&self.classes[class][selection[class]].operands);
            }
        }
        uses
    }

    /// For each class, the classes with a choice that reads it, in order.
    fn possible_users(&self) -> Vec<Vec<usize>> {
        let mut users = vec![Vec::new(); self.classes.len()];
        for (class, choices) in self.classes.iter().enumerate() {
            let operands = choices.iter().flat_map(|choice| &choice.operands);
            operands.for_each(|&operand| users[operand].push(class));
        }
        users.iter_mut().for_each(Vec::dedup);
        users
    }

    fn cost(&self, selection: &[usize]) -> Cost {
        let uses = self.use_counts(selection);
        let needed = (0..uses.len()).filter(|&class| uses[class] > 0);
        needed.map(|class| self.classes[class][selection[class]].cost).sum()
    }
}
