//! One small case for each rule of a problem, for the solver and for the checker.

mod common;

use common::{buffer, placement, problem, proof};
use ipu_alloc::{Alias, Buffer, Elements, Gap, Problem, Proof, Violation, check, solve};

#[test]
fn a_buffer_read_in_a_loop_keeps_clear_of_the_loops_scratch() {
    let mut problem = problem(0..64, [buffer("bias", 16, 0..3), buffer("scratch", 16, 4..5)]);
    assert_eq!(placement(&problem).addresses, [0, 0]);
    problem.loops.push(2..6);
    assert_eq!(placement(&problem).addresses, [0, 16]);
    assert_eq!(placement(&problem).peak_live_bytes, 32);
}

#[test]
fn alignment_holds_after_an_odd_reservation() {
    let stack = Buffer { pinned: Some(0), ..buffer("stack", 1028, 0..1) };
    let problem = problem(0..2048, [Buffer { alignment: 8, ..buffer("x", 8, 0..1) }, stack]);
    assert_eq!(placement(&problem).addresses, [1032, 0]);
}

#[test]
fn overlapping_pins_are_both_named() {
    let pin = |name, at| Buffer { pinned: Some(at), ..buffer(name, 16, 0..1) };
    let problem = problem(0..64, [pin("a", 0), pin("b", 16), pin("c", 24)]);
    assert_eq!(proof(&problem), Proof::Pins { buffers: [1, 2] });
}

#[test]
fn an_in_place_result_costs_no_more_bytes() {
    let result = Buffer { alias: Some(Alias { of: 0, offset: 0 }), ..buffer("y", 64, 1..3) };
    let problem = problem(0..64, [buffer("x", 64, 0..2), result]);
    assert_eq!(placement(&problem).peak_live_bytes, 64);
}

#[test]
fn a_tail_may_overlap_a_neighbour_but_not_leave_memory() {
    let problem =
        problem(0..32, [buffer("b", 24, 0..1), Buffer { tail: 8, ..buffer("a", 8, 0..1) }]);
    assert_eq!(placement(&problem).addresses, [8, 0]);
}

#[test]
fn a_hint_is_followed_only_if_it_is_legal() {
    let hinted = |name, size, at| Buffer { hint: Some(at), ..buffer(name, size, 0..1) };
    let problem = problem(0..64, [hinted("a", 16, 40), hinted("b", 8, 44)]);
    assert_eq!(placement(&problem).addresses, [40, 0]);
}

#[test]
fn only_a_run_that_must_be_split_is() {
    let mut problem = problem(0..100, vec![buffer("shard", 10, 0..1); 10]);
    problem.runs = vec![(0..8).collect(), (8..10).collect()];
    let lengths = |problem: &Problem| -> Vec<Vec<usize>> {
        let pieces = placement(problem).pieces;
        pieces.iter().map(|run| run.iter().map(|piece| piece.len()).collect()).collect()
    };
    assert_eq!(lengths(&problem), [vec![8], vec![2]]);
    problem.free = vec![0..50, 60..110];
    assert_eq!(lengths(&problem), [vec![3, 5], vec![2]]);
}

#[test]
fn a_class_can_be_over_capacity_while_memory_is_not() {
    let high = |name| Buffer { within: Some(64..128), ..buffer(name, 40, 3..5) };
    let problem = problem(0..128, [high("a"), buffer("low", 8, 0..9), high("b")]);
    let expected = Proof::Capacity { step: 3, bytes_over: 16, range: 64..128, live: vec![0, 2] };
    assert_eq!(proof(&problem), expected);
}

