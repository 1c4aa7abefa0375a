//! The finder of identical layers, against a checker that takes its guarantees one by one.

use ipu_nn::{
    Binary, DType, F8Format, Graph, Location, NodeId, Op, Output, Repeat, Tensor, TensorType,
    Unary, Weight,
};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng as Rng;

/// Builds graphs of square f16 matrices.
#[derive(Default)]
struct Builder(Graph);

fn square() -> TensorType {
    TensorType::new(DType::F16, [8, 8])
}

impl Builder {
    fn push(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        self.0.push(op, operands, &Location::Unknown).unwrap()
    }

    fn input(&mut self, name: &str) -> NodeId {
        self.push(Op::Input { name: name.into(), ty: square() }, &[])
    }

    fn weight(&mut self) -> NodeId {
        let offset = self.0.nodes().len() as u64;
        let weight = Weight {
            file: "w".into(),
            offset,
            varint_bytes: None,
            stored_as: None,
            hash: 0,
            ty: square(),
        };
        self.push(Op::Weight(weight), &[])
    }

    fn scalar(&mut self, value: f32) -> NodeId {
        self.push(Op::Constant(Tensor::from_f32(TensorType::new(DType::F16, []), &[value])), &[])
    }

    fn dense(&mut self, x: NodeId, scale: Option<i8>) -> NodeId {
        let mut operands = [x, self.weight()];
        if let Some(scale) = scale {
            let cast = Op::Cast(DType::F8 { format: F8Format::E4M3, scale });
            operands = operands.map(|operand| self.push(cast.clone(), &[operand]));
        }
        self.push(Op::contract("mk,kn->mn".parse().unwrap()), &operands)
    }

    fn block(&mut self, x: NodeId, function: Unary, scale: Option<i8>) -> NodeId {
        let hidden = self.dense(x, scale);
        let active = self.push(Op::Unary(function), &[hidden]);
        self.dense(active, scale.map(|scale| scale - 1))
    }

    fn finish(mut self, outputs: &[NodeId]) -> Graph {
        let named = |(index, &node)| Output { name: format!("y{index}"), node };
        self.0.outputs = outputs.iter().enumerate().map(named).collect();
        self.0
    }
}

/// The trips and the period of each repeat, which must keep every guarantee.
fn checked_shapes(graph: &Graph) -> Vec<(usize, usize)> {
    let repeats = graph.repeats();
    let all = repeats.iter().flat_map(|repeat| repeat.trips.concat()).collect_vec();
    assert!(all.is_sorted_by(|a, b| a < b), "the repeats overlap, or are out of order");
    repeats.iter().for_each(|repeat| check(graph, repeat));
    repeats.iter().map(|repeat| (repeat.trips.len(), repeat.trips[0].len())).collect()
}

fn check(graph: &Graph, Repeat { trips }: &Repeat) {
    let (known, all) = (graph.known_ahead(), trips.concat());
    assert!(trips.len() >= 2 && trips.iter().map(Vec::len).all_equal());
    let between = (all[0]..=all[all.len() - 1]).filter(|&id| !known[id]);
    assert_eq!(between.collect_vec(), all);

    let ty = |id: NodeId| (graph[id].ty.dtype.unscaled(), &graph[id].ty.shape);
    let op = |id: NodeId| match &graph[id].op {
        Op::Cast(dtype) => Op::Cast(dtype.unscaled()),
        op => op.clone(),
    };
    let column = |index: usize| trips.iter().map(|trip| trip[index]).collect_vec();
    let columns = (0..trips[0].len()).map(column).collect_vec();
    for ops in &columns {
        assert!(ops.iter().map(|&id| (op(id), ty(id), graph[id].operands.len())).all_equal());
        for slot in 0..graph[ops[0]].operands.len() {
            let read = ops.iter().map(|&id| graph[id].operands[slot]).collect_vec();
            assert!(read.iter().map(|&id| ty(id)).all_equal());
            let is_allowed = if read.iter().all(|&id| known[id]) {
                graph[read[0]].ty.elements() > 1 || read.iter().map(|&id| op(id)).all_equal()
            } else if read[0] < all[0] {
                read.iter().all_equal() || columns.iter().any(|from| from.starts_with(&read[1..]))
            } else {
                columns.contains(&read)
            };
            assert!(is_allowed, "{ops:?} read {read:?}");
        }
    }
    let after = graph.nodes()[all[all.len() - 1] + 1..].iter().flat_map(|node| &node.operands);
    let early = trips[..trips.len() - 1].concat();
    assert!(!after.chain(graph.outputs.iter().map(|it| &it.node)).any(|id| early.contains(id)));
}

