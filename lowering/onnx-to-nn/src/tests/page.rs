use crate::model::OPSETS;
use crate::ops::OPS;
use std::{env, fs};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/onnx-ops.md");

fn page() -> String {
    let (first, last) = OPSETS.into_inner();
    let row =
        |op: &crate::ops::Entry| format!("| `{}` | {} | {} |\n", op.name, op.since, op.limits);
    format!(
        "# ONNX ops

<!-- Generated from lowering/onnx-to-nn/src/ops/table.rs: INSTA_UPDATE=always cargo test -p ipu-onnx-to-nn -->

The importer takes these {} ops in opsets {first} to {last}, and refuses any other by name. An op has all the
attributes and operands of its opset, unless its row says otherwise. A *static* operand may depend on
weights and on the shapes of inputs, but not on their values. [ONNX import](onnx.md#limits) gives the
element types, and the limits that hold for every op.

| Op | From opset | Limits and notes |
| --- | ---: | --- |
{}",
        OPS.len(),
        OPS.iter().map(row).collect::<String>()
    )
}

#[test]
fn the_page_of_ops_is_current() {
    if env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        fs::write(PATH, page()).unwrap();
    }
    assert!(OPS.is_sorted_by(|a, b| a.name < b.name), "the table is out of order");
    let is_current = fs::read_to_string(PATH).is_ok_and(|found| found == page());
    assert!(is_current, "docs/onnx-ops.md is stale; run this test with INSTA_UPDATE=always");
}
