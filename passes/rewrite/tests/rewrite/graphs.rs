//! Whole graphs: transformers, random ones, and the limits.

use crate::support::{Builder, checked, checked_with, rewrite, run_time_ops, without};
use ipu_nn::Binary::{Add, Div, Mul, Sub};
use ipu_nn::{Graph, NodeId, Op, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;
use ipu_rewrite::{Options, Stop};
use rand::{RngExt, seq::IndexedRandom, seq::SliceRandom};

#[derive(Clone, Copy, Debug)]
struct Encoder {
    batch: usize,
    length: usize,
    heads: usize,
    /// Products see two axes, as Gemm needs.
    flattens: bool,
}

const SMALL: Encoder = Encoder { batch: 2, length: 5, heads: 2, flattens: false };
const HEAD_WIDTH: usize = 3;

impl Encoder {
    fn build(self, layers: usize) -> Graph {
        let mut b = Builder::new(0);
        let x = b.input(&[self.batch, self.length, self.heads * HEAD_WIDTH]);
        let y = (0..layers).fold(x, |x, _| self.layer(&mut b, x));
        b.finish(&[y])
    }

    fn linear(self, b: &mut Builder, x: NodeId, width: usize) -> NodeId {
        if !self.flattens {
            return b.linear(x, width);
        }
        let flat = b.reshape(x, &[self.batch * self.length, b.shape(x)[2]]);
        let y = b.linear(flat, width);
        b.reshape(y, &[self.batch, self.length, width])
    }

    fn layer(self, b: &mut Builder, x: NodeId) -> NodeId {
        let width = self.heads * HEAD_WIDTH;
        let [q, k, v] = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]].map(|order| {
            let y = self.linear(b, x, width);
            let y = b.reshape(y, &[self.batch, self.length, self.heads, HEAD_WIDTH]);
            b.transpose(y, &order)
        });
        let y = b.contract("abcd,abde->abce", q, k);
        let y = b.with_scalar(Div, y, 8.0);
        let y = b.push(Softmax::along(3).into_op(), &[y]);
        let y = b.contract("abcd,abde->abce", y, v);
        let y = b.transpose(y, &[0, 2, 1, 3]);
        let y = b.reshape(y, &[self.batch, self.length, width]);
        let y = self.linear(b, y, width);
        let y = b.binary(Add, y, x);
        let x = b.layer_norm(y, &[Mul, Add]);
        let y = self.linear(b, x, 2 * width);
        let y = b.gelu(y);
        let y = self.linear(b, y, width);
        let y = b.binary(Add, y, x);
        b.layer_norm(y, &[Mul, Add])
    }
}

#[test]
fn an_encoder_keeps_its_order_and_loses_all_movement() {
    let layer = "contract add contract add contract add contract softmax contract \
                 contract add add layer_norm contract add gelu contract add add layer_norm";
    let layer: Vec<_> = layer.split(' ').collect();
    for (batch, length) in [(1, 1), (2, 1), (1, 5), (3, 3)] {
        for (heads, flattens) in [(1, false), (3, false), (1, true), (3, true)] {
            let encoder = Encoder { batch, length, heads, flattens };
            let (rewritten, report) = checked(&encoder.build(2), 1e-4);
            assert_eq!(run_time_ops(&rewritten), layer.repeat(2), "{encoder:?}");
            assert_eq!(report.stop, Stop::Saturated, "{encoder:?}");
        }
    }
}

#[test]
fn a_flatten_that_is_its_operands_only_user_still_cancels() {
    for [batch, length, heads] in [[1, 1, 1], [1, 4, 1], [2, 3, 2]] {
        let mut b = Builder::new(0);
        let x = b.input(&[batch, length, 6]);
        let x = b.linear(x, 6);
        let x = b.unary(Unary::Relu, x);
        let flat = b.reshape(x, &[batch * length, 6]);
        let outputs = [(); 3].map(|()| {
            let y = b.linear(flat, heads * HEAD_WIDTH);
            b.reshape(y, &[batch, length, heads, HEAD_WIDTH])
        });
        let ops = run_time_ops(&checked(&b.finish(&outputs), 0.0).0);
        assert!(!ops.contains(&"reshape"), "{ops:?}");
    }
}

