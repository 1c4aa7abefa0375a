use super::{Over, cut};
use ipu_nn::{Binary, DType, Graph, Location, NodeId, Op, Output, Tensor, TensorType};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// With a mask that hides whole rows, and the whole of a first block of keys.
fn attention(rng: &mut ChaCha8Rng) -> (Graph, Vec<Tensor>) {
    let [heads, queries, keys, width] =
        [2..4, 33..50, 65..110, 1..8].map(|it| rng.random_range(it));
    let (mut graph, mut inputs) = (Graph::default(), Vec::new());
    let mut input = |shape: &[usize], value: &mut dyn FnMut(usize) -> f32| {
        let ty = TensorType::new(DType::F32, shape);
        inputs
            .push(Tensor::from_f32(ty.clone(), &(0..ty.elements()).map(value).collect::<Vec<_>>()));
        graph
            .push(Op::Input { name: inputs.len().to_string(), ty }, &[], &Location::Unknown)
            .unwrap()
    };
    let [q, k, v] = [queries, keys, keys]
        .map(|length| input(&[length, heads, width], &mut |_| rng.random_range(-3.0..3.0)));
    let is_hidden = |at: usize| at / keys == 1 || at / keys == 2 && at % keys < 64 || at % 7 == 3;
    let mask =
        input(&[queries, keys], &mut |at| if is_hidden(at) { f32::NEG_INFINITY } else { 0.0 });
    let mut push = |op, operands: &[NodeId]| graph.push(op, operands, &Location::Unknown).unwrap();
    let contract = |axes: &str| Op::contract(axes.parse().unwrap());
    let mut scores = push(contract("qhd,khd->hqk"), &[q, k]);
    if rng.random_ratio(3, 4) {
        scores = push(Op::Binary(Binary::Add), &[mask, scores]);
    }
    let shares = push(Softmax { axis: 2, masked: rng.random() }.into_op(), &[scores]);
    let result = ["hqd", "qhd", "dqh"].choose(rng).unwrap();
    let node = match rng.random() {
        true => push(contract(&format!("hqk,khd->{result}")), &[shares, v]),
        false => push(contract(&format!("khd,hqk->{result}")), &[v, shares]),
    };
    graph.outputs.push(Output { name: "y".into(), node });
    (graph, inputs)
}

#[test]
fn every_way_gives_the_same_result_with_smaller_scores() {
    let largest = |graph: &Graph| graph.nodes().iter().map(|node| node.ty.elements()).max();
    for seed in 0..24 {
        let (graph, inputs) = attention(&mut ChaCha8Rng::seed_from_u64(seed));
        let run = |graph: &Graph| ipu_reference::run(graph, &inputs).unwrap()[0].to_f32();
        for over in [Over::Heads, Over::Queries, Over::Keys] {
            let pieces = cut(&graph, over, 0).unwrap().unwrap();
            assert!(largest(&pieces) < largest(&graph), "seed {seed} over {over:?}");
            for (a, b) in run(&pieces).into_iter().zip(run(&graph)) {
                let agrees = (a - b).abs() < 1e-5 || a.is_nan() && b.is_nan();
                assert!(agrees, "seed {seed} over {over:?}: {a} is not {b}");
            }
        }
        assert_eq!(cut(&graph, Over::Keys, usize::MAX).unwrap(), None);
    }
}
