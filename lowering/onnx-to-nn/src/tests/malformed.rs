use super::support::*;
use crate::import;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

fn with_input() -> Case {
    Case::new(13).input("x", &counting(&[2]))
}

#[test]
fn files_that_are_not_models_are_named() {
    let case = Case::new(13);
    let error = |bytes: &[u8]| import(&case.write(bytes), &case.options).unwrap_err().to_string();
    assert!(error(b"").ends_with("model.onnx is empty"));
    assert!(error(b"<!DOCTYPE html>").contains("model.onnx is truncated, or is not an ONNX model"));
    assert!(error(&[8, 7]).contains("model.onnx has no graph"));
    let missing = import(&case.folder.path().join("lost.onnx"), &case.options).unwrap_err();
    assert!(missing.message.contains("lost.onnx cannot be read"));
}

#[test]
fn opsets_and_outputs_are_checked() {
    Case::new(5).fails_with("uses opset 5; opsets 6 to 27");
    Case::new(28).fails_with("uses opset 28");
    let mut case = with_input();
    case.graph.output.clear();
    case.fails_with("has no outputs");
}

#[test]
fn unsupported_ops_are_counted_before_dimensions_are_missed() {
    let mut case = Case::new(13)
        .declared_input("x", "n", &counting(&[2]))
        .node("Unique", "x", "a", &[])
        .node("NonZero", "a", "b", &[])
        .node("Unique", "b", "c", &[])
        .node("Relu", "c", "y", &[]);
    case.graph.node[3].domain = "com.example".into();
    case.fails_with("unsupported ops: NonZero (1), Unique (2), com.example.Relu (1)");
}

#[test]
fn values_are_defined_once_and_without_cycles() {
    with_input().fails_with("\"y\": is not defined");
    with_input().node("Add", "x,z", "y", &[]).fails_with("its operand \"z\" is not defined");
    with_input().node("Relu", "x", "x", &[]).fails_with("\"x\": is defined twice");
    with_input().node("Add", "x,z", "y", &[]).node("Relu", "y", "z", &[]).fails_with("a cycle");
}

#[test]
fn nodes_must_have_the_form_of_their_op() {
    with_input().node("Add", "x", "y", &[]).fails_with("\"y\": Add: operand 1 is missing");
    with_input().node("Relu", "x", "y,z", &[]).fails_with("\"z\" is one too many");
    with_input().node("Softmax", "x", "y", &[float("axis", 0.)]).fails_with("have the type Int");
}

#[test]
fn a_deep_model_may_list_its_nodes_backwards() {
    let mut case = with_input().node("Relu", "0", "y", &[]);
    for depth in 0..20_000 {
        case = case.node("Identity", &(depth + 1).to_string(), &depth.to_string(), &[]);
    }
    case.node("Add", "x,x", "20000", &[]).gives(&[2], &[0., 2.]);
}

fn varied() -> Case {
    Case::new(17)
        .input("x", &counting(&[2, 3, 4]))
        .initializer(raw("w", &counting(&[4, 2])))
        .initializer(raw("scale", &counting(&[2])))
        .initializer(raw("first", &list(&[1])))
        .initializer(raw("last", &list(&[-1])))
        .node("MatMul", "x,w", "a", &[])
        .node("LayerNormalization", "a,scale", "b", &[int("axis", 2)])
        .node("Transpose", "b", "c", &[int_list("perm", &[1, 0, 2])])
        .node("Shape", "c", "d", &[int("start", 1)])
        .node("Concat", "last,d", "e", &[int("axis", 0)])
        .node("Reshape", "c,e", "f", &[])
        .node("Slice", "f,last,first,,last", "g", &[])
        .node("Gather", "g,first", "h", &[int("axis", 1)])
        .node("Unsqueeze", "h,first", "i", &[])
        .node("ReduceSum", "i,last", "y", &[int("keepdims", 0)])
}

#[test]
fn every_truncation_is_refused() {
    let case = varied();
    case.import();
    let bytes = case.bytes();
    for length in 0..bytes.len() {
        assert!(import(&case.write(&bytes[..length]), &case.options).is_err(), "{length} bytes");
    }
}

#[test]
fn damaged_bytes_never_cause_a_panic() {
    let (case, mut random) = (varied(), ChaCha8Rng::seed_from_u64(1));
    let mut imported = 0;
    for _ in 0..4000 {
        let mut bytes = case.bytes();
        for _ in 0..random.random_range(1..=3) {
            let at = random.random_range(0..bytes.len());
            bytes[at] ^= 1 << random.random_range(0..8);
        }
        imported += usize::from(import(&case.write(&bytes), &case.options).is_ok());
    }
    assert!((100..3900).contains(&imported), "damage should reach both outcomes: {imported}");
}
