//! Each rule fires on random instances of its pattern, and keeps their values.

use crate::norms::{self, WIDTH};
use crate::spellings::BEND;
use crate::support::{Builder, checked, checked_with, fired, run_time_ops, without};
use ipu_nn::Binary::{Add, Div, Less, Min, Mul, Pow, Sub};
use ipu_nn::{DType, NodeId, Op, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction, Rotary, Softmax};
use ipu_rewrite::{ALL, rules};
use rand::{RngExt, seq::IndexedRandom, seq::SliceRandom};

/// As Hugging Face's models write it.
fn rotated(b: &mut Builder, x: NodeId, [cosines, sines]: [NodeId; 2]) -> NodeId {
    let (axis, width) = (b.shape(x).len() - 1, *b.shape(x).last().unwrap());
    let [first, second] = [0..width / 2, width / 2..width].map(|half| b.columns(x, half));
    let negated = b.with_scalar(Mul, second, -1.0);
    let swapped = b.push(Op::Concat { axis }, &[negated, first]);
    let (own, other) = (b.binary(Mul, x, cosines), b.binary(Mul, swapped, sines));
    b.binary(Add, own, other)
}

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
        "transpose-between-reshapes" => {
            let y = b.input(&[p, q, r, s]);
            let merged = b.reshape(y, &[p * q, r, s]);
            let transposed = b.transpose(merged, &[2, 0, 1]);
            (b.reshape(transposed, &[s, p, q, r]), &["transpose"])
        }
        "transpose-past-elementwise" => {
            let (y, other) = (b.transpose(x, &[1, 2, 0]), b.input(&[p, q, r]));
            let shapes = [vec![p], vec![r, p], vec![q, 1, p], vec![q, r, p]];
            let other = match shapes.get(b.rng.random_range(0..5)) {
                Some(shape) => b.weight(shape),
                None => b.transpose(other, &[1, 2, 0]),
            };
            let y = if b.rng.random() { b.binary(Sub, other, y) } else { b.binary(Sub, y, other) };
            let y = b.unary(Unary::Relu, y);
            let y = b.push(Op::Cast(DType::I32), &[y]);
            (b.transpose(y, &[2, 0, 1]), &["sub", "relu", "cast"])
        }
        "transpose-past-rows" => {
            let (y, axis) = (b.transpose(x, &[1, 2, 0]), b.rng.random_range(0..3));
            let y = b.push(Softmax::along(axis).into_op(), &[y]);
            let y = b.push(Reduce { kind: Reduction::Sum, axis: (axis + 1) % 3 }.into_op(), &[y]);
            (b.transpose(y, &[2, 0, 1]), &["softmax", "reduce"])
        }
        "arithmetic-identity" => {
            let cases = [(Add, -0.0), (Sub, 0.0), (Mul, 1.0), (Div, 1.0)];
            let &(function, neutral) = cases.choose(&mut b.rng).unwrap();
            (b.with_scalar(function, x, neutral), &[])
        }
        "add-zero" => (b.with_scalar(Add, x, 0.0), &[]),
        "cast-compose" => {
            b.dtype = DType::F16;
            let y = b.input(&[p, q]);
            let y = b.push(Op::Cast(DType::F32), &[y]);
            let y = b.reshape(y, &[q * p]);
            (b.push(Op::Cast(DType::F16), &[y]), &["reshape"])
        }
        "reshape-past-reduction" => {
            let y = b.reshape(x, &[p, 1, q, r, 1]);
            let y = b.push(Reduce { kind: Reduction::Max, axis: 2 }.into_op(), &[y]);
            (b.reshape(y, &[p, 1, r]), &["reduce"])
        }
        "softmax" => {
            let axis = b.rng.random_range(0..3);
            let peak = b.push(Reduce { kind: Reduction::Max, axis }.into_op(), &[x]);
            let below = b.binary(Sub, x, peak);
            let powers = b.unary(Unary::Exp, below);
            let sum = b.push(Reduce { kind: Reduction::Sum, axis }.into_op(), &[powers]);
            (b.binary(Div, powers, sum), &["softmax"])
        }
        "mean" => {
            let sum = b.push(Reduce { kind: Reduction::Sum, axis: 1 }.into_op(), &[x]);
            let cases = [(Div, q as f64), (Mul, 1.0 / q as f64)];
            let &(function, factor) = cases.choose(&mut b.rng).unwrap();
            (b.with_scalar(function, sum, factor), &["reduce"])
        }
        "unbounded" => {
            let bounded = b.with_scalar(Min, x, f32::MAX.into());
            (b.with_scalar(Pow, bounded, 2.0), &["mul"])
        }
        "root" => (b.with_scalar(Pow, x, 0.5), &["sqrt"]),
        "rms-norm" | "rms-norm-rows" => {
            // Rows so long, and so many, that a division for each element shows in the cost.
            let x = b.input(&[200 * p, 250]);
            let (root, scale) = (b.root_mean_square(x, Reduction::Mean), b.weight(&[250]));
            let y = if b.rng.random() {
                let gain = b.binary(Div, scale, root);
                b.binary(Mul, x, gain)
            } else {
                let y = b.binary(Div, x, root);
                b.binary(Mul, y, scale)
            };
            (y, &["standardise", "mul"])
        }
        "attention-scale" => {
            let (queries, keys) = (b.linear(x, s), b.input(&[p, q, s]));
            let scores = b.contract("abc,adc->abd", queries, keys);
            (b.with_scalar(Mul, scores, 0.3), &["contract", "add", "contract"])
        }
        "attention-empty-mask" => {
            let mask = b.mask(r, -3.0);
            (b.binary(Add, x, mask), &[])
        }
        "attention-narrow-mask" => {
            let (keys, all) = (b.input(&[r]), b.booleans(&vec![true; q]));
            let is_seen = b.with_scalar(Less, keys, 0.0);
            let mut operands = [all, is_seen];
            operands.shuffle(&mut b.rng);
            let is_seen = b.binary(Min, operands[0], operands[1]);
            let [zero, hidden] = [0.0, -100.0].map(|it| b.filled(&[], it));
            let mask = b.push(Op::Select, &[is_seen, zero, hidden]);
            (b.binary(Add, x, mask), &["less", "select", "add"])
        }
        "attention-guard" => {
            let scores = b.contract("abc,adc->abd", x, x);
            (b.guarded_softmax(scores), &["contract", "softmax"])
        }
        "masked-softmax" => {
            // It hides every row, or only weighs the scores.
            let width = b.shape(x)[2];
            let mask = if b.rng.random() { b.mask(width, 3.0) } else { b.input(&[width]) };
            let scores = b.binary(Add, x, mask);
            (b.guarded_softmax(scores), &["add", "softmax"])
        }
        "select-not" => {
            let (is_negative, y) = (b.with_scalar(Less, x, 0.0), b.input(&[r]));
            let condition = b.not(is_negative);
            (b.push(Op::Select, &[condition, x, y]), &["less", "select"])
        }
        "fold-scale" => {
            let weight = b.weight(&[2, r, s]);
            let (product, bias) = (b.contract("abc,dce->aebd", x, weight), b.weight(&[s, 1, 2]));
            let y = b.binary(Add, product, bias);
            let scale =
                if b.dtype == DType::F16 { b.filled(&[], 0.3) } else { b.weight(&[s, 1, 2]) };
            (b.binary(Mul, y, scale), &["contract", "add"])
        }
        "fold-operand-scale" => {
            let scale = if b.dtype == DType::F16 { b.filled(&[], 3.0) } else { b.weight(&[r]) };
            let y = b.binary(Mul, x, scale);
            (b.linear(y, s), &["contract", "add"])
        }
        "fold-bias" => {
            // A batch norm, as the standard defines it.
            b.dtype = DType::F32;
            let x = b.input(&[p, r]);
            let y = b.linear(x, s);
            let [mean, spread, scale, bias] = [(); 4].map(|()| b.weight(&[s]));
            let variance = b.binary(Mul, spread, spread);
            let padded = b.with_scalar(Add, variance, 1.0);
            let steps =
                [(Sub, mean), (Div, b.unary(Unary::Sqrt, padded)), (Mul, scale), (Add, bias)];
            (steps.iter().fold(y, |y, &(step, by)| b.binary(step, y, by)), &["contract", "add"])
        }
        "reassociate" => {
            let (first, second) = (b.weight(&[r, 5]), b.weight(&[s, 5]));
            let y = b.contract("abc,cd->adb", x, first);
            match b.rng.random() {
                true => (b.contract("abc,db->acd", y, second), &["contract"]),
                false => (b.contract("db,abc->dca", second, y), &["contract"]),
            }
        }
        "split-products" if b.rng.random() => {
            // As timm unpacks Q, K and V.
            let y = b.linear(x, 3 * s * 2);
            let y = b.reshape(y, &[p, q, 3, s, 2]);
            let y = b.transpose(y, &[2, 0, 3, 1, 4]);
            (b.push(Op::slice_along(&b.shape(y), 0, 1..2), &[y]), &["contract", "add", "transpose"])
        }
        "split-products" => {
            let flat = b.reshape(x, &[p * q, r]);
            let y = b.linear(flat, 3 * s);
            let y = b.reshape(y, &[p, q, 3 * s]);
            (b.columns(y, s..2 * s), &["contract", "add"])
        }
        "merge-products" => {
            let parts = [16, 32, 16].map(|width| b.linear(x, width));
            let left = &["contract", "add", "slice", "slice", "slice", "concat"];
            (b.push(Op::Concat { axis: 2 }, &[parts[1], parts[2], parts[0]]), left)
        }
        "fold-layer-norm" => {
            b.dtype = DType::F32;
            let x = b.input(&[p, q, WIDTH]);
            let y = b.norm(x);
            (b.linear(y, s), &["standardise", "contract"])
        }
        "centre-residuals" => {
            b.dtype = DType::F32;
            let x = b.input(&[p, q, r]);
            let y = b.linear(x, WIDTH);
            let y = b.norm(y);
            (b.linear(y, s), &["contract", "add", "standardise", "contract"])
        }
        "attention-pooling" => {
            let (tokens, query) = (b.input(&[200, 24]), b.weight(&[2, 1, 12]));
            let query = b.with_scalar(Mul, query, 1.0 / 64.0);
            let [keys, values] = [(); 2].map(|()| {
                let projected = b.linear(tokens, 24);
                b.reshape(projected, &[200, 2, 12])
            });
            let scores = b.contract("hqd,khd->hqk", query, keys);
            let shares = b.push(Softmax::along(2).into_op(), &[scores]);
            (
                b.contract("hqk,khd->hqd", shares, values),
                &["contract", "softmax", "contract", "contract", "add"],
            )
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
        "layer-norm" if b.rng.random() => (b.layer_norm_with_gain(x), &["layer_norm"]),
        "layer-norm" => {
            let steps = *[&[][..], &[Mul], &[Add], &[Mul, Add]].choose(&mut b.rng).unwrap();
            (b.layer_norm(x, steps), &["layer_norm"])
        }
        "reshape-before-softmax" => {
            let merged = b.reshape(x, &[p * q, r]);
            let shares = b.push(Softmax::along(1).into_op(), &[merged]);
            (b.reshape(shares, &[p, q, r]), &["softmax"])
        }
        "rotary" => {
            let (rows, tables) = (b.input(&[p, q, 8 * r]), [(); 2].map(|()| b.input(&[q, 8 * r])));
            (rotated(b, rows, tables), &["rotary"])
        }
        "scale-before-rotary" => {
            let (weight, tables) = (b.weight(&[r, 8]), [(); 2].map(|()| b.input(&[8])));
            let rows = b.contract("abc,cd->abd", x, weight);
            let turned = rotated(b, rows, tables);
            (b.with_scalar(Mul, turned, 0.25), &["contract", "rotary"])
        }
        "merge-rotaries" => {
            let (rows, tables) = (b.input(&[p + q, r, 8]), [(); 2].map(|()| b.input(&[r, 8])));
            let parts = [p..p + q, 0..p].map(|range| {
                let part = b.push(Op::slice_along(&b.shape(rows), 0, range), &[rows]);
                b.push(Rotary.into_op(), &[part, tables[0], tables[1]])
            });
            (b.push(Op::Concat { axis: 0 }, &parts), &["rotary", "slice", "slice", "concat"])
        }
        "attention-key-scale" => {
            let (weight, keys) = (b.weight(&[r, s]), b.input(&[p, 9 * q, s]));
            let queries = b.contract("abc,cd->abd", x, weight);
            let keys = b.with_scalar(Mul, keys, 0.25);
            (b.contract("hqd,hkd->hqk", queries, keys), &["contract", "contract"])
        }
        "attention-shared-heads" => {
            let (queries, keys) = (b.input(&[p, s, 2, r]), b.input(&[p, q, r]));
            let (queries, keys) =
                (b.reshape(queries, &[p * s, 2, r]), b.reshape(keys, &[p, 1, q, r]));
            let ones = b.filled(&[s, 1, 1], 1.0);
            let copies = b.binary(Mul, keys, ones);
            let copies = b.reshape(copies, &[p * s, q, r]);
            let scores = b.contract("hqd,hkd->hqk", queries, copies);
            (b.reshape(scores, &[p, s, 2, q]), &["contract"])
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
            let tolerance = match rule.name {
                "fold-layer-norm" | "centre-residuals" | "attention-pooling" => {
                    norms::TOLERANCE.max(tolerance)
                }
                _ if rule.changes_rounding => tolerance,
                _ => 0.0,
            };
            let (rewritten, report) = checked(&b.finish(&[result]), tolerance);
            assert!(fired(&report, rule.name) > 0);
            assert_eq!(run_time_ops(&rewritten), left);
        }
    }
}

#[test]
fn with_every_rule_disabled_the_ops_stay() {
    let options = without(ALL);
    for rule in rules() {
        let mut b = Builder::new(0);
        let (result, left) = instance(rule.name, &mut b);
        let (rewritten, report) = checked_with(&b.finish(&[result]), &options, 0.0);
        assert_eq!(report.fired, []);
        assert_ne!(run_time_ops(&rewritten), left, "{}", rule.name);
    }
}
