//! Finds the sets of classes within which a choice could close a cycle.

use super::Problem;

/// Each class's strongly connected component. An operand's number is at most its user's.
///
/// This is Kosaraju's algorithm, with explicit stacks.
pub fn strongly_connected(problem: &Problem) -> Vec<usize> {
    let count = problem.classes.len();
    let operands = |class: usize| problem.classes[class].iter().flat_map(|choice| &choice.operands);
    let mut users = problem.possible_users();

    let mut finished = Vec::with_capacity(count);
    let mut seen = vec![false; count];
    let mut path = Vec::new();
    for start in 0..count {
        if !std::mem::replace(&mut seen[start], true) {
            path.push(start);
        }
        while let Some(&class) = path.last() {
            match users[class].pop() {
                Some(user) if !std::mem::replace(&mut seen[user], true) => path.push(user),
                Some(_) => {}
                None => finished.extend(path.pop()),
            }
        }
    }

    let mut components = vec![None; count];
    for (number, &start) in finished.iter().rev().enumerate() {
        let mut pending = vec![start];
        while let Some(class) = pending.pop() {
            if components[class].is_none() {
                components[class] = Some(number);
                pending.extend(operands(class));
            }
        }
    }
    components.into_iter().flatten().collect()
}
