use super::support::*;
use crate::proto::{Attribute, AttributeType};
use ipu_nn::Location;

fn reshape(from: &[usize], to: &[i64], allow_zero: i64) -> Case {
    Case::single(14, "Reshape", &[&counting(from)], &[&list(to)], &[int("allowzero", allow_zero)])
}

#[test]
fn reshape_copies_and_infers_extents() {
    reshape(&[2, 3, 4], &[0, -1], 0).counts_in(&[2, 12]);
    reshape(&[2, 3, 4], &[-1, 4], 1).counts_in(&[6, 4]);
    reshape(&[1, 1], &[], 0).counts_in(&[]);
    reshape(&[2, 3, 4], &[0, -1], 1).fails_with("could be anything");
    reshape(&[6], &[-1, -1], 0).fails_with("only one extent");
    reshape(&[6], &[4, -1], 0).fails_with("numbers of elements differ");
    reshape(&[6], &[6, 0], 0).fails_with("no extent to copy");
    reshape(&[6], &[i64::MAX, i64::MAX, -1], 0).fails_with("numbers of elements differ");
    Case::single(14, "Reshape", &[&counting(&[6]), &list(&[6])], &[], &[])
        .fails_with("\"x1\" must be known at compile time");
}

#[test]
fn axes_come_and_go() {
    let x = counting(&[1, 3, 1, 2]);
    Case::single(11, "Squeeze", &[&x], &[], &[int_list("axes", &[-2])]).counts_in(&[1, 3, 2]);
    Case::single(13, "Squeeze", &[&x], &[], &[]).counts_in(&[3, 2]);
    Case::single(13, "Squeeze", &[&x], &[&list(&[1])], &[]).fails_with("not have extent 1");
    Case::single(13, "Flatten", &[&x], &[], &[int("axis", -1)]).counts_in(&[3, 2]);
    Case::single(13, "Flatten", &[&x], &[], &[int("axis", 4)]).counts_in(&[6, 1]);
    let x = counting(&[3, 2]);
    Case::single(11, "Unsqueeze", &[&x], &[], &[int_list("axes", &[1])]).counts_in(&[3, 1, 2]);
    Case::single(13, "Unsqueeze", &[&x], &[&list(&[-1, 0])], &[]).counts_in(&[1, 3, 2, 1]);
}

#[test]
fn transpose_reverses_by_default() {
    let transpose = |shape: &[usize], attributes: &[_]| {
        Case::single(13, "Transpose", &[&counting(shape)], &[], attributes)
    };
    transpose(&[2, 3], &[]).gives(&[3, 2], &[0., 3., 1., 4., 2., 5.]);
    transpose(&[1, 2, 2], &[int_list("perm", &[2, 0, 1])]).gives(&[2, 1, 2], &[0., 2., 1., 3.]);
    transpose(&[2, 3], &[int_list("perm", &[0])]).fails_with("not a permutation");
}

fn slice(start: i64, end: i64, step: i64) -> Case {
    let [start, end, axis, step] = [start, end, -1, step].map(|value| list(&[value]));
    Case::single(13, "Slice", &[&counting(&[1, 5])], &[&start, &end, &axis, &step], &[])
}

#[test]
fn slices_clamp_as_the_specification_says() {
    slice(1, i64::MAX, 2).gives(&[1, 2], &[1., 3.]);
    slice(-1, i64::MIN, -1).gives(&[1, 5], &[4., 3., 2., 1., 0.]);
    slice(100, 0, -3).gives(&[1, 2], &[4., 1.]);
    slice(-100, i64::MIN, i64::MIN).gives(&[1, 1], &[0.]);
    slice(0, 3, 0).fails_with("a step is 0");
    let bounds = [int_list("starts", &[1, 1]), int_list("ends", &[2, 9])];
    Case::single(9, "Slice", &[&counting(&[2, 3])], &[], &bounds).gives(&[1, 2], &[4., 5.]);
}

#[test]
fn gather_takes_any_axis() {
    let (table, axis) = (counting(&[2, 3]), [int("axis", -1)]);
    Case::single(13, "Gather", &[&table, &ints(&[1, 2], &[-1, 0])], &[], &axis)
        .gives(&[2, 1, 2], &[2., 0., 5., 3.]);
    Case::single(13, "Gather", &[&table], &[&ints(&[], &[1])], &[]).gives(&[3], &[3., 4., 5.]);
    Case::single(13, "Gather", &[&table], &[&list(&[2])], &[])
        .fails_with("index 2 is out of range");
}

