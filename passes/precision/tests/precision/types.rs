//! Which ops get which type, and where the casts go.

use crate::support::{Builder, checked, floats};
use ipu_nn::Binary::{Add, Mul};
use ipu_nn::{DType, Op, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, Softmax};
use ipu_precision::Precision::{self, F16, F32};

#[test]
fn precisions_are_written_in_lower_case() {
    assert_eq!(["f32", "f16"].map(|name| name.parse()), [Ok(F32), Ok(F16)]);
    assert_eq!(F16.to_string(), "f16");
    assert!("f64".parse::<Precision>().is_err());
}

#[test]
fn an_mlp_is_all_f16() {
    let mut b = Builder::default();
    let x = b.input(&[1, 2], &[1.0, 2.0]);
    let y = b.through_product(x);
    let faint_bias = b.constant(&[2], &[1e-7, -1e-8]);
    let y = b.binary(Add, y, faint_bias);
    let y = b.push(Op::Unary(Unary::GeluTanh), &[y]);
    let y = b.through_product(y);
    b.output(y);
    assert_eq!(b.program(F16), "cast:f16 contract:f16 add:f16 gelu_tanh:f16 contract:f16 cast:f32");
    assert_eq!(checked(&b.graph, F32), b.graph);
    let casts = checked(&b.graph, F16).nodes().iter().filter(|n| n.op.mnemonic() == "cast").count();
    assert_eq!(casts, 2, "inline constants are converted in place");
}

#[test]
fn attention_is_f32_only_where_f16_cannot_stand_for_the_mask() {
    let in_f32 =
        "cast:f16 contract:f16 cast:f32 add:f32 softmax:f32 cast:f16 contract:f16 cast:f32";
    let in_f16 = "cast:f16 contract:f16 add:f16 softmax:f16 contract:f16 cast:f32";
    let lowest = f32::NEG_INFINITY;
    for (hidden, masked, expected) in [
        (-10_000.0, true, in_f32),
        (lowest, true, in_f16),
        (lowest, false, in_f32),
        (-2.0, false, in_f16),
    ] {
        let mut b = Builder::default();
        let (x, mask) = (b.input(&[2, 2], &[1.0; 4]), b.constant(&[2], &[0.0, hidden]));
        let y = b.product(x, x);
        let y = b.binary(Add, y, mask);
        let y = b.push(Softmax { axis: 1, masked }.into_op(), &[y]);
        let y = b.product(y, x);
        b.output(y);
        assert_eq!(b.program(F16), expected, "{hidden}");
    }
}

#[test]
fn wide_products_take_f16_and_give_f32() {
    let mut b = Builder::default();
    let x = b.input(&[1, 2], &[1.0, 2.0]);
    let y = b.through_product(x);
    let y = b.push(Op::Unary(Unary::Relu), &[y]);
    b.output(y);
    assert_eq!(b.program(Precision::F16Wide), "cast:f16 contract:f32 cast:f16 relu:f16 cast:f32");
}

#[test]
fn f16_resumes_after_a_bounded_function() {
    let epsilon = 1e-5;
    for bounded in [Op::Unary(Unary::Tanh), Op::Unary(Unary::Erf), LayerNorm { epsilon }.into_op()]
    {
        let mut b = Builder::default();
        let (x, row) = (b.input(&[1, 2], &[1.0, 2.0]), b.constant(&[2], &[1.0; 2]));
        let large = b.with_scalar(Mul, x, 1e6);
        let (name, arity) = (bounded.mnemonic(), if bounded.is_elementwise() { 1 } else { 3 });
        let y = b.push(bounded, &[large, row, row][..arity]);
        let y = b.binary(Add, y, row);
        b.output(y);
        assert_eq!(b.program(F16), format!("mul:f32 {name}:f32 cast:f16 add:f16 cast:f32"));
    }
}

#[test]
fn copies_from_input_to_output_do_not_round() {
    let mut b = Builder::default();
    let x = b.input(&[2, 2], &[0.1, 1e9, 1e-9, 4097.0]);
    let rows = b.typed_input(floats(&[1], &[1.0]).cast(DType::I32));
    let y = b.push(Op::Transpose { permutation: vec![1, 0] }, &[x]);
    let y = b.push(Op::Gather { axis: 0, partials: None }, &[y, rows]);
    b.output(y);
    assert_eq!(b.run(&checked(&b.graph, F16)), [1e9, 4097.0]);
}

#[test]
fn an_f16_model_is_widened() {
    let mut b = Builder::default();
    let x = b.typed_input(floats(&[], &[2048.0]).cast(DType::F16));
    // Too long to stay inline in f32.
    let ones = b.push(Op::Constant(floats(&[512], &[1.0; 512]).cast(DType::F16)), &[]);
    let y = b.binary(Add, x, ones);
    let y = b.binary(Add, y, ones);
    b.output(y);
    assert_eq!(b.program(F32), "cast:f32 add:f32 add:f32 cast:f16");
    assert_eq!(b.run(&checked(&b.graph, F32)), [2050.0; 512]);
    assert_eq!(b.program(F16), "add:f16 add:f16");
}

#[test]
fn an_explicit_cast_to_f16_still_rounds() {
    let mut b = Builder::default();
    let x = b.input(&[1], &[2049.0]);
    let y = b.push(Op::Cast(DType::F16), &[x]);
    let y = b.push(Op::Cast(DType::F32), &[y]);
    let y = b.with_scalar(Add, y, 1.0);
    b.output(y);
    assert_eq!(b.run(&checked(&b.graph, F32)), [2049.0]);
    assert_eq!(b.program(F16), "cast:f16 cast:f32 add:f32");
}

#[test]
fn f8_spares_the_products_that_do_under_a_hundredth_of_the_work() {
    for (layers, first) in [(2, "cast:f8"), (40, "cast:f16")] {
        let mut b = Builder::default();
        let (x, narrow) = (b.input(&[2, 1], &[1.0, 2.0]), b.constant(&[1, 4], &[0.25; 4]));
        let embedded = b.product(x, narrow);
        let y = (0..layers).fold(embedded, |y, _| {
            let weight = b.constant(&[4, 4], &[0.25; 16]);
            b.product(y, weight)
        });
        b.output(y);
        let program = b.program(Precision::F8);
        assert!(program.starts_with(first), "{program}");
        assert!(program.matches("cast:f8").count() >= layers, "{program}");
    }
}
