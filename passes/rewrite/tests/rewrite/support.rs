//! A terse way to build graphs, and to compare them.

use ipu_machine::{DEFAULT_TARGET, Target};
use ipu_nn::{
    Binary, DType, Error, Graph, Location, NodeId, Op, Output, Tensor, TensorType, Unary,
};
use ipu_rewrite::{Chip, Options, Report};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;
use std::sync::LazyLock;

pub static TARGET: LazyLock<Target> =
    LazyLock::new(|| Target::named(DEFAULT_TARGET, None).unwrap());

pub fn rewrite(graph: &Graph, options: &Options) -> Result<(Graph, Report), Error> {
    ipu_rewrite::rewrite(graph, options, Chip::whole(&TARGET))
}

pub fn without(rule: &str) -> Options {
    Options { disabled: vec![rule.into()], ..Options::default() }
}

pub struct Builder {
    pub graph: Graph,
    pub rng: ChaCha8Rng,
    pub dtype: DType,
}

impl Builder {
    pub fn new(seed: u64) -> Self {
        Self { graph: Graph::default(), rng: ChaCha8Rng::seed_from_u64(seed), dtype: DType::F32 }
    }

    pub fn push(&mut self, op: Op, operands: &[NodeId]) -> NodeId {
        let name = format!("{}{}", op.mnemonic(), self.graph.nodes().len());
        self.graph.push(op, operands, &Location::Name(name)).unwrap()
    }

    pub fn shape(&self, x: NodeId) -> Vec<usize> {
        self.graph[x].ty.shape.clone()
    }

    pub fn extents<const N: usize>(&mut self) -> [usize; N] {
        [(); N].map(|()| self.rng.random_range(2..5))
    }

    pub fn permutation(&mut self, rank: usize) -> Vec<usize> {
        let mut permutation: Vec<_> = (0..rank).collect();
        permutation.shuffle(&mut self.rng);
        permutation
    }

    pub fn input(&mut self, shape: &[usize]) -> NodeId {
        let name = format!("input{}", self.graph.nodes().len());
        self.push(Op::Input { name, ty: TensorType::new(self.dtype, shape) }, &[])
    }

    pub fn weight(&mut self, shape: &[usize]) -> NodeId {
        let ty = TensorType::new(self.dtype, shape);
        if ty.bytes() > ipu_nn::MAX_INLINE_BYTES {
            let rows: Vec<_> =
                (0..shape[0]).map(|_| self.weight(&[&[1], &shape[1..]].concat())).collect();
            return self.push(Op::Concat { axis: 0 }, &rows);
        }
        let tensor = random_tensor(&ty, &mut self.rng);
        self.push(Op::Constant(tensor), &[])
    }

    pub fn filled(&mut self, shape: &[usize], value: f64) -> NodeId {
        let ty = TensorType::new(self.dtype, shape);
        let values = vec![value as f32; ty.elements()];
        self.push(Op::Constant(Tensor::from_f32(ty, &values)), &[])
    }

    pub fn unary(&mut self, function: Unary, x: NodeId) -> NodeId {
        self.push(Op::Unary(function), &[x])
    }

    /// The operands of a commutative op come in either order.
    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> NodeId {
        let swap = matches!(function, Binary::Add | Binary::Mul) && self.rng.random();
        self.push(Op::Binary(function), &if swap { [b, a] } else { [a, b] })
    }

    pub fn with_scalar(&mut self, function: Binary, x: NodeId, value: f64) -> NodeId {
        let scalar = self.filled(&[], value);
        self.binary(function, x, scalar)
    }

    pub fn transpose(&mut self, x: NodeId, permutation: &[usize]) -> NodeId {
        self.push(Op::Transpose { permutation: permutation.to_vec() }, &[x])
    }

    pub fn reshape(&mut self, x: NodeId, shape: &[usize]) -> NodeId {
        self.push(Op::Reshape { shape: shape.to_vec() }, &[x])
    }

    /// A slice of the last axis.
    pub fn columns(&mut self, x: NodeId, range: std::ops::Range<usize>) -> NodeId {
        let mut shape = self.shape(x);
        let (mut starts, last) = (vec![0; shape.len()], shape.len() - 1);
        (starts[last], shape[last]) = (range.start, range.len());
        self.push(Op::Slice { starts, steps: vec![1; shape.len()], shape }, &[x])
    }

    pub fn contract(&mut self, axes: &str, a: NodeId, b: NodeId) -> NodeId {
        self.push(Op::contract(axes.parse().unwrap()), &[a, b])
    }

    /// `x·W + b` over the last of two or three axes.
    pub fn linear(&mut self, x: NodeId, width: usize) -> NodeId {
        let shape = self.shape(x);
        let (weight, bias) = (self.weight(&[shape[shape.len() - 1], width]), self.weight(&[width]));
        let axes = if shape.len() == 2 { "ab,bc->ac" } else { "abc,cd->abd" };
        let product = self.contract(axes, x, weight);
        self.binary(Binary::Add, product, bias)
    }

    pub fn finish(mut self, outputs: &[NodeId]) -> Graph {
        let output = |(i, &node)| Output { name: format!("output{i}"), node };
        self.graph.outputs = outputs.iter().enumerate().map(output).collect();
        self.graph
    }
}

/// Multiples of 1/4, so that short sums are exact in any order.
fn random_tensor(ty: &TensorType, rng: &mut ChaCha8Rng) -> Tensor {
    let values: Vec<_> =
        (0..ty.elements()).map(|_| rng.random_range(-8..=8) as f32 / 4.0).collect();
    Tensor::from_f32(ty.clone(), &values)
}

/// Rewrites `graph`, and checks that its interface and its results are kept.
pub fn checked_with(graph: &Graph, options: &Options, tolerance: f32) -> (Graph, Report) {
    let (rewritten, report) = rewrite(graph, options).unwrap();
    let interface = |graph: &Graph| {
        let inputs = graph.inputs().map(|(name, id)| (name.to_owned(), graph[id].ty.clone()));
        let outputs = graph.outputs.iter().map(|it| (it.name.clone(), graph[it.node].ty.clone()));
        inputs.chain(outputs).collect::<Vec<_>>()
    };
    assert_eq!(interface(&rewritten), interface(graph));
    assert_eq!(rewritten, rewritten.pruned());
    assert!(rewritten.nodes().iter().all(|node| node.location.name().is_some()));

    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let inputs: Vec<_> =
        graph.inputs().map(|(_, id)| random_tensor(&graph[id].ty, &mut rng)).collect();
    let [expected, found] = [graph, &rewritten].map(|it| ipu_reference::run(it, &inputs).unwrap());
    for (expected, found) in expected.iter().zip(&found) {
        for (a, b) in expected.to_f32().into_iter().zip(found.to_f32()) {
            let is_close = (a - b).abs() <= tolerance * (1.0 + a.abs());
            assert!(a == b || is_close || (a.is_nan() && b.is_nan()), "{a} became {b}");
        }
    }
    (rewritten, report)
}

pub fn checked(graph: &Graph, tolerance: f32) -> (Graph, Report) {
    checked_with(graph, &Options::default(), tolerance)
}

pub fn fired(report: &Report, rule: &str) -> usize {
    report.fired.iter().find(|(name, _)| *name == rule).unwrap().1
}

/// The mnemonics of the ops that run on the chip, in order.
pub fn run_time_ops(graph: &Graph) -> Vec<&'static str> {
    let nodes = graph.nodes().iter().zip(graph.known_ahead());
    let running = nodes.filter(|(node, known)| !known && !node.operands.is_empty());
    running.map(|(node, _)| node.op.mnemonic()).collect()
}
