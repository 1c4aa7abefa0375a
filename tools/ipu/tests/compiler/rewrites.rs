//! Rewrites never make a model slower, nor stop it fitting.

use crate::support::{compile, module_of};
use ipu_nn::{Binary, DType, ErrorKind, Graph, Location, NodeId, Op, Output, Tensor, TensorType};
use ipu_package::Package;

fn push(graph: &mut Graph, op: Op, operands: &[NodeId]) -> NodeId {
    let name = format!("{}{}", op.mnemonic(), graph.nodes().len());
    graph.push(op, operands, &Location::Name(name)).unwrap()
}

fn input(graph: &mut Graph, name: &str, shape: &[usize]) -> NodeId {
    push(graph, Op::Input { name: name.into(), ty: TensorType::new(DType::F16, shape) }, &[])
}

/// Three products of one input, each with a bias, that meet again as attention's do.
fn three_products(rows: usize) -> Graph {
    let mut graph = Graph::default();
    let x = input(&mut graph, "x", &[rows, 16]);
    let [q, k, v] = [1.0, 2.0, 3.0].map(|value| {
        let [weight, bias] = [&[16, 32][..], &[32]].map(|shape| {
            let ty = TensorType::new(DType::F16, shape);
            let values = vec![value; ty.elements()];
            push(&mut graph, Op::Constant(Tensor::from_f32(ty, &values)), &[])
        });
        let product = Op::Contract { axes: "ab,bc->ac".parse().unwrap(), partials: None };
        let y = push(&mut graph, product, &[x, weight]);
        push(&mut graph, Op::Binary(Binary::Add), &[y, bias])
    });
    let contract = |axes: &str| Op::Contract { axes: axes.parse().unwrap(), partials: None };
    let mixed = push(&mut graph, contract("ab,ac->bc"), &[k, v]);
    let node = push(&mut graph, contract("ab,bc->ac"), &[q, mixed]);
    graph.outputs.push(Output { name: "y".into(), node });
    graph
}

fn cycles(graph: &Graph, options: &str) -> Option<u64> {
    match compile(module_of(graph), options) {
        Ok(package) => Some(ipu_simulator::timing(&package).cycles),
        Err(error) if error.kind == ErrorKind::DoesNotFit => None,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn three_products_fit_wherever_they_fit_without_rewrites() {
    let (mut fitting, mut refused) = (0, 0);
    for (rows, tiles) in [(64, 16), (1024, 4), (4096, 4)] {
        let graph = three_products(rows);
        for budget in [16, 24, 48, 96, 192, 256, 384, 574] {
            let options = format!("tiles={tiles} budget={budget}k");
            let Some(plain) = cycles(&graph, &format!("{options} disable=all")) else {
                refused += 1;
                continue;
            };
            let rewritten = cycles(&graph, &options);
            assert!(
                rewritten.is_some_and(|it| it <= plain),
                "{rows} rows, {options}: {rewritten:?} after {plain}"
            );
            fitting += 1;
        }
    }
    assert!(fitting > 0 && refused > 0, "the budgets must straddle the edge");
}

#[test]
fn a_last_axis_of_two_is_padded_to_one_group_and_no_further() {
    let mut graph = Graph::default();
    let operands = ["a", "b"].map(|name| input(&mut graph, name, &[64, 64, 1, 2]));
    let node = push(&mut graph, Op::Binary(Binary::Mul), &operands);
    graph.outputs.push(Output { name: "y".into(), node });
    let package: Package = compile(module_of(&graph), "tiles=4").unwrap();
    let logical = 3 * graph[node].ty.bytes() as u64 / 4;
    assert!(package.verify().unwrap().tensors <= 2 * logical);
}