#[test]
fn ops_keep_the_names_of_those_they_replace() {
    let graph = SMALL.build(1);
    let (rewritten, _) = checked(&graph, 1e-4);
    let contractions = |graph: &Graph| {
        let nodes = graph.nodes().iter().filter(|node| matches!(node.op, Op::Contract { .. }));
        nodes.map(|node| node.location.clone()).collect::<Vec<_>>()
    };
    assert_eq!(contractions(&rewritten), contractions(&graph));
    let [before, after] = [&graph, &rewritten].map(|graph| &graph[graph.outputs[0].node]);
    assert_eq!((after.op.mnemonic(), &after.location), ("layer_norm", &before.location));
}

#[test]
fn work_grows_linearly_with_depth() {
    let report = |layers| rewrite(&SMALL.build(layers), &Options::default()).unwrap().1;
    let (small, large) = (report(6), report(60));
    assert_eq!((large.stop, large.iterations), (Stop::Saturated, small.iterations));
    assert!(large.nodes <= 10 * small.nodes);
}

#[test]
fn the_result_is_the_same_on_every_thread() {
    let graph = SMALL.build(2);
    let run = || rewrite(&graph, &Options::default()).unwrap();
    std::thread::scope(|scope| {
        for thread in [(); 4].map(|()| scope.spawn(run)) {
            assert_eq!(thread.join().unwrap(), run());
        }
    });
}

#[test]
fn any_node_limit_gives_a_valid_graph() {
    let graph = SMALL.build(1);
    for limit in (0..checked(&graph, 1e-4).1.nodes - 20).step_by(7) {
        let options = Options { max_nodes: Some(limit), ..Options::default() };
        assert_eq!(checked_with(&graph, &options, 1e-4).1.stop, Stop::NodeLimit);
    }
}

#[test]
fn one_rule_can_be_disabled_by_name() {
    let ops = run_time_ops(&checked_with(&SMALL.build(1), &without("gelu"), 1e-4).0);
    assert!(ops.contains(&"erf") && ops.contains(&"layer_norm"));
    let error = rewrite(&SMALL.build(1), &without("gleu")).unwrap_err();
    assert!(error.message.contains("\"gleu\"") && error.message.contains("gelu"), "{error}");
}

#[test]
fn a_product_is_not_repeated_to_save_a_transpose() {
    for [m, k, n] in [[2, 1, 3], [4, 4, 4], [64, 1, 64], [64, 64, 64]] {
        let mut b = Builder::new(0);
        let (x, y) = (b.input(&[m, k]), b.input(&[k, n]));
        let product = b.contract("ab,bc->ac", x, y);
        let transposed = b.transpose(product, &[1, 0]);
        let graph = b.finish(&[product, transposed]);
        assert_eq!(checked(&graph, 0.0).0, graph);
    }
}

#[test]
fn transposes_that_cancel_leave_the_input_and_unused_inputs_stay() {
    let mut b = Builder::new(0);
    let [_, x, _] = [(); 3].map(|()| b.input(&[2, 3]));
    let once = b.transpose(x, &[1, 0]);
    let twice = b.transpose(once, &[1, 0]);
    let (rewritten, _) = checked(&b.finish(&[twice, x]), 0.0);
    assert_eq!((rewritten.nodes().len(), rewritten.outputs[0].node), (3, x));
}

#[test]
fn a_wide_layer_norm_gets_its_ones_from_several_constants() {
    let mut b = Builder::new(0);
    let x = b.input(&[2, 701]);
    let y = b.normalise(x);
    assert_eq!(run_time_ops(&checked(&b.finish(&[y]), 1e-5).0), ["layer_norm"]);
}

#[test]
fn long_chains_need_no_deep_stack() {
    let mut b = Builder::new(0);
    let x = b.input(&[2, 3]);
    let y = (0..20_000).fold(x, |y, _| b.unary(Unary::Tanh, y));
    let y = (0..301).fold(y, |y, _| b.transpose(y, &[1, 0]));
    let ops = run_time_ops(&checked(&b.finish(&[y]), 0.0).0);
    assert_eq!(ops[20_000..], ["transpose"]);
}

