//! Chooses one term for each class, counting a shared class once.
//!
//! The exact problem is NP-hard. A greedy pass guesses, and a local search with exact
//! costs improves both that guess and the input. Each takes about linear time.

mod components;
mod greedy;
mod improve;
#[cfg(test)]
mod tests;

use crate::cost::Cost;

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
    let input_uses = problem.use_counts(&vec![0; problem.classes.len()]);
    let guess = greedy::guess(problem, &components, &input_uses);
    // The input reaches only its own classes, so mixing the two adds no cycle.
    let keep_input = |(&guess, &uses): (&usize, &usize)| if uses > 0 { 0 } else { guess };
    let input = guess.iter().zip(&input_uses).map(keep_input).collect();
    let [input, guess] = [input, guess].map(|start| improve::improve(problem, &components, start));
    if problem.cost(&guess) < problem.cost(&input) { guess } else { input }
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

    fn cost(&self, selection: &[usize]) -> Cost {
        let uses = self.use_counts(selection);
        let needed = (0..uses.len()).filter(|&class| uses[class] > 0);
        needed.map(|class| self.classes[class][selection[class]].cost).sum()
    }
}
