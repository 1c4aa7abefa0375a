//! Graphs that look like a pattern but mean something else.

use crate::spellings::BEND;
use crate::support::{Builder, checked, fired, run_time_ops};
use ipu_nn::Binary::{Add, Div, Less, Min, Mul, Pow};
use ipu_nn::{DType, NodeId, Op};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction, Softmax};
use std::f64::consts::SQRT_2;

/// `build` gets a square input, so that shapes alone cannot tell its axes apart.
#[track_caller]
fn never_fires(rule: &str, build: impl Fn(&mut Builder, NodeId) -> NodeId) {
    for seed in 0..20 {
        let mut b = Builder::new(seed);
        let x = b.input(&[4, 4]);
        let result = build(&mut b, x);
        let (_, report) = checked(&b.finish(&[result]), 1e-5);
        assert_eq!(fired(&report, rule), 0, "seed {seed}");
    }
}

#[test]
fn gelu_with_a_wrong_constant() {
    for (divisor, half) in [(SQRT_2 + 1e-6, 0.5), (SQRT_2, 0.5 + 1e-7), (-SQRT_2, 0.5)] {
        never_fires("gelu", |b, x| {
            let curve = b.erf_curve(x, divisor);
            b.gate(x, curve, half)
        });
    }
    never_fires("gelu-tanh", |b, x| {
        let curve = b.tanh_curve(x, BEND + 1e-7);
        b.gate(x, curve, 0.5)
    });
}

#[test]
fn gelu_that_gates_another_value() {
    never_fires("gelu", |b, x| {
        let (curve, y) = (b.erf_curve(x, SQRT_2), b.input(&[4, 4]));
        b.gate(y, curve, 0.5)
    });
}

#[test]
fn layer_norm_with_a_wrong_reduction_or_epsilon() {
    let mean = |axis| Reduce { kind: Reduction::Mean, axis }.into_op();
    let sum = Reduce { kind: Reduction::Sum, axis: 1 }.into_op();
    for reductions in [[mean(0), mean(0)], [mean(1), mean(0)], [sum.clone(), sum]] {
        never_fires("layer-norm", |b, x| b.normalise_with(x, reductions.clone(), 1e-2));
    }
    never_fires("layer-norm", |b, x| b.normalise_with(x, [mean(1), mean(1)], -1e-2));
}

#[test]
fn a_scale_that_is_not_a_row_of_weights_stays_outside() {
    let scales: [fn(&mut Builder) -> NodeId; 3] =
        [|b| b.weight(&[4, 1]), |b| b.weight(&[1, 1, 4]), |b| b.input(&[4])];
    for scale in scales {
        let mut b = Builder::new(0);
        let x = b.input(&[4, 4]);
        let (normalised, scale) = (b.normalise(x), scale(&mut b));
        let result = b.binary(Mul, normalised, scale);
        assert_eq!(run_time_ops(&checked(&b.finish(&[result]), 1e-5).0), ["layer_norm", "mul"]);
    }
}

#[test]
fn constants_that_broadcast_the_result() {
    for (rule, function) in [("square", Pow), ("divide-by-constant", Div)] {
        never_fires(rule, |b, x| {
            let two = b.filled(&[3, 1, 1], 2.0);
            b.binary(function, x, two)
        });
    }
    never_fires("gelu", |b, x| {
        let (curve, one) = (b.erf_curve(x, SQRT_2), b.filled(&[3, 1, 1], 1.0));
        let (gate, halved) = (b.binary(Add, curve, one), b.with_scalar(Mul, x, 0.5));
        b.binary(Mul, halved, gate)
    });
}

#[test]
fn other_powers_and_divisors() {
    never_fires("square", |b, x| b.with_scalar(Pow, x, 2.000001));
    never_fires("root", |b, x| b.with_scalar(Pow, x, 1.5));
    never_fires("arithmetic-identity", |b, x| b.with_scalar(Add, x, 1.0));
    never_fires("mean", |b, x| {
        let sum = b.push(Reduce { kind: Reduction::Sum, axis: 1 }.into_op(), &[x]);
        b.with_scalar(Div, sum, 3.0)
    });
    never_fires("cube", |b, x| b.with_scalar(Pow, x, -3.0));
    for divisor in [0.0, 1e-40, 3e38, f64::INFINITY, f64::NAN] {
        never_fires("divide-by-constant", |b, x| b.with_scalar(Div, x, divisor));
    }
    for (dtype, divisor) in [(DType::I32, 2.0), (DType::F16, 60000.0), (DType::F16, 1e-5)] {
        never_fires("divide-by-constant", |b, _| {
            b.dtype = dtype;
            let x = b.input(&[4]);
            b.with_scalar(Div, x, divisor)
        });
    }
}

#[test]
fn movement_that_is_not_an_identity() {
    never_fires("cast-identity", |b, x| b.push(Op::Cast(DType::F16), &[x]));
    never_fires("reshape-identity", |b, x| b.reshape(x, &[2, 8]));
    for rule in ["transpose-identity", "transpose-to-reshape"] {
        never_fires(rule, |b, x| b.transpose(x, &[1, 0]));
    }
    never_fires("transpose-past-elementwise", |b, x| {
        let transposed = b.transpose(x, &[1, 0]);
        b.binary(Mul, transposed, x)
    });
    never_fires("transpose-between-reshapes", |b, x| {
        let regrouped = b.reshape(x, &[2, 8]);
        let transposed = b.transpose(regrouped, &[1, 0]);
        b.reshape(transposed, &[4, 4])
    });
    never_fires("cast-compose", |b, x| {
        let rounded = b.push(Op::Cast(DType::F16), &[x]);
        b.push(Op::Cast(DType::F32), &[rounded])
    });
}

