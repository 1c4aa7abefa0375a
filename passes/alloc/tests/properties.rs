//! Seeded problems, against brute force and the checker.

mod common;

use common::hidden::{self, Fill};
use common::{is_placed, network, small};
use ipu_alloc::{Answer, DEFAULT_EFFORT, Problem, Proof, check, explain, minimize, solve};
use std::collections::HashSet;

#[test]
fn small_problems_get_the_verdict_and_height_of_brute_force() {
    let (mut placed, mut proofs) = (0, HashSet::new());
    for seed in 0..600 {
        let problem = small::problem(seed);
        let answer = minimize(&problem, DEFAULT_EFFORT).unwrap();
        match (&answer, small::least_height(&problem)) {
            (Answer::Placed(placement), Some(height)) => {
                check(&problem, &placement.addresses).unwrap();
                // Keeping a run whole comes before height.
                assert!(placement.height == height || !problem.runs.is_empty(), "seed {seed}");
                assert_eq!(placement.peak_live_bytes, peak(&problem, &placement.addresses));
                placed += 1;
            }
            (Answer::Impossible(proof), None) => {
                proofs.insert(std::mem::discriminant(proof));
                assert!(explain(&problem, &answer).unwrap().to_string().starts_with("impossible"));
            }
            (_, height) => panic!("seed {seed}: {answer:?}, but brute force gives {height:?}"),
        }
    }
    assert!(placed > 200 && proofs.len() == 5, "{placed} placed, {} kinds of proof", proofs.len());
}

/// Counts the bytes in use at each step, one by one.
fn peak(problem: &Problem, addresses: &[u64]) -> u64 {
    let in_use = |step: u64| {
        let mut bytes = HashSet::new();
        for (buffer, address) in problem.buffers.iter().zip(addresses) {
            let mut live = buffer.live.clone();
            for steps in problem.loops.iter().chain(&problem.loops) {
                if live.start < steps.start && live.contains(&steps.start) {
                    live.end = live.end.max(steps.end);
                }
            }
            let gap = buffer.gaps.iter().find(|gap| gap.steps.contains(&step));
            let offsets = gap.map_or(0..buffer.size, |gap| gap.keeps.clone());
            bytes.extend(offsets.filter(|_| live.contains(&step)).map(|offset| address + offset));
        }
        bytes.len() as u64
    };
    (0..small::STEPS).map(in_use).max().unwrap()
}

#[test]
fn hidden_packings_are_found() {
    for (fill, percent) in [(Fill::AtPeak, 99), (Fill::Guillotine, 90), (Fill::Jigsaw, 90)] {
        for seed in 0..5 {
            assert!(is_placed(&hidden::problem(seed, fill, percent), 1000), "{fill:?} {seed}");
        }
    }
}

#[test]
fn networks_that_are_nine_tenths_full_need_almost_no_effort() {
    let placed = (0..40).filter(|&seed| is_placed(&network::problem(seed, 90), 0)).count();
    assert!(placed >= 38, "{placed}");
}

#[test]
fn a_search_gives_the_same_answer_every_time() {
    let problem = hidden::problem(0, Fill::Jigsaw, 90);
    assert!(!is_placed(&problem, 0));
    assert_eq!(solve(&problem, 1000), solve(&problem, 1000));
}

#[test]
fn a_search_that_gives_up_says_how_close_it_came() {
    let mut problem = hidden::problem(0, Fill::Jigsaw, 99);
    let Ok(Answer::NotFound(closest)) = solve(&problem, 1) else { panic!() };
    assert!(closest.best_height > problem.free[2].end);

    // The attempt is a real placement in a memory that high.
    problem.free = std::iter::once(0..closest.best_height).collect();
    closest.unplaced.iter().for_each(|&index| problem.buffers[index].within = None);
    check(&problem, &closest.attempt).unwrap();
}

#[test]
fn a_small_impossible_core_is_found_in_a_large_problem() {
    let mut problem = network::problem(0, 60);
    let (first, elements) = (problem.buffers.len(), 0xc8000..0xe0000);
    for index in first..first + 4 {
        let step = index as u64;
        let buffer = common::buffer("one too many for three elements", 8, step..step + 1);
        problem.buffers.push(ipu_alloc::Buffer { within: Some(elements.clone()), ..buffer });
        problem.apart.extend((first..index).map(|earlier| (earlier, index)));
    }
    assert_eq!(common::proof(&problem), Proof::Exhausted { buffers: (first..first + 4).collect() });
}
