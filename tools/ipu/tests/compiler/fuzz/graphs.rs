//! Random graphs, options and targets: the checked simulator against the reference interpreter.

use super::case::Case;
use super::shrink::shrink;
use crate::generator::Generator;
use crate::random_graphs::seeds;
use crate::support::ipu;
use ipu_nn::Op;
use ipu_ops::{OpDefinition, nn::Softmax};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

/// Later failures are only listed.
const MOST_SHRUNK: usize = 12;

#[test]
fn compiled_graphs_agree_with_the_interpreter() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz");
    let (mut counts, mut failures) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for (done, seed) in (1..).zip(seeds()) {
        let case = Case::random(seed);
        let mut count = |what, holds| *counts.entry(what).or_default() += usize::from(holds);
        match case.check() {
            Ok(passed) => {
                count("agree", passed.is_some());
                count("do not fit", passed.is_none());
                if let Some(passed) = passed {
                    let mut types = passed.package.buffers.iter().map(|it| it.ty.tensor.dtype);
                    count("hold f8", types.any(|dtype| dtype.is_f8()));
                    count("have a budget", case.options.contains_key("budget"));
                    count("have a loop", !passed.package.repeats.is_empty());
                    count("tip a tie", passed.ties > 0);
                }
            }
            Err((fault, why)) => {
                println!("seed {seed} fails: {fault:?}: {why}");
                if failures.len() < MOST_SHRUNK {
                    let stem = folder.join(seed.to_string());
                    std::fs::create_dir_all(&folder).unwrap();
                    shrink(case, |case| case.check().is_err_and(|(own, _)| own == fault))
                        .save(&stem);
                    println!(
                        "  ipu run {0}.mlir --inputs {0}.npz --checked --check",
                        stem.display()
                    );
                }
                failures.push(seed);
            }
        }
        if done % 500 == 0 || seed + 1 == seeds().end {
            let counts = counts.iter().map(|(what, count)| format!("{count} {what}")).join(", ");
            println!("{done} cases: {} fail, {counts}", failures.len());
        }
    }
    assert!(failures.is_empty(), "these seeds fail: {failures:?}");
    let all = seeds().count();
    assert!(
        all < 100 || 5 * counts["do not fit"] < all && 20 * counts["hold f8"] > all,
        "{counts:?}"
    );
}

#[test]
fn every_op_is_generated() {
    let mut names = BTreeSet::new();
    for seed in 0..300 {
        names.extend(
            Case::random(seed).graph.pruned().nodes().iter().map(|node| node.op.mnemonic()),
        );
    }
    let definitions = include_str!("../../../../../dialects/mlir/td/NnOps.td");
    let defined =
        definitions.split("Op<\"").skip(1).filter_map(|rest| rest.split('"').next()).collect_vec();
    // The compiler itself makes the first three, three are weights by another name, and `state.rs` generates the rest.
    let made =
        ["sum_partials", "distribute", "relayout", "splat", "random", "iota", "load", "store"];
    let missing =
        defined.iter().filter(|name| !names.contains(*name) && !made.contains(name)).collect_vec();
    assert!(defined.len() > 30 && missing.is_empty(), "{missing:?} of {defined:?}");
}

#[test]
fn a_failure_shrinks_to_a_file_that_runs() {
    let has_long_concat = |case: &Case| {
        let mut nodes = case.graph.nodes().iter();
        nodes.any(|node| matches!(node.op, Op::Concat { .. }) && node.ty.elements() > 4)
    };
    let folder = tempfile::tempdir().unwrap();
    let is_large = |case: &Case| {
        let pruned = Case { graph: case.graph.pruned(), ..case.clone() };
        pruned.graph.nodes().len() > 15
            && has_long_concat(&pruned)
            && case.options["precision"] != "auto"
    };
    for case in (0..).map(Case::random).filter(is_large).take(3) {
        let small = shrink(case, has_long_concat);
        let nodes = small.graph.nodes();
        assert!(nodes.len() <= 4 && nodes.iter().all(|node| node.ty.elements() <= 16), "{nodes:?}");
        assert_eq!(small.options["tiles"], "1");
        let stem = folder.path().join("small");
        small.save(&stem);
        let (code, _, errors) =
            ipu(&format!("run {0}.mlir --inputs {0}.npz --checked --check", stem.display()));
        assert_eq!(code, 0, "{errors}");
    }
}

#[test]
fn an_f32_softmax_that_writes_f8_rounds_only_once() {
    let mut case = Generator::new(0);
    let x = case.input(&[256, 16]);
    let shares = case.push(Softmax::along(1).into_op(), &[x]);
    let narrow = case.push(Op::Cast("f8E4M3FNUZ".parse().unwrap()), &[shares]);
    case.output(narrow);
    let Generator { graph, inputs, weights, .. } = case;
    let options = [("precision".into(), "f32".into()), ("tiles".into(), "1".into())].into();
    Case { graph, inputs, options, weights: Rc::new(weights) }.check().unwrap().unwrap();
}