fn with_every_rule() -> (Problem, Vec<u64>) {
    let buffers = vec![
        Buffer { alignment: 8, tail: 4, ..buffer("input", 8, 0..2) },
        Buffer { within: Some(32..128), ..buffer("output", 8, 1..3) },
        Buffer { pinned: Some(96), ..buffer("code", 16, 0..9) },
        Buffer { alias: Some(Alias { of: 1, offset: 4 }), ..buffer("view", 4, 2..4) },
        Buffer { gaps: vec![Gap { steps: 4..6, keeps: 0..4 }], ..buffer("lender", 16, 0..9) },
        buffer("borrower", 8, 4..6),
    ];
    let problem = Problem {
        free: vec![0..60, 64..128],
        boundaries: vec![120],
        elements: vec![Elements { range: 0..128, bytes: 16 }],
        buffers,
        apart: vec![(0, 1)],
        loops: std::iter::once(3..7).collect(),
        runs: Vec::new(),
    };
    (problem, vec![0, 36, 96, 40, 64, 68])
}

#[test]
fn the_checker_rejects_each_kind_of_corruption() {
    let (problem, valid) = with_every_rule();
    assert_eq!(check(&problem, &valid), Ok(()));
    assert_eq!(check(&problem, &valid[1..]), Err(Violation::Count(5, 6)));
    for (index, address, message) in [
        (5, 56, "`borrower` at 0x38 does not lie in one free range"),
        (5, 116, "`borrower` at 0x74 does not lie in one free range"),
        (5, u64::MAX, "`borrower` at 0xffffffffffffffff does not lie in one free range"),
        (0, 112, "`input` at 0x70 does not lie in one free range"),
        (1, 28, "`output` at 0x1c is outside its memory class"),
        (0, 4, "`input` at 0x4 is misaligned"),
        (2, 80, "`code` at 0x50 is not at its pin"),
        (3, 44, "`view` at 0x2c is not at its offset in the buffer that it aliases"),
        (0, 72, "`input` and `lender` overlap at step 0"),
        (5, 67, "`lender` and `borrower` overlap at step 4"),
        (5, 40, "`view` and `borrower` overlap at step 4"),
        (0, 24, "`input` and `output` share a memory element"),
    ] {
        let mut corrupted = valid.clone();
        corrupted[index] = address;
        assert_eq!(check(&problem, &corrupted).unwrap_err().to_string(), message);
    }
}

#[test]
fn a_malformed_problem_is_an_error() {
    type Spoil = fn(&mut Problem);
    let cases: [(Spoil, &str); 14] = [
        (|p| p.free[0].end = u64::MAX, "not a range of addresses"),
        (|p| p.elements[0].bytes = 0, "cannot have 0 bytes"),
        (|p| p.elements.push(p.elements[0].clone()), "overlap"),
        (|p| p.loops[0].end = 0, "has no steps"),
        (|p| p.buffers[0].alignment = 0, "`input` has alignment 0"),
        (|p| p.buffers[0].size = u64::MAX, "`input` has a size"),
        (|p| p.buffers[0].live.end = 0, "`input` is live at no step"),
        (|p| p.buffers[4].gaps[0].steps.end = 10, "outside its life"),
        (|p| p.buffers[3].alias = Some(Alias { of: 3, offset: 0 }), "an earlier buffer"),
        (|p| p.buffers[3].alignment = 8, "cannot have alignment 8 at 4 bytes"),
        (|p| p.apart.push((0, 6)), "names buffer 6"),
        (|p| p.apart.push((1, 3)), "cannot be apart"),
        (|p| p.runs.push(vec![5, 5]), "in a run twice"),
        (|p| p.runs.push(vec![4, 5]), "differ in size"),
    ];
    for (spoil, expected) in cases {
        let (mut problem, _) = with_every_rule();
        spoil(&mut problem);
        let message = solve(&problem, 0).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn nothing_fits_in_no_memory() {
    assert_eq!(placement(&Problem::default()).height, 0);
    let problem = Problem { buffers: vec![buffer("x", 1, 0..1)], ..Problem::default() };
    assert!(matches!(proof(&problem), Proof::Capacity { bytes_over: 1, .. }));
}
