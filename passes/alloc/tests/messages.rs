//! What a user reads. Review changes with `cargo insta review`.

mod common;

use common::{buffer, hidden, problem};
use insta::assert_snapshot;
use ipu_alloc::{Buffer, DEFAULT_EFFORT, Elements, Problem, Report, solve_file, write_json};

fn report(problem: &Problem, effort: u64) -> Report {
    solve_file(write_json(problem, Some(3)).as_bytes(), Some(u64::MAX), effort).unwrap()
}

#[test]
fn over_capacity() {
    let weights =
        Buffer { location: Some("mlp.onnx: fc1".into()), ..buffer("w", 2048, 0..u64::MAX) };
    let buffers =
        [weights, buffer("x", 1024, 0..2), buffer("cast", 1536, 1..3), buffer("y", 64, 2..3)];
    let report = report(&Problem { free: vec![0..1024, 1536..4608], ..problem(0..0, buffers) }, 0);
    assert_snapshot!(report);
    assert_snapshot!(report.to_json());
}

#[test]
fn runs_in_fragmented_memory() {
    let failure = |bytes| {
        serde_json::json!({
            "tile": 1, "bytes": bytes, "freeRanges": [[0x57000, 0x58800], [0x59000, 0x5a400]],
            "alignment": 8, "lifetime": "whole program", "tensor": {"layers": 6},
        })
    };
    let file = serde_json::json!([failure(6 * 1024), failure(6 * 1104)]).to_string();
    assert_snapshot!(solve_file(file.as_bytes(), None, DEFAULT_EFFORT).unwrap());
}

#[test]
fn constraints() {
    let pin = |name, at| Buffer { pinned: Some(at), alignment: 8, ..buffer(name, 16, 0..1) };
    let crowded = Problem {
        elements: vec![Elements { range: 0..64, bytes: 32 }],
        apart: vec![(0, 1), (1, 2), (0, 2)],
        ..problem(0..64, ["a", "b", "c", "bystander"].map(|name| buffer(name, 8, 0..1)))
    };
    let too_long = Problem { boundaries: vec![32], ..problem(0..64, [buffer("long", 40, 0..1)]) };
    let problems = [
        problem(0..64, [pin("a", 0), pin("b", 8)]),
        problem(0..64, [pin("odd", 4)]),
        too_long,
        crowded,
    ];
    assert_snapshot!(
        problems.map(|problem| report(&problem, DEFAULT_EFFORT).to_string()).join("\n")
    );
}

#[test]
fn out_of_effort() {
    assert_snapshot!(report(&hidden::problem(0, hidden::Fill::Jigsaw, 99), 0));
}
