//! Each rule fires on random instances of its pattern, and keeps their values.

use crate::spellings::BEND;
use crate::support::{Builder, checked, checked_with, fired, run_time_ops};
use ipu_nn::Binary::{Add, Div, Mul, Pow, Sub};
use ipu_nn::{DType, NodeId, Op, Unary};
use ipu_rewrite::{Options, rules};
use rand::{RngExt, seq::IndexedRandom};

/// Builds an instance for `rule`. Returns its result and the ops that must be left.
fn instance(rule: &str, b: &mut Builder) -> (NodeId, &'static [&'static str]) {
    let [p, q, r, s] = b.extents();
    let x = b.input(&[p, q, r]);
    match rule {
        "commute" => {
            let (y, function) = (b.input(&[r]), *[Add, Mul].choose(&mut b.rng).unwrap());
            let [xy, yx] = [[x, y], [y, x]].map(|it| b.push(Op::Binary(function), &it));
            let left: &[_] = if function == Add { &["add", "concat"] } else { &["mul", "concat"] };
            (b.push(Op::Concat { axis: 0 }, &[xy, yx]), left)
        }
        "cast-identity" => (b.push(Op::Cast(b.dtype), &[x]), &[]),
        "transpose-identity" => (b.transpose(x, &[0, 1, 2]), &[]),
        "transpose-compose" => {
            // An even permutation and an odd one neither cancel nor commute.
            let first = b.transpose(x, &[1, 2, 0]);
            let swap = [[1, 0, 2], [0, 2, 1], [2, 1, 0]].choose(&mut b.rng).unwrap();
            (b.transpose(first, swap), &["transpose"])
        }
        "transpose-to-reshape" => {
            let y = b.input(&[p, 1, q, 1]);
            (b.transpose(y, &[3, 0, 2, 1]), &["reshape"])
        }
        "transpose-past-scale" => {
            let transposed = b.transpose(x, &[0, 2, 1]);
            let function = *[Mul, Div].choose(&mut b.rng).unwrap();
            let (scaled, y) = (b.with_scalar(function, transposed, 4.0), b.input(&[q, s]));
            (b.contract("abc,cd->abd", scaled, y), &["mul", "contract"])
        }
        "transpose-into-operand" => {
            let order = b.permutation(3);
            let left = b.transpose(x, &order);
            let y = b.input(&[b.shape(left)[2], s, b.shape(left)[0]]);
            let right = b.transpose(y, &[2, 0, 1]);
            (b.contract("abc,acd->abd", left, right), &["contract"])
        }
        "transpose-into-result" => {
            let y = b.input(&[r, s]);
            let product = b.contract("abc,cd->abd", x, y);
            let order = [[1, 2, 0], [2, 0, 1], [2, 1, 0]].choose(&mut b.rng).unwrap();
            (b.transpose(product, order), &["contract"])
        }
        "reshape-identity" => (b.reshape(x, &[p, q, r]), &[]),
        "reshape-compose" => {
            let first = b.reshape(x, &[r, p * q]);
            (b.reshape(first, &[q * r, p]), &["reshape"])
        }
        "reshape-before-elementwise" => {
            let flat = b.reshape(x, &[p, q * r]);
            let shapes = [vec![], vec![q * r], vec![p, 1], vec![p, q * r]];
            let shape = shapes.choose(&mut b.rng).unwrap();
            let weight = b.weight(shape);
            let difference = b.binary(Sub, weight, flat);
            let y = b.unary(Unary::Relu, difference);
            (b.reshape(y, &[p, q, r]), &["sub", "relu"])
        }
        "reshape-into-result" => {
            let weight = b.weight(&[r, s * 2]);
            let product = b.contract("abc,cd->adb", x, weight);
            (b.reshape(product, &[p, s, 2, q]), &["contract"])
        }
        "reshape-into-operand" => {
            let (merged, weight) = (b.reshape(x, &[p, q * r]), b.weight(&[s, q * r]));
            let operands = if b.rng.random() { [merged, weight] } else { [weight, merged] };
            (b.contract("ab,cb->ac", operands[0], operands[1]), &["contract"])
        }
        "layer-norm" => {
            let steps = *[&[][..], &[Mul], &[Add], &[Mul, Add]].choose(&mut b.rng).unwrap();
            (b.layer_norm(x, steps), &["layer_norm"])
        }
        "gelu" => (b.gelu(x), &["gelu"]),
        "gelu-tanh" => {
            let curve = b.tanh_curve(x, BEND);
            (b.gate(x, curve, 0.5), &["gelu_tanh"])
        }
        "square" => (b.with_scalar(Pow, x, 2.0), &["mul"]),
        "cube" => (b.with_scalar(Pow, x, 3.0), &["mul", "mul"]),
        "divide-by-constant" => {
            let divisor = b.rng.random_range(0.1..9.0) * if b.rng.random() { 1.0 } else { -1.0 };
            (b.with_scalar(Div, x, divisor), &["mul"])
        }
        _ => panic!("rule {rule} needs an instance here"),
    }
}

#[test]
fn every_rule_fires_and_keeps_values() {
    for rule in rules() {
        for seed in 0..if rule.name.starts_with("gelu") { 150 } else { 40 } {
            println!("{}, seed {seed}", rule.name);
            let mut b = Builder::new(seed);
            let (dtype, tolerance) =
                if seed % 4 == 0 { (DType::F16, 5e-3) } else { (b.dtype, 2e-6) };
            b.dtype = dtype;
            let (result, left) = instance(rule.name, &mut b);
            let tolerance = if rule.changes_rounding { tolerance } else { 0.0 };
            let (rewritten, report) = checked(&b.finish(&[result]), tolerance);
            assert!(fired(&report, rule.name) > 0);
            assert_eq!(run_time_ops(&rewritten), left);
        }
    }
}

#[test]
fn with_every_rule_disabled_the_ops_stay() {
    let options =
        Options { disabled: rules().iter().map(|it| it.name.into()).collect(), max_nodes: None };
    for rule in rules() {
        let mut b = Builder::new(0);
        let (result, left) = instance(rule.name, &mut b);
        let (rewritten, report) = checked_with(&b.finish(&[result]), &options, 0.0);
        assert_eq!(report.fired, []);
        assert_ne!(run_time_ops(&rewritten), left, "{}", rule.name);
    }
}

#[test]
fn the_manual_lists_every_rule() {
    let manual = include_str!("../../../../docs/rewrites.md");
    for rule in rules() {
        let rounding = if rule.changes_rounding { "yes" } else { "no" };
        let row = format!("| `{}` | {} | {rounding} |", rule.name, rule.summary);
        assert!(manual.contains(&row), "docs/rewrites.md lacks\n{row}");
    }
}
