//! Local search: changes one class, or every user of one, and keeps what lowers the exact cost.

use super::{Problem, Selection};
use crate::cost::Cost;
use std::collections::HashSet;

const MAX_SWEEPS: usize = 8;

/// `selection` must have no cycle, even among classes that are not needed.
pub fn improve(problem: &Problem, components: &[usize], selection: Selection) -> Selection {
    let uses = problem.use_counts(&selection);
    let mut search = Search { problem, components, selection, uses };
    let mut users_first: Vec<_> = (0..components.len()).collect();
    users_first.sort_by_key(|&class| std::cmp::Reverse(components[class]));
    let users = problem.possible_users();
    for _ in 0..MAX_SWEEPS {
        let mut changed = false;
        for &class in &users_first {
            for choice in 0..problem.classes[class].len() {
                changed |= search.try_choice(class, choice);
            }
            changed |= search.try_without(class, &users[class]);
        }
        if !changed {
            break;
        }
    }
    search.selection
}

struct Search<'a> {
    problem: &'a Problem,
    components: &'a [usize],
    selection: Selection,
    uses: Vec<usize>,
}

impl Search<'_> {
    fn try_choice(&mut self, class: usize, choice: usize) -> bool {
        let current = self.selection[class];
        if self.uses[class] == 0 || choice == current || self.closes_cycle(class, choice) {
            return false;
        }
        let increase = self.switch(class, choice);
        let is_better = (increase, choice) < (0, current);
        if !is_better {
            self.switch(class, current);
        }
        is_better
    }

    /// Moves every user off a shared class, which saves nothing until the last one has left.
    fn try_without(&mut self, shared: usize, users: &[usize]) -> bool {
        if self.uses[shared] < 2 {
            return false;
        }
        let mut increase = 0;
        let mut undo = Vec::new();
        for &user in users {
            let current = self.selection[user];
            let operands = &self.problem.classes[user][current].operands;
            if self.uses[user] > 0 && operands.contains(&shared) {
                let Some(choice) = self.cheapest_without(user, shared) else { break };
                increase += self.switch(user, choice);
                undo.push((user, current));
            }
        }
        if increase >= 0 {
            for (user, choice) in undo.into_iter().rev() {
                self.switch(user, choice);
            }
        }
        increase < 0
    }

    fn cheapest_without(&mut self, class: usize, operand: usize) -> Option<usize> {
        let current = self.selection[class];
        let mut increases = Vec::new();
        for (index, choice) in self.problem.classes[class].iter().enumerate() {
            if !choice.operands.contains(&operand) && !self.closes_cycle(class, index) {
                increases.push((self.switch(class, index), index));
                self.switch(class, current);
            }
        }
        increases.into_iter().min().map(|(_, index)| index)
    }

    fn closes_cycle(&self, class: usize, choice: usize) -> bool {
        let mut seen = HashSet::new();
        let mut pending = self.problem.classes[class][choice].operands.clone();
        while let Some(next) = pending.pop() {
            if next == class {
                return true;
            }
            if self.components[next] == self.components[class] && seen.insert(next) {
                pending.extend(&self.problem.classes[next][self.selection[next]].operands);
            }
        }
        false
    }

    /// Returns the rise in cost. Acquiring first means that only the difference is walked.
    fn switch(&mut self, class: usize, choice: usize) -> Cost {
        let choices = &self.problem.classes[class];
        let (old, new) = (&choices[self.selection[class]], &choices[choice]);
        self.selection[class] = choice;
        let added = new.cost + self.count_uses(&new.operands, 1);
        added - old.cost - self.count_uses(&old.operands, -1)
    }

    /// Adds or removes a use of each class. Returns the cost of what came to life or died.
    fn count_uses(&mut self, classes: &[usize], change: isize) -> Cost {
        let mut cost = 0;
        let mut pending = classes.to_vec();
        while let Some(class) = pending.pop() {
            let before = self.uses[class];
            self.uses[class] = before.strict_add_signed(change);
            if before == 0 || self.uses[class] == 0 {
                let choice = &self.problem.classes[class][self.selection[class]];
                cost += choice.cost;
                pending.extend(&choice.operands);
            }
        }
        cost
    }
}
