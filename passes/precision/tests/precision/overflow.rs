//! Models whose results a plain cast to f16 would ruin.

use crate::support::{Builder, floats};
use ipu_nn::Binary::{Add, Div, Mul, Pow, Sub};
use ipu_nn::{DType, NodeId, Op, Tensor, TensorType, Unary, Weight};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, Softmax};
use ipu_precision::{Precision, assign};

const LOWEST: f32 = f32::MIN;

fn decomposed_layer_norm(b: &mut Builder, x: NodeId, epsilon: f32) -> NodeId {
    let mean = b.mean(x);
    let centred = b.binary(Sub, x, mean);
    let squared = b.with_scalar(Pow, centred, 2.0);
    let variance = b.mean(squared);
    let padded = b.with_scalar(Add, variance, epsilon);
    let deviation = b.push(Op::Unary(Unary::Sqrt), &[padded]);
    b.binary(Div, centred, deviation)
}

fn layer_norm(b: &mut Builder, x: NodeId) -> NodeId {
    let (scale, bias) = (b.constant(&[4], &[1.0; 4]), b.constant(&[4], &[0.0; 4]));
    b.push(LayerNorm { epsilon: 1e-5 }.into_op(), &[x, scale, bias])
}

#[test]
fn layer_norm_survives_a_large_variance() {
    for build in [layer_norm, |b: &mut Builder, x| decomposed_layer_norm(b, x, 1e-5)] {
        let mut b = Builder::default();
        let x = b.input(&[1, 4], &[-800.0, 800.0, -800.0, 800.0]);
        let y = build(&mut b, x);
        b.gives(y, &[-1.0, 1.0, -1.0, 1.0]);
    }
}

#[test]
fn a_tiny_epsilon_is_not_flushed_and_does_not_widen_the_next_product() {
    let mut b = Builder::default();
    let x = b.input(&[1, 4], &[3.0; 4]);
    let y = decomposed_layer_norm(&mut b, x, 1e-12);
    let y = b.through_product(y);
    b.gives(y, &[0.0; 4]);
    assert!(b.program(Precision::F16).ends_with("div:f32 cast:f16 contract:f16 cast:f32"));
}

#[test]
fn a_square_is_not_rounded_before_its_root() {
    let mut b = Builder::default();
    let x = b.input(&[2], &[800.0, 1e-4]);
    let y = b.binary(Mul, x, x);
    let y = b.push(Op::Unary(Unary::Sqrt), &[y]);
    b.gives(y, &[800.0, 1e-4]);
}

#[test]
fn a_float_min_mask_may_be_a_constant_or_an_input() {
    for make_mask in [Builder::constant, Builder::input] {
        let mut b = Builder::default();
        let x = b.input(&[2, 2], &[0.0, 0.0, -20.0, -20.0]);
        let scores = b.through_product(x);
        let mask = make_mask(&mut b, &[2, 2], &[0.0, LOWEST, LOWEST, LOWEST]);
        let mask = b.push(Op::Transpose { permutation: vec![1, 0] }, &[mask]);
        let masked = b.binary(Add, scores, mask);
        let y = b.push(Softmax::along(1).into_op(), &[masked]);
        b.gives(y, &[1.0, 0.0, 0.5, 0.5]);
        assert!(b.program(Precision::F16).starts_with("cast:f16 contract:f16"));
    }
}

#[test]
fn a_mask_may_be_scaled_from_ones_and_zeros() {
    for dtype in [DType::F32, DType::I64] {
        let mut b = Builder::default();
        let keep = b.typed_input(floats(&[1, 2], &[1.0, 0.0]).cast(dtype));
        let (keep, one) = (b.push(Op::Cast(DType::F32), &[keep]), b.constant(&[], &[1.0]));
        let drop = b.binary(Sub, one, keep);
        let mask = b.with_scalar(Mul, drop, LOWEST);
        let y = b.push(Softmax::along(1).into_op(), &[mask]);
        b.gives(y, &[1.0, 0.0]);
    }
}

#[test]
fn a_row_of_minus_infinity_is_nan() {
    let mut b = Builder::default();
    let x = b.input(&[2, 2], &[0.0, -f32::INFINITY, -f32::INFINITY, -f32::INFINITY]);
    let y = b.push(Softmax::along(1).into_op(), &[x]);
    b.gives(y, &[1.0, 0.0, f32::NAN, f32::NAN]);
}

#[test]
fn large_and_tiny_factors_reach_through_products() {
    for factor in [1e6, 1e-9] {
        let mut b = Builder::default();
        let x = b.input(&[1, 2], &[1.0, -3.0]);
        let y = b.with_scalar(Mul, x, factor);
        let y = b.through_product(y);
        let y = b.through_product(y);
        b.gives(y, &[factor, -3.0 * factor]);
    }
}

#[test]
fn a_derived_weight_is_judged_by_its_own_values() {
    let mut b = Builder::default();
    let (x, weight) = (b.input(&[1, 1], &[0.5]), b.constant(&[1, 2], &[300.0, 1.0]));
    let weight = b.with_scalar(Mul, weight, 400.0);
    let y = b.product(x, weight);
    b.gives(y, &[60000.0, 200.0]);
}

#[test]
fn integers_stay_exact_on_their_way_in_and_out() {
    let mut b = Builder::default();
    let ids = b.typed_input(Tensor::from_i64(TensorType::new(DType::I64, [1, 2]), &[70001, 4097]));
    let y = b.push(Op::Cast(DType::F32), &[ids]);
    let y = b.through_product(y);
    let y = b.with_scalar(Sub, y, 4096.0);
    b.gives(y, &[65905.0, 1.0]);

    let mut b = Builder::default();
    let x = b.input(&[1, 2], &[2.9999, 70001.0]);
    let y = b.through_product(x);
    let y = b.push(Op::Cast(DType::I32), &[y]);
    b.gives(y, &[2.0, 70001.0]);
}

#[test]
fn one_large_element_in_a_weight_file_is_found() {
    let rows = 100_000;
    for (last, dtype) in [(65504.0, "f16"), (-f32::INFINITY, "f32"), (-65536.0, "f32")] {
        let mut values = vec![1.0; rows];
        values[rows - 1] = last;
        let table = floats(&[rows], &values);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [&[0], &table.bytes()[..]].concat()).unwrap();
        let (hash, ty) = (Weight::hash_of(table.bytes()), table.ty().clone());
        let weight = Weight {
            file: file.path().into(),
            offset: 1,
            varint_bytes: None,
            stored_as: None,
            hash,
            ty,
        };

        let mut b = Builder::default();
        let ids = b.typed_input(Tensor::from_i64(TensorType::new(DType::I64, [1]), &[-1]));
        let table = b.push(Op::Weight(weight), &[]);
        let table = b.push(Op::Reshape { shape: vec![rows / 2, 2] }, &[table]);
        let y = b.push(Op::Gather { axis: 0, partials: None }, &[table, ids]);
        b.output(y);
        assert!(b.program(Precision::F16).starts_with(&format!("gather:{dtype}")));
        assert_eq!(b.run(&assign(&b.graph, Precision::F16).unwrap()), [1.0, last]);

        file.close().unwrap();
        let error = assign(&b.graph, Precision::F16).unwrap_err();
        assert_eq!(error.location.name(), Some("weight1"));
    }
}
