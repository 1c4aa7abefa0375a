use super::support::*;
use ipu_nn::{DType, Op, Tensor};

#[test]
fn binary_ops_broadcast() {
    let (a, b) = (floats(&[2, 1], &[4., 9.]), floats(&[2], &[2., 0.5]));
    for (op, expected) in [
        ("Add", [6., 4.5, 11., 9.5]),
        ("Sub", [2., 3.5, 7., 8.5]),
        ("Mul", [8., 2., 18., 4.5]),
        ("Div", [2., 8., 4.5, 18.]),
        ("Pow", [16., 2., 81., 3.]),
    ] {
        Case::single(7, op, &[&a, &b], &[], &[]).gives(&[2, 2], &expected);
    }
    Case::single(7, "Add", &[&b, &counting(&[3])], &[], &[]).fails_with("cannot broadcast");
}

#[test]
fn unary_ops() {
    let x = floats(&[2], &[-1., 2.]);
    for (op, attributes, expected) in [
        ("Relu", vec![], [0., 2.]),
        ("Identity", vec![], [-1., 2.]),
        ("Tanh", vec![], [-0.761594, 0.964028]),
        ("Erf", vec![], [-0.842701, 0.995322]),
        ("Gelu", vec![], [-0.158655, 1.9545]),
        ("Gelu", vec![text("approximate", "tanh")], [-0.158808, 1.954598]),
    ] {
        Case::single(20, op, &[&x], &[], &attributes).gives(&[2], &expected);
    }
    Case::single(13, "Sqrt", &[&floats(&[], &[9.])], &[], &[]).gives(&[], &[3.]);
    Case::single(20, "Gelu", &[&x], &[], &[text("approximate", "fast")]).fails_with("\"fast\"");
    Case::single(14, "Tanh", &[&list(&[1])], &[], &[]).fails_with("Tanh: needs floats, not i64");
}

#[test]
fn cast_rounds_towards_zero() {
    let x = floats(&[2], &[-1.7, 2.7]);
    let case = Case::single(19, "Cast", &[&x], &[], &[int("to", 7), int("saturate", 1)]);
    assert_eq!(case.outputs(), [list(&[-1, 2])]);
    Case::single(13, "Cast", &[&x], &[], &[int("to", 13)])
        .fails_with("type uint64 is not supported");
}

#[test]
fn pow_mixes_element_types() {
    let x = floats(&[2], &[-2., -1.]);
    Case::single(15, "Pow", &[&x, &list(&[3, 2])], &[], &[]).gives(&[2], &[-8., 1.]);
    // In f16, 2049 would round to an even number.
    Case::single(15, "Pow", &[&x.cast(DType::F16)], &[&list(&[2, 2049])], &[])
        .gives(&[2], &[4., -1.]);
    let power = |exponent: Tensor| Case::single(15, "Pow", &[&list(&[3, -2])], &[&exponent], &[]);
    assert_eq!(power(list(&[21])).outputs(), [list(&[10_460_353_203, -2_097_152])]);
    assert_eq!(power(ints(&[1, 1], &[0])).outputs(), [ints(&[1, 2], &[1, 1])]);
    power(floats(&[], &[0.5])).fails_with("an integer base");
    power(list(&[-1])).fails_with("an integer base");
}

fn mat_mul(a: &[usize], b: &[usize]) -> Case {
    Case::single(13, "MatMul", &[&counting(a), &counting(b)], &[], &[])
}

#[test]
fn mat_mul_takes_vectors_and_broadcasts() {
    mat_mul(&[3], &[3]).gives(&[], &[5.]);
    mat_mul(&[2, 2], &[2]).gives(&[2], &[1., 3.]);
    mat_mul(&[2], &[2, 2, 2]).gives(&[2, 2], &[2., 3., 6., 7.]);
    mat_mul(&[2, 1, 1, 2], &[3, 2, 1]).gives(&[2, 3, 1, 1], &[1., 3., 5., 3., 13., 23.]);
    mat_mul(&[2, 1], &[3, 2]).fails_with("cannot multiply 2x1xf32 by 3x2xf32");
    mat_mul(&[2, 1, 1], &[3, 1, 1]).fails_with("cannot multiply");
    mat_mul(&[], &[1]).fails_with("cannot multiply");
}

#[test]
fn a_product_with_a_matrix_is_one_contraction() {
    let graph = mat_mul(&[1, 3, 4], &[4, 5]).import();
    assert_eq!(mnemonics(&graph), ["contract"]);
    assert_eq!(graph[2].op, Op::contract("abc,cd->abd".parse().unwrap()));
}

#[test]
fn gemm_transposes_and_scales() {
    let (a, c) = (floats(&[2, 2], &[1., 2., 3., 4.]), floats(&[2], &[10., 20.]));
    let gemm = |c: &[&Tensor], attributes: &[_]| Case::single(13, "Gemm", &[&a, &a], c, attributes);
    gemm(&[], &[int("transA", 1)]).gives(&[2, 2], &[10., 14., 14., 20.]);
    gemm(&[], &[int("transB", 1)]).gives(&[2, 2], &[5., 11., 11., 25.]);
    assert_eq!(mnemonics(&gemm(&[], &[int("transB", 1)]).import()), ["contract"]);
    gemm(&[&c], &[float("alpha", 2.), float("beta", 0.5)]).gives(&[2, 2], &[19., 30., 35., 54.]);
    gemm(&[&floats(&[], &[f32::NAN])], &[float("beta", 0.)]).gives(&[2, 2], &[7., 10., 15., 22.]);
    gemm(&[&counting(&[3, 2, 2])], &[]).fails_with("cannot broadcast 3x2x2xf32 to 2x2xf32");
}