/// A shape with as many elements as `shape`, and often some unit axes.
fn regrouped(b: &mut Builder, shape: &[usize]) -> Vec<usize> {
    let mut factors = Vec::new();
    for &extent in shape {
        let first = (2..extent).find(|factor| extent % factor == 0).unwrap_or(1);
        factors.extend([first, extent / first]);
    }
    if b.rng.random_bool(0.2) {
        factors.shuffle(&mut b.rng);
    }
    let mut regrouped = vec![1];
    for factor in factors {
        if regrouped.len() < 5 && b.rng.random() {
            regrouped.push(1);
        }
        *regrouped.last_mut().unwrap() *= factor;
    }
    regrouped
}

fn random_op(b: &mut Builder, x: NodeId) -> NodeId {
    let shape = b.shape(x);
    let operand = |b: &mut Builder, shape: &[usize]| {
        let fits = shape.iter().product::<usize>() <= 256;
        if fits && b.rng.random_bool(0.7) { b.weight(shape) } else { b.input(shape) }
    };
    match b.rng.random_range(0..8) {
        0..=2 => {
            let shape = regrouped(b, &shape);
            b.reshape(x, &shape)
        }
        3 => {
            let order = b.permutation(shape.len());
            b.transpose(x, &order)
        }
        4 | 5 if shape.len() > 1 => {
            let labels = &"abcde"[..shape.len()];
            let axis = b.rng.random_range(0..shape.len());
            let summed = &labels[axis..=axis];
            let width = b.rng.random_range(1..7);
            let y = operand(b, &[shape[axis], width]);
            b.contract(&format!("{labels},{summed}z->{}", labels.replace(summed, "z")), x, y)
        }
        6 => b.unary(Unary::Relu, x),
        _ => {
            let kept = &shape[b.rng.random_range(0..=shape.len())..];
            let kept: Vec<_> = kept.iter().map(|&it| if b.rng.random() { it } else { 1 }).collect();
            let (y, function) = (operand(b, &kept), *[Add, Sub, Mul].choose(&mut b.rng).unwrap());
            b.binary(function, x, y)
        }
    }
}

#[test]
fn random_graphs_keep_their_values() {
    let mut shortened = 0;
    for seed in 0..1500 {
        println!("seed {seed}");
        let mut b = Builder::new(seed);
        let shape = [(); 3].map(|()| *[1, 2, 3, 4, 6].choose(&mut b.rng).unwrap());
        let mut values = vec![b.input(&shape)];
        for _ in 0..8 {
            let x = *values[values.len().saturating_sub(2)..].choose(&mut b.rng).unwrap();
            values.push(random_op(&mut b, x));
        }
        let graph = b.finish(&values[7..]).pruned();
        let (rewritten, report) = checked(&graph, 1e-5);
        assert_eq!(report.stop, Stop::Saturated);
        shortened += usize::from(run_time_ops(&rewritten).len() < run_time_ops(&graph).len());
    }
    assert!(shortened > 750, "only {shortened} graphs were shortened");
}

#[test]
fn a_chain_of_products_ends_up_in_its_cheapest_order() {
    let mut b = Builder::new(0);
    let [x, y] = [(); 2].map(|()| b.input(&[64, 64]));
    let (square, column) = (b.contract("ab,bc->ac", x, y), b.input(&[64, 1]));
    let result = b.contract("ab,bc->ac", square, column);
    let (rewritten, _) = checked(&b.finish(&[result]), 1e-5);
    assert!(rewritten.nodes()[3..].iter().all(|node| node.ty.shape == [64, 1]));

    let mut b = Builder::new(0);
    let x = b.input(&[3, 2]);
    let y = (0..12).fold(x, |y, _| {
        let weight = b.weight(&[2, 2]);
        b.contract("ab,bc->ac", y, weight)
    });
    let (rewritten, report) = checked(&b.finish(&[y]), 1e-3);
    assert_eq!((run_time_ops(&rewritten), report.stop), (vec!["contract"], Stop::Saturated));
}