#[test]
fn concat_skips_empty_operands() {
    let (a, b, axis) = (counting(&[2, 1]), counting(&[2, 2]), [int("axis", -1)]);
    Case::single(13, "Concat", &[&a, &b], &[&counting(&[2, 0])], &axis)
        .gives(&[2, 3], &[0., 0., 1., 1., 2., 3.]);
    Case::single(13, "Concat", &[&a, &counting(&[2])], &[], &axis).fails_with("cannot join");
}

#[test]
fn shape_takes_a_range_of_axes() {
    let range = [int("start", -2), int("end", 9)];
    let case = Case::single(15, "Shape", &[&counting(&[2, 3, 4])], &[], &range);
    assert_eq!(case.outputs(), [list(&[3, 4])]);
}

#[test]
fn constants_come_in_every_numeric_form() {
    let constant = |attribute| Case::single(13, "Constant", &[], &[], &[attribute]);
    constant(float("value_float", 2.5)).gives(&[], &[2.5]);
    constant(int("value_int", 7)).gives(&[], &[7.]);
    constant(int_list("value_ints", &Vec::from_iter(0..300))).counts_in(&[300]);
    constant(Attribute {
        floats: vec![0., 1.],
        ..attribute("value_floats", AttributeType::Floats)
    })
    .counts_in(&[2]);
    let t = Some(raw("", &counting(&[20, 20])));
    let large = constant(Attribute { t, ..attribute("value", AttributeType::Tensor) });
    large.counts_in(&[20, 20]);
    assert_eq!(mnemonics(&large.import()), ["weight"]);
    constant(text("value_string", "a")).fails_with("\"value_string\" is not supported");
}

#[test]
fn shape_arithmetic_folds_away_and_names_remain() {
    let mut case = Case::new(13)
        .input("x", &counting(&[2, 3, 4]))
        .initializer(raw("one", &list(&[1])))
        .initializer(raw("two", &list(&[2])))
        .initializer(raw("rest", &list(&[-1])))
        .node("Shape", "x", "shape", &[])
        .node("Slice", "shape,one,one", "nothing", &[])
        .node("Gather", "shape,two", "last", &[])
        .node("Div", "last,two", "half", &[])
        .node("Concat", "nothing,rest,half", "target", &[int("axis", 0)])
        .node("Reshape", "x,target", "pairs", &[])
        .node("Relu", "pairs", "y", &[]);
    case.graph.node[6].name = "activation".into();
    case.counts_in(&[12, 2]);
    let graph = case.import();
    assert_eq!(mnemonics(&graph), ["reshape", "relu"]);
    let locations: Vec<_> = graph.nodes().iter().map(|node| node.location.clone()).collect();
    assert_eq!(locations, ["x", "pairs", "activation"].map(|name| Location::Name(name.into())));
}

#[test]
fn large_work_on_weights_stays_but_can_still_give_a_shape() {
    let weights = || {
        Case::new(13).initializer(raw("w", &counting(&[400]))).node(
            "Cast",
            "w",
            "whole",
            &[int("to", 7)],
        )
    };
    assert_eq!(
        mnemonics(&weights().node("Identity", "whole", "y", &[]).import()),
        ["weight", "cast"]
    );
    weights()
        .input("x", &counting(&[6]))
        .initializer(raw("picks", &list(&[3, 2])))
        .node("Gather", "whole,picks", "shape", &[])
        .node("Reshape", "x,shape", "y", &[])
        .counts_in(&[3, 2]);
}

#[test]
fn an_index_past_its_own_axis_does_not_reach_the_next_row() {
    let gather = |at| Case::single(13, "GatherND", &[&counting(&[2, 3])], &[&list(at)], &[]);
    gather(&[1, -1]).gives(&[], &[5.]);
    gather(&[0, 3]).fails_with("out of range");
}

fn one_hot(opset: i64, indices: &[i64], values: [f32; 2], attributes: &[Attribute]) -> Case {
    let constants = [&ints(&[], &[3]), &floats(&[2], &values)];
    Case::single(opset, "OneHot", &[&list(indices)], &constants, attributes)
}

#[test]
fn one_hot_wraps_negative_indices_from_opset_11() {
    let in_opset = |opset| one_hot(opset, &[0, -1, 3, -4], [0., 1.], &[]);
    in_opset(11).gives(&[4, 3], &[1., 0., 0., 0., 0., 1., 0., 0., 0., 0., 0., 0.]);
    in_opset(9).gives(&[4, 3], &[1., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0., 0.]);
}

#[test]
fn one_hot_takes_any_axis() {
    for axis in [0, -2] {
        one_hot(11, &[2, 0], [5., 9.], &[int("axis", axis)])
            .gives(&[3, 2], &[5., 9., 5., 5., 9., 5.]);
    }
}
