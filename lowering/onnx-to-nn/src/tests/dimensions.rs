use super::support::*;

fn relu(shape: &str, dims: &[(&str, usize)]) -> Case {
    let x = floats(&[1, 2], &[-1., 2.]);
    let mut case = Case::new(13).declared_input("x", shape, &x).node("Relu", "x", "y", &[]);
    case.options.dims = dims.iter().map(|&(name, extent)| (name.into(), extent)).collect();
    case
}

fn with_shape(mut case: Case, input: &str, shape: &[usize]) -> Case {
    case.options.shapes.insert(input.into(), shape.into());
    case
}

fn with_example(mut case: Case, shape: &[usize]) -> Case {
    case.options.example_shapes.insert("x".into(), shape.into());
    case
}

#[test]
fn symbols_must_all_be_bound() {
    let shape = "batch,DynamicDimension.0";
    relu(shape, &[]).fails_with("give --dim batch=N --dim DynamicDimension.0=N");
    relu(shape, &[("batch", 1)]).fails_with("give --dim DynamicDimension.0=N");
    relu(shape, &[("batch", 1), ("DynamicDimension.0", 2)]).gives(&[1, 2], &[0., 2.]);
}

#[test]
fn misspelt_names_are_refused() {
    relu("batch,2", &[("bach", 1)])
        .fails_with("--dim bach: the model has no such symbolic dimension; it has batch");
    with_shape(relu("1,2", &[]), "z", &[1, 2]).fails_with("--shape z: the model has no such input");
}

#[test]
fn a_whole_shape_binds_unnamed_dimensions() {
    for shape in ["?,n", "-1,2"] {
        relu(shape, &[]).fails_with("--shape x=");
        with_shape(relu(shape, &[]), "x", &[1, 2]).gives(&[1, 2], &[0., 2.]);
    }
    let mut unranked = relu("", &[]);
    unranked.graph.input[0].ty.as_mut().unwrap().tensor_type.as_mut().unwrap().shape = None;
    unranked.fails_with("of unknown rank");
    with_shape(unranked, "x", &[1, 2]).gives(&[1, 2], &[0., 2.]);
}

#[test]
fn a_whole_shape_must_agree_with_what_is_known() {
    with_shape(relu("?,2", &[]), "x", &[1, 3]).fails_with("[1, 3], but the input is [?, 2]");
    with_shape(relu("?,2", &[]), "x", &[2]).fails_with("[2], but the input is [?, 2]");
    with_shape(relu("n,2", &[("n", 4)]), "x", &[1, 2]).fails_with("[n, 2], n is 4");
}

#[test]
fn examples_bind_only_what_is_left() {
    with_example(relu("n,?", &[("n", 1)]), &[7, 2]).gives(&[1, 2], &[0., 2.]);
    with_example(relu("1,2", &[]), &[9]).gives(&[1, 2], &[0., 2.]);
    with_example(relu("n,2", &[]), &[9]).fails_with("\"x\": the input is [n, 2], but the array");
}

#[test]
fn absurd_extents_are_refused() {
    relu("n,n", &[("n", usize::MAX)]).fails_with("has more than");
}