#[test]
fn reshapes_that_cut_across_axes() {
    never_fires("reshape-before-elementwise", |b, x| {
        let bias = b.weight(&[4]);
        let sum = b.binary(Add, x, bias);
        b.reshape(sum, &[2, 8])
    });
    never_fires("reshape-into-result", |b, x| {
        let weight = b.weight(&[4, 4]);
        let product = b.contract("ab,bc->ac", x, weight);
        b.reshape(product, &[2, 8])
    });
    never_fires("reshape-into-operand", |b, x| {
        let (reshaped, weight) = (b.reshape(x, &[2, 8]), b.weight(&[8, 4]));
        b.contract("ab,bc->ac", reshaped, weight)
    });
}

#[test]
fn a_norm_of_another_value_or_of_a_sum() {
    for (kind, is_own) in [(Reduction::Sum, true), (Reduction::Mean, false)] {
        never_fires("rms-norm", |b, x| {
            let measured = if is_own { x } else { b.input(&[4, 4]) };
            let root = b.root_mean_square(measured, kind);
            b.binary(Div, x, root)
        });
    }
}

#[test]
fn scales_that_no_weight_can_take() {
    let scales: [fn(&mut Builder) -> NodeId; 4] = [
        |b| b.weight(&[4, 1]),
        |b| b.input(&[4]),
        |b| b.filled(&[], 1e-4),
        |b| b.filled(&[], f64::INFINITY),
    ];
    for scale in scales {
        never_fires("fold-scale", |b, x| {
            let (y, scale) = (b.linear(x, 4), scale(b));
            b.binary(Mul, y, scale)
        });
        never_fires("fold-operand-scale", |b, x| {
            let scale = scale(b);
            let y = b.binary(Mul, x, scale);
            b.linear(y, 4)
        });
    }
    never_fires("attention-scale", |b, x| {
        let scores = b.contract("ab,cb->ac", x, x);
        b.with_scalar(Mul, scores, 1000.0)
    });
}

#[test]
fn folds_that_would_enlarge_a_weight() {
    never_fires("fold-bias", |b, x| {
        let (y, column) = (b.linear(x, 4), b.weight(&[4, 1]));
        b.binary(Add, y, column)
    });
    never_fires("reassociate", |b, x| {
        let (down, up) = (b.weight(&[4, 1]), b.weight(&[1, 4]));
        let y = b.contract("ab,bc->ac", x, down);
        b.contract("ab,bc->ac", y, up)
    });
}

#[test]
fn products_that_are_not_parts_of_one() {
    never_fires("merge-products", |b, x| {
        let other = b.input(&[4, 4]);
        let parts = [x, other].map(|x| b.linear(x, 16));
        b.binary(Mul, parts[0], parts[1])
    });
    never_fires("split-products", |b, x| {
        let whole = b.linear(x, 4);
        let part = b.columns(whole, 0..2);
        b.push(Op::Concat { axis: 1 }, &[whole, part])
    });
}

#[test]
fn a_mask_that_hides_something_keeps_its_guard() {
    for rule in ["attention-empty-mask", "attention-guard"] {
        never_fires(rule, |b, x| {
            let (scores, mask) = (b.contract("ab,cb->ac", x, x), b.mask(4, 3.0));
            let masked = b.binary(Add, scores, mask);
            b.guarded_softmax(masked)
        });
    }
}

#[test]
fn a_mask_that_differs_by_query_or_gives_the_result_its_shape_stays_whole() {
    for (queries, scores) in [([true, false, true, true], [4, 4]), ([true; 4], [1, 4])] {
        never_fires("attention-narrow-mask", |b, _| {
            let (keys, queries, scores) = (b.input(&[4]), b.booleans(&queries), b.input(&scores));
            let is_seen = b.with_scalar(Less, keys, 0.0);
            let (is_seen, hidden) = (b.binary(Min, queries, is_seen), b.filled(&[], -100.0));
            b.push(Op::Select, &[is_seen, scores, hidden])
        });
    }
}

#[test]
fn a_guard_that_gives_anything_but_zeros_stays() {
    never_fires("masked-softmax", |b, x| {
        let (mask, one) = (b.mask(b.shape(x)[1], 3.0), b.filled(&[], 1.0));
        let scores = b.binary(Add, x, mask);
        let shares = b.push(ipu_ops::nn::Softmax::along(1).into_op(), &[scores]);
        let is_number = b.binary(ipu_nn::Binary::Equal, shares, shares);
        b.push(Op::Select, &[is_number, shares, one])
    });
}

#[test]
fn biases_that_pooling_cannot_move() {
    let masked = Softmax { axis: 1, masked: true };
    for (queries, bias, softmax) in [
        (2, &[4][..], Softmax::along(1)),
        (1, &[4, 1], Softmax::along(1)),
        (1, &[4], Softmax::along(0)),
        (1, &[4], masked),
    ] {
        never_fires("attention-pooling", |b, x| {
            let (query, bias) = (b.input(&[queries, 4]), b.weight(bias));
            let tokens = b.binary(Add, x, bias);
            let scores = b.contract("qd,kd->qk", query, tokens);
            let shares = b.push(softmax.into_op(), &[scores]);
            b.contract("qk,kd->qd", shares, tokens)
        });
    }
}
