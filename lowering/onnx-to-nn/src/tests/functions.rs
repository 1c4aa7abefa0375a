use super::support::*;
use crate::proto::{Attribute, AttributeType, FunctionProto, NodeProto, OperatorSetId};

/// A function from `a` and `b` to `c`.
fn function(name: &str, node: Vec<NodeProto>) -> FunctionProto {
    let (input, output) = (vec!["a".into(), "b".into()], vec!["c".into()]);
    FunctionProto { name: name.into(), input, output, node, ..Default::default() }
}

fn calling(functions: Vec<FunctionProto>, attributes: &[Attribute]) -> Case {
    let case = Case::new(13).input("a", &floats(&[2], &[-10., 1.]));
    let mut case = case.node(&functions[0].name, "a", "y", attributes);
    case.functions = functions;
    case
}

#[test]
fn each_call_has_values_of_its_own() {
    let square = function("square", vec![node("Mul", "a,a", "c", &[])]);
    let body = vec![node("square", "a", "t", &[]), node("square", "t", "c", &[])];
    calling(vec![function("fourth", body), square], &[]).gives(&[2], &[1e4, 1.]);
}

#[test]
fn attributes_come_from_the_call_or_its_defaults_or_the_op() {
    let alpha =
        Attribute { ref_attr_name: "leak".into(), ..attribute("alpha", AttributeType::Float) };
    let mut leaky = function("leaky", vec![node("LeakyRelu", "a", "c", &[alpha])]);
    leaky.attribute.push("leak".into());
    calling(vec![leaky.clone()], &[]).gives(&[2], &[-0.1, 1.]);
    leaky.defaults.push(float("leak", 0.2));
    calling(vec![leaky.clone()], &[]).gives(&[2], &[-2., 1.]);
    calling(vec![leaky.clone()], &[float("leak", 0.5)]).gives(&[2], &[-5., 1.]);
    calling(vec![leaky], &[float("leek", 0.5)]).fails_with("leaky has no attribute \"leek\"");
}

#[test]
fn an_operand_that_is_left_out_stays_so_and_a_body_has_its_own_opset() {
    calling(vec![function("f", vec![node("Clip", "a,b", "c", &[])])], &[]).gives(&[2], &[-10., 1.]);
    let mut old = function("f", vec![node("Clip", "a", "c", &[float("min", 0.)])]);
    calling(vec![old.clone()], &[]).fails_with("\"y/c\": Clip: the attribute \"min\"");
    old.opset_import.push(OperatorSetId { domain: String::new(), version: 10 });
    calling(vec![old], &[]).gives(&[2], &[0., 1.]);
}

/// Each of `depth` functions calls the next `calls` times.
fn nested(depth: usize, calls: usize) -> Case {
    let level = |level: usize| {
        let callee = if level + 1 < depth { format!("f{}", level + 1) } else { "Relu".into() };
        let call = |index| node(&callee, "a", &"c".repeat(index), &[]);
        function(&format!("f{level}"), (1..=calls).map(call).collect())
    };
    calling((0..depth).map(level).collect(), &[])
}

#[test]
fn recursion_depth_and_growth_are_refused() {
    let calls = |name: &str, callee| function(name, vec![node(callee, "a", "c", &[])]);
    calling(vec![calls("f", "g"), calls("g", "f")], &[]).fails_with("the function f calls itself");
    calling(vec![calls("f", "Relu"); 2], &[]).fails_with("\"f\": the function is defined twice");
    calling(vec![calls("f", "Unique")], &[]).fails_with("unsupported ops: Unique (1)");
    nested(64, 1).gives(&[2], &[0., 1.]);
    nested(65, 1).fails_with("functions nest more than 64 deep");
    nested(5000, 1).fails_with("functions nest more than 64 deep");
    nested(60, 4).fails_with("stand for more than 1048576 nodes");
}
