//! Problems and helpers that the tests and the benchmark share.
#![allow(dead_code, reason = "each binary uses a part")]

pub mod hidden;
pub mod network;
pub mod small;

use ipu_alloc::{Answer, Buffer, DEFAULT_EFFORT, Placement, Problem, Proof, check, solve};
use std::ops::Range;

pub fn buffer(name: &str, size: u64, live: Range<u64>) -> Buffer {
    Buffer { name: name.into(), size, live, ..Buffer::default() }
}

/// The buffers in one free range.
pub fn problem(free: Range<u64>, buffers: impl Into<Vec<Buffer>>) -> Problem {
    Problem { free: vec![free], buffers: buffers.into(), ..Problem::default() }
}

/// Whether a problem that has a placement gets one, and a valid one.
pub fn is_placed(problem: &Problem, effort: u64) -> bool {
    match solve(problem, effort).unwrap() {
        Answer::Placed(placement) => check(problem, &placement.addresses).map(|()| true).unwrap(),
        Answer::Impossible(proof) => panic!("a false proof: {proof:?}"),
        Answer::NotFound(_) => false,
    }
}

#[track_caller]
pub fn placement(problem: &Problem) -> Placement {
    let answer = solve(problem, DEFAULT_EFFORT).unwrap();
    let Answer::Placed(placement) = answer else { panic!("{answer:?}") };
    check(problem, &placement.addresses).unwrap();
    placement
}

#[track_caller]
pub fn proof(problem: &Problem) -> Proof {
    let answer = solve(problem, DEFAULT_EFFORT).unwrap();
    let Answer::Impossible(proof) = answer else { panic!("{answer:?}") };
    proof
}
