use super::{Choice, Problem, extract};
use crate::cost::Cost;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn choice(cost: Cost, operands: &[usize]) -> Choice {
    Choice { cost, operands: operands.to_vec() }
}

/// The cost of a selection, or `None` if a root needs a cycle. Shares no code with extraction.
fn checked_cost(problem: &Problem, selection: &[usize]) -> Option<Cost> {
    let chosen = |class: usize| &problem.classes[class][selection[class]];
    let mut needed = vec![false; selection.len()];
    let mut frontier = problem.roots.clone();
    for _ in 0..selection.len() {
        frontier.iter().for_each(|&class| needed[class] = true);
        frontier = frontier.iter().flat_map(|&class| chosen(class).operands.clone()).collect();
    }
    let classes = (0..selection.len()).filter(|&class| needed[class]);
    frontier.is_empty().then(|| classes.map(|class| chosen(class).cost).sum())
}

fn brute_force(problem: &Problem) -> Cost {
    let mut selections = vec![Vec::new()];
    for choices in &problem.classes {
        let extend =
            |start: Vec<usize>| (0..choices.len()).map(move |i| [&start[..], &[i]].concat());
        selections = selections.into_iter().flat_map(extend).collect();
    }
    selections.iter().filter_map(|selection| checked_cost(problem, selection)).min().unwrap()
}

fn random_problem(rng: &mut ChaCha8Rng) -> Problem {
    let count = rng.random_range(2..8);
    let mut classes = vec![Vec::new(); count];
    for (class, choices) in classes.iter_mut().enumerate() {
        for index in 0..rng.random_range(1..4) {
            let reach = if index == 0 { class } else { count };
            let arity = if reach == 0 { 0 } else { rng.random_range(1..3) };
            let operands = (0..arity).map(|_| rng.random_range(0..reach)).collect();
            choices.push(Choice { cost: rng.random_range(0..20), operands });
        }
    }
    Problem { classes, roots: vec![count - 1, rng.random_range(0..count)] }
}

#[test]
fn random_problems_are_acyclic_no_dearer_and_nearly_always_optimal() {
    let mut optimal = 0;
    for seed in 0..1000 {
        let problem = random_problem(&mut ChaCha8Rng::seed_from_u64(seed));
        let cost = checked_cost(&problem, &extract(&problem)).expect("a cycle was chosen");
        let input = checked_cost(&problem, &vec![0; problem.classes.len()]).unwrap();
        assert!(cost <= input, "seed {seed}: {cost} is dearer than the input's {input}");
        optimal += usize::from(cost == brute_force(&problem));
    }
    assert!(optimal >= 990, "only {optimal} of 1000 were optimal");
}

#[test]
fn a_shared_class_is_paid_for_once() {
    // As trees, the second choices cost 101 each and lose to 60.
    let user = vec![choice(60, &[]), choice(1, &[0])];
    let classes = vec![vec![choice(100, &[])], user.clone(), user];
    assert_eq!(extract(&Problem { classes, roots: vec![0, 1, 2] }), [0, 1, 1]);
}

#[test]
fn a_free_cycle_is_not_taken() {
    let classes = vec![vec![choice(9, &[]), choice(0, &[1])], vec![choice(0, &[0])]];
    assert_eq!(extract(&Problem { classes, roots: vec![1] }), [0, 0]);
}

#[test]
fn a_tie_keeps_the_input() {
    let leaf = |cost| vec![choice(cost, &[])];
    let classes = vec![leaf(4), leaf(1), vec![choice(1, &[0]), choice(4, &[1])]];
    assert_eq!(extract(&Problem { classes, roots: vec![2] })[2], 0);
}