/// A random layer, as the kind of each op and its operands among the values so far.
fn random_layer(rng: &mut Rng, given: usize) -> Vec<(u8, usize, usize)> {
    let op = |index: usize| {
        let kind = if index == 0 { rng.random_range(0..2) } else { rng.random_range(0..6) };
        (kind, given + index - 1, rng.random_range(0..given + index))
    };
    (0..7).map(op).collect_vec()[..rng.random_range(1..=7)].to_vec()
}

#[test]
fn random_layers_are_found_and_no_near_miss_is() {
    for seed in 0..1500 {
        let (rng, mut b) = (&mut Rng::seed_from_u64(seed), Builder::default());
        let [mask, mut side, mut x] = ["mask", "side", "x"].map(|name| b.input(name));
        let (layer, trips) = (random_layer(rng, 3), rng.random_range(2..7));
        let side_from = rng.random_range(3..3 + layer.len());
        let has_flaws = seed % 3 != 0;
        let mut outputs = Vec::new();
        for _ in 0..trips {
            let mut values = vec![mask, side, x];
            for &(kind, first, second) in &layer {
                let mut is_flawed = || has_flaws && rng.random_ratio(1, 25);
                let [other_wire, other_op, escapes] = [(); 3].map(|()| is_flawed());
                let second = if other_wire { rng.random_range(0..values.len()) } else { second };
                let (first, second) = (values[first], values[second]);
                values.push(match kind {
                    0 => b.dense(first, None),
                    1 => b.dense(first, Some(rng.random_range(-8..0))),
                    2 => {
                        b.push(Op::Unary(if other_op { Unary::Erf } else { Unary::Relu }), &[first])
                    }
                    3 => {
                        let factor = b.scalar(if other_op { 3.0 } else { 2.0 });
                        b.push(Op::Binary(Binary::Mul), &[first, factor])
                    }
                    _ => b.push(Op::Binary(Binary::Add), &[first, second]),
                });
                outputs.extend(values.last().filter(|_| escapes));
            }
            (side, x) = (values[side_from], values[values.len() - 1]);
        }
        outputs.push(x);
        let graph = b.finish(&outputs);
        let covered: usize = checked_shapes(&graph).iter().map(|(trips, ops)| trips * ops).sum();
        let all = graph.known_ahead().iter().filter(|is_known| !**is_known).count() - 3;
        assert!(has_flaws || covered == all, "seed {seed}: {covered} of {all} ops repeat");
        checked_shapes(&graph.ordered_for_repeats());
    }
}

#[test]
fn f8_blocks_repeat_whatever_their_scales() {
    let mut b = Builder::default();
    let x = b.input("x");
    let y = (0..3).fold(x, |x, layer| b.block(x, Unary::Gelu, Some(-layer)));
    assert_eq!(checked_shapes(&b.finish(&[y])), [(3, 5)]);
}

#[test]
fn a_layer_that_differs_stays_outside() {
    use Unary::{Gelu, Relu};
    let mut b = Builder::default();
    let x = b.input("x");
    let functions = [Gelu, Gelu, Gelu, Relu, Gelu, Gelu];
    let y = functions.into_iter().fold(x, |x, function| b.block(x, function, None));
    assert_eq!(checked_shapes(&b.finish(&[y])), [(3, 3), (2, 3)]);
}

#[test]
fn a_mask_that_the_first_layer_computes_is_moved_ahead() {
    let mut b = Builder::default();
    let [mut x, raw] = ["x", "mask"].map(|name| b.input(name));
    let mut mask = None;
    for _ in 0..2 {
        let scores = b.dense(x, None);
        let mask = *mask.get_or_insert_with(|| b.push(Op::Unary(Unary::Tanh), &[raw]));
        x = b.push(Op::Binary(Binary::Add), &[scores, mask]);
    }
    let graph = b.finish(&[x]);
    assert_eq!(checked_shapes(&graph), []);
    assert_eq!(checked_shapes(&graph.ordered_for_repeats()), [(2, 2)]);
}

#[test]
fn a_short_elementwise_chain_is_left_to_fusion_and_a_long_one_is_not() {
    for (length, expected) in [(8, vec![]), (20_000, vec![(20_000, 1)])] {
        let mut b = Builder::default();
        let x = b.input("x");
        let y = (0..length).fold(x, |x, _| b.push(Op::Unary(Unary::Tanh), &[x]));
        let found = b.finish(&[y]).repeats();
        let shapes = found.iter().map(|it| (it.trips.len(), it.trips[0].len())).collect_vec();
        assert_eq!(shapes, expected);
    }
}
