//! Random graphs of mixed types keep their interface, and nearly their values.

use crate::support::{Builder, checked, floats};
use ipu_nn::Binary::{Add, Mul, Pow, Sub};
use ipu_nn::{DType, NodeId, Op, Tensor, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::Softmax;
use ipu_precision::Precision;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;

fn random_matrix(rng: &mut ChaCha8Rng, dtype: DType) -> Tensor {
    floats(&[3, 3], &[(); 9].map(|()| rng.random_range(-1.0..1.0))).cast(dtype)
}

fn random_op(b: &mut Builder, rng: &mut ChaCha8Rng, x: NodeId, other: NodeId) -> NodeId {
    let dtype = b.graph[x].ty.dtype;
    let y = match rng.random() {
        true => b.push(Op::Cast(dtype), &[other]),
        false => b.push(Op::Constant(random_matrix(rng, dtype)), &[]),
    };
    match rng.random_range(0..9) {
        0 | 1 => b.binary(*[Add, Sub, Mul].choose(rng).unwrap(), x, y),
        2 => b.product(x, y),
        3 => b.push(Op::Unary(*[Unary::Tanh, Unary::Relu, Unary::Gelu].choose(rng).unwrap()), &[x]),
        4 => b.push(Softmax::along(rng.random_range(0..2)).into_op(), &[x]),
        5 => b.push(Op::Transpose { permutation: vec![1, 0] }, &[x]),
        6 => b.push(Op::Cast(*[DType::F16, DType::F32].choose(rng).unwrap()), &[x]),
        7 if dtype == DType::F32 => {
            let large = b.with_scalar(Mul, x, 1e7);
            let large = b.product(large, y);
            b.with_scalar(Mul, large, 1e-7)
        }
        _ => {
            let squared = b.with_scalar(Pow, x, 2.0);
            let mean = b.mean(squared);
            b.binary(Sub, x, mean)
        }
    }
}

#[test]
fn random_graphs_stay_close() {
    let mut rounded = 0;
    for seed in 0..500 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut b = Builder::default();
        let dtype = if seed % 4 == 0 { DType::F16 } else { DType::F32 };
        let mut values = vec![b.typed_input(random_matrix(rng, dtype))];
        for last in 0..7 {
            let other = *values.choose(rng).unwrap();
            values.push(random_op(&mut b, rng, values[last], other));
        }
        b.output(values[7]);
        b.output(*values.choose(rng).unwrap());

        let expected = b.run(&b.graph);
        let scale = expected.iter().fold(1.0, |scale, value| value.abs().max(scale));
        for precision in [Precision::F32, Precision::F16] {
            let found = b.run(&checked(&b.graph, precision));
            let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 1e-2 * scale;
            assert!(found.iter().zip(&expected).all(is_close), "seed {seed}, {precision}");
            rounded += usize::from(precision == Precision::F16 && found != expected);
        }
        let widened = b.program(Precision::F32);
        assert!(widened.split(' ').all(|op| op == "cast:f16" || !op.ends_with("f16")), "{widened}");
    }
    assert!(rounded > 100, "only {rounded} graphs used f16");
}
