//! Rewrites never make a model slower, nor stop it fitting.

use crate::fuzz::case::Case;
use crate::random_graphs::seeds;
use crate::support::{self, compile, module_of};
use ipu_nn::{Binary, DType, Graph, Location, NodeId, Op, Output, Tensor, TensorType};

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
        let product = Op::contract("ab,bc->ac".parse().unwrap());
        let y = push(&mut graph, product, &[x, weight]);
        push(&mut graph, Op::Binary(Binary::Add), &[y, bias])
    });
    let contract = |axes: &str| Op::contract(axes.parse().unwrap());
    let mixed = push(&mut graph, contract("ab,ac->bc"), &[k, v]);
    let node = push(&mut graph, contract("ab,bc->ac"), &[q, mixed]);
    graph.outputs.push(Output { name: "y".into(), node });
    graph
}

fn cycles(graph: &Graph, options: &str) -> Option<u64> {
    support::cycles(module_of(graph), options)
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
fn a_last_axis_of_two_need_not_double_its_tensors() {
    let mut graph = Graph::default();
    let operands = ["a", "b"].map(|name| input(&mut graph, name, &[64, 64, 1, 2]));
    let node = push(&mut graph, Op::Binary(Binary::Mul), &operands);
    graph.outputs.push(Output { name: "y".into(), node });
    let logical = 3 * graph[node].ty.bytes() as u64 / 4;
    let usage = |options: &str| compile(module_of(&graph), options).unwrap().verify().unwrap();
    assert_eq!(usage("tiles=4 host-layout=packed").tensors, logical);
    // A plain host's rows arrive padded, and the fastest plan leaves them so.
    let fastest = usage("tiles=4");
    assert!(fastest.tensors <= 2 * logical);
    assert!(usage(&format!("tiles=4 budget={}", fastest.all - 1)).tensors < 2 * logical);
}

#[test]
fn with_merged_products_more_memory_never_costs_cycles() {
    let graph = three_products(64);
    let at = |budget: u64| cycles(&graph, &format!("tiles=16 budget={budget}"));
    let found: Vec<_> = [19, 20, 21, 22, 24, 64, 200, 574]
        .into_iter()
        .filter_map(|kibibytes| at(kibibytes << 10))
        .collect();
    assert!(found.len() > 3 && found.is_sorted_by(|a, b| a >= b), "{found:?}");
}

#[test]
fn a_random_graph_is_no_slower_and_fits_no_worse_for_its_rewrites() {
    let mut faster = 0;
    for seed in seeds() {
        let case = Case::random(seed);
        let [rewritten, plain] = ["", "disable=all"].map(|it| case.cycles(it).unwrap_or(u64::MAX));
        assert!(rewritten <= plain, "seed {seed}: {rewritten} cycles after {plain}");
        faster += usize::from(rewritten < plain);
    }
    assert!(seeds().count() < 100 || 10 * faster > seeds().count(), "{faster} are faster");
}