#[test]
fn softmax_has_its_opsets_meaning() {
    let x = floats(&[1, 2, 2], &[1f32, 3., 2., 2.].map(f32::ln));
    let softmax = |opset, attributes: &[_]| Case::single(opset, "Softmax", &[&x], &[], attributes);
    softmax(11, &[]).gives(&[1, 2, 2], &[0.125, 0.375, 0.25, 0.25]);
    softmax(13, &[]).gives(&[1, 2, 2], &[0.25, 0.75, 0.5, 0.5]);
    softmax(13, &[int("axis", 1)]).gives(&[1, 2, 2], &[1. / 3., 0.6, 2. / 3., 0.4]);
    softmax(13, &[int("axis", 3)]).fails_with("axis 3 is out of range");
}

#[test]
fn reductions_take_axes_as_their_opset_says() {
    let (x, axes) = (counting(&[2, 2, 2]), list(&[-1, 0]));
    let (listed, drop) = ([int_list("axes", &[-1, 0])], [int("keepdims", 0)]);
    Case::single(17, "ReduceMean", &[&x], &[], &listed).gives(&[1, 2, 1], &[2.5, 4.5]);
    Case::single(18, "ReduceMean", &[&x], &[&axes], &drop).gives(&[2], &[2.5, 4.5]);
    Case::single(12, "ReduceSum", &[&x], &[], &listed).gives(&[1, 2, 1], &[10., 18.]);
    Case::single(13, "ReduceSum", &[&x], &[&list(&[])], &drop).gives(&[], &[28.]);
    Case::single(13, "ReduceSum", &[&x], &[], &[int("noop_with_empty_axes", 1)])
        .counts_in(&[2, 2, 2]);
    Case::single(18, "ReduceMean", &[&x], &[], &listed).fails_with("\"axes\" is not supported");
    Case::single(17, "ReduceMean", &[&x], &[&axes], &[]).fails_with("\"x1\" is one too many");
    Case::single(13, "ReduceSum", &[&x], &[&list(&[2, -1])], &[]).fails_with("one axis twice");
}

#[test]
fn partial_sums_do_not_overflow_f16() {
    let x = floats(&[2, 2], &[6e4, 6e4, -6e4, -6e4]).cast(DType::F16);
    Case::single(13, "ReduceSum", &[&x], &[], &[]).gives(&[1, 1], &[0.]);
}

fn layer_norm(x: &Tensor, affine: &[&Tensor], axis: i64) -> Case {
    Case::single(17, "LayerNormalization", &[x], affine, &[int("axis", axis), float("epsilon", 0.)])
}

#[test]
fn layer_norm_takes_any_axis_and_broadcast() {
    let x = floats(&[2, 2], &[0., 4., 4., 0.]);
    let (row, column) = (floats(&[2], &[2., 3.]), floats(&[2, 1], &[10., 20.]));
    layer_norm(&x, &[&row, &row], -1).gives(&[2, 2], &[0., 6., 4., 0.]);
    layer_norm(&x, &[&row, &column], 1).gives(&[2, 2], &[8., 13., 22., 17.]);
    layer_norm(&x, &[&column, &row], 1).gives(&[2, 2], &[-8., 13., 22., -17.]);
    layer_norm(&floats(&[2, 2], &[0., 0., 4., 4.]), &[&row], 0).gives(&[2, 2], &[-2., -3., 2., 3.]);
    assert_eq!(
        mnemonics(&layer_norm(&x, &[&row], -1).import()),
        ["constant", "constant", "layer_norm"]
    );
}

#[test]
fn a_long_layer_norm_needs_no_bias() {
    let signs = [-1., 1.].repeat(301);
    layer_norm(&floats(&[602], &signs), &[&floats(&[], &[1.])], 0).gives(&[602], &signs);
}

#[test]
fn layer_norm_gives_its_statistics() {
    let mut case = layer_norm(&floats(&[2, 2], &[0., 4., 1., 9.]), &[&counting(&[2])], 1);
    case.graph.node[0].output.extend(["mean".into(), "inverse".into()]);
    let outputs = case.output("mean").output("inverse").outputs();
    assert_close(&outputs[1], &[2, 1], &[2., 5.]);
    assert_close(&outputs[2], &[2, 1], &[0.5, 0.25]);
}

#[test]
fn a_convolution_copies_only_windows_that_overlap() {
    let conv = |kernel: usize, attributes: &[_]| {
        let (x, w) = (counting(&[1, 3, 8, 8]), counting(&[5, 3, kernel, kernel]));
        mnemonics(&Case::single(11, "Conv", &[&x], &[&w], attributes).import())
    };
    assert_eq!(conv(1, &[]), ["constant", "contract"]);
    assert_eq!(conv(4, &[int_list("strides", &[4, 4])]), ["constant", "reshape", "contract"]);
    assert_eq!(conv(3, &[]), ["constant", "windows", "contract"]);
}

#[test]
fn a_nan_is_the_extreme() {
    let x = floats(&[4], &[1., 5., f32::NAN, 5.]);
    for op in ["ArgMax", "ArgMin"] {
        assert_eq!(Case::single(13, op, &[&x], &[], &[]).outputs(), [list(&[2])]);
    }
    assert!(Case::single(13, "ReduceMin", &[&x], &[], &[]).outputs()[0].to_f32()[0].is_nan());
}
