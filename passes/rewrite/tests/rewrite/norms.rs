//! Layer norms that fold into weights, and residual streams that are centred.

use crate::support::{Builder, checked, checked_with, fired, run_time_ops};
use ipu_nn::Binary::{Add, Mul};
use ipu_nn::{DType, NodeId, Op, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::LayerNorm;
use ipu_rewrite::Options;
use rand::RngExt;

pub const WIDTH: usize = 64;
/// For sums of so many terms, which cancel.
pub const TOLERANCE: f32 = 1e-4;

impl Builder {
    pub fn norm(&mut self, x: NodeId) -> NodeId {
        let row = [*self.shape(x).last().unwrap()];
        let operands = [x, self.weight(&row), self.weight(&row)];
        self.push(LayerNorm { epsilon: 0.5 }.into_op(), &operands)
    }

    /// Two products, in random orientations, with or without biases.
    fn branch(&mut self, x: NodeId) -> NodeId {
        let weight = self.weight(&[2, WIDTH, 3]);
        let mut hidden = match self.rng.random() {
            true => self.contract("abc,dce->aebd", x, weight),
            false => self.contract("dce,abc->aebd", weight, x),
        };
        // The last varies along the tokens, so no weight can take it.
        if let Some(shape) = [&[3, 1, 2][..], &[2], &[3, 1]].get(self.rng.random_range(0..4)) {
            let bias = self.weight(shape);
            hidden = self.binary(Add, hidden, bias);
        }
        let hidden = self.with_scalar(Mul, hidden, 1.0 / 32.0);
        let (hidden, weight) = (self.unary(Unary::Tanh, hidden), self.weight(&[WIDTH, 3, 2]));
        let y = self.contract("aebd,ced->abc", hidden, weight);
        let bias = self.weight(&[WIDTH]);
        if self.rng.random_bool(0.8) { self.binary(Add, y, bias) } else { y }
    }

    /// Patches, a class token and positions, as in a vision transformer.
    fn embedding(&mut self) -> NodeId {
        let (pixels, weight) = (self.input(&[1, 5, 2, 1]), self.weight(&[WIDTH, 5]));
        let patches = self.contract("abcd,eb->aecd", pixels, weight);
        let patches = self.reshape(patches, &[1, WIDTH, 2]);
        let parts = [self.weight(&[1, 1, WIDTH]), self.transpose(patches, &[0, 2, 1])];
        let (tokens, positions) =
            (self.push(Op::Concat { axis: 1 }, &parts), self.weight(&[3, WIDTH]));
        self.binary(Add, tokens, positions)
    }

    /// Gives the stream before each layer, and after the last.
    fn pre_norm_stack(&mut self, layers: usize) -> Vec<NodeId> {
        let mut stream = vec![self.embedding()];
        for layer in 0..layers {
            let normal = self.norm(stream[layer]);
            let y = self.branch(normal);
            stream.push(self.binary(Add, stream[layer], y));
        }
        stream
    }
}

#[test]
fn a_stream_is_centred_only_as_far_as_nothing_else_sees_its_mean() {
    for seed in 0..60 {
        let mut b = Builder::new(seed);
        let stream = b.pre_norm_stack(3);
        let mut outputs = vec![b.norm(stream[3])];
        let seen = stream.get(b.rng.random_range(0..8)).copied();
        outputs.extend(seen.map(|x| if b.rng.random() { x } else { b.unary(Unary::Relu, x) }));
        let (_, report) = checked(&b.finish(&outputs), TOLERANCE);
        assert_eq!(fired(&report, "fold-layer-norm"), 3, "seed {seed}");
        assert_eq!(
            fired(&report, "centre-residuals"),
            if seen.is_some() { 0 } else { 3 },
            "seed {seed}"
        );
    }
}

#[test]
fn a_norm_that_is_also_the_residual_folds_if_a_bias_can_take_its_own() {
    let mut folded = 0;
    for seed in 0..40 {
        let mut b = Builder::new(seed);
        let x = b.input(&[2, 3, WIDTH]);
        let normal = b.norm(x);
        let y = b.branch(normal);
        let has_bias = b.graph[y].op == Op::Binary(Add);
        let result = b.binary(Add, y, normal);
        let (_, report) = checked(&b.finish(&[result]), TOLERANCE);
        assert_eq!(fired(&report, "fold-layer-norm"), usize::from(has_bias), "seed {seed}");
        folded += usize::from(has_bias);
    }
    assert!((1..40).contains(&folded));
}

#[test]
fn norms_that_must_stay() {
    type Build = fn(&mut Builder, NodeId) -> Vec<NodeId>;
    let cases: [(&str, DType, usize, Build); 6] = [
        ("a short row", DType::F32, WIDTH - 1, |b, y| vec![b.linear(y, 4)]),
        ("f16 weights", DType::F16, WIDTH, |b, y| vec![b.linear(y, 4)]),
        ("an output", DType::F32, WIDTH, |b, y| vec![b.linear(y, 4), y]),
        ("a product along the tokens", DType::F32, WIDTH, |b, y| {
            let weight = b.weight(&[WIDTH, 4]);
            vec![b.contract("ab,ac->bc", y, weight)]
        }),
        ("a shared weight", DType::F32, WIDTH, |b, y| {
            let (weight, other) = (b.weight(&[WIDTH, 4]), b.input(&[2, WIDTH]));
            [y, other].map(|x| b.contract("ab,bc->ac", x, weight)).into()
        }),
        ("a residual with its own product", DType::F32, WIDTH, |b, y| {
            let product = b.linear(y, WIDTH);
            vec![b.binary(Add, y, product)]
        }),
    ];
    for (why, dtype, width, build) in cases {
        let mut b = Builder::new(0);
        b.dtype = dtype;
        let x = b.input(&[WIDTH, width]);
        let y = b.norm(x);
        let outputs = build(&mut b, y);
        let (rewritten, _) = checked(&b.finish(&outputs), TOLERANCE);
        assert_eq!(run_time_ops(&rewritten)[0], "layer_norm", "{why}");
    }
}

#[test]
fn a_pin_on_the_norm_or_the_bias_keeps_them() {
    let mut b = Builder::new(0);
    let x = b.input(&[2, WIDTH]);
    let normal = b.norm(x);
    let y = b.linear(normal, 4);
    let graph = b.finish(&[y]);
    for name in [format!("layer_norm{normal}"), format!("add{y}")] {
        let options = Options { pinned: vec![name], ..Options::default() };
        let (rewritten, _) = checked_with(&graph, &options, TOLERANCE);
        assert_eq!(run_time_ops(&rewritten), ["layer_norm", "contract", "add"]);
    }
}

#[test]
fn a_wild_scale_or_bias_keeps_the_norms_of_all_like_layers() {
    let wild = [(1e-3, 1.0), (100.0, 1.0), (1.0, -1e9), (1.0, f64::NEG_INFINITY), (1.0, f64::NAN)];
    for (scale, bias) in wild.into_iter().chain([(2.0, 3.0)]) {
        let mut b = Builder::new(0);
        let outputs =
            [(scale, bias, 4), (1.0, 1.0, 4), (1.0, 1.0, 3)].map(|(scale, bias, width)| {
                let operands =
                    [b.input(&[2, WIDTH]), b.filled(&[WIDTH], scale), b.weight(&[WIDTH])];
                let normal = b.push(LayerNorm { epsilon: 0.5 }.into_op(), &operands);
                let (weight, bias) = (b.weight(&[WIDTH, width]), b.filled(&[width], bias));
                let product = b.contract("ab,bc->ac", normal, weight);
                b.binary(Add, product, bias)
            });
        let (_, report) = checked(&b.finish(&outputs), TOLERANCE);
        assert_eq!(
            fired(&report, "fold-layer-norm"),
            if scale == 2.0 { 3 } else { 1 },
            "{scale}, {bias}"
        );
    }
}

#[test]
fn a_fold_that_would_take_a_layer_out_of_its_loop_is_not_made() {
    let mut b = Builder::new(0);
    let mut x = b.input(&[2, WIDTH]);
    let linear = |b: &mut Builder, x, [depth, width]: [usize; 2]| {
        let (weight, bias) = (b.weight(&[depth, width]), b.weight(&[width]));
        let product = b.contract("ab,bc->ac", x, weight);
        b.push(Op::Binary(Add), &[product, bias])
    };
    for _ in 0..3 {
        let hidden = linear(&mut b, x, [WIDTH, 4]);
        let hidden = b.unary(Unary::Tanh, hidden);
        let y = linear(&mut b, hidden, [4, WIDTH]);
        let sum = b.push(Op::Binary(Add), &[y, x]);
        x = b.norm(sum);
    }
    let (rewritten, report) = checked(&b.finish(&[x]), TOLERANCE);
    assert_eq!((rewritten.repeats()[0].trips.len(), fired(&report, "fold-layer-norm")), (3, 0));
}

#[test]
fn a_slice_of_the_tokens_does_not_stop_centring() {
    let mut b = Builder::new(0);
    let last = b.pre_norm_stack(1)[1];
    let first_token = b.push(Op::slice_along(&b.shape(last), 1, 0..1), &[last]);
    let y = b.norm(first_token);
    assert_eq!(fired(&checked(&b.finish(&[y]), TOLERANCE).1, "centre-residuals"), 1);
}
