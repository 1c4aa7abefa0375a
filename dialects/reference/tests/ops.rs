//! Each op against values worked out on paper, or by a plain loop.

use ipu_nn::{Binary, DType, Op, Tensor, TensorType, Unary, Window};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{LayerNorm, Reduce, Reduction, Softmax, Standardise};
use ipu_reference::apply;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

fn floats(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::from_f32(TensorType::new(DType::F32, shape), values)
}

fn integers(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_i64(TensorType::new(DType::I64, shape), values)
}

/// 0, 1, 2, ... in row-major order.
fn counting(shape: &[usize]) -> Tensor {
    integers(shape, &(0..shape.iter().product::<usize>() as i64).collect::<Vec<_>>())
}

#[track_caller]
fn assert_close(found: Result<Tensor, String>, expected: &[f32]) {
    let found = found.unwrap().to_f32();
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() < 1e-6 || (a.is_nan() && b.is_nan());
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
}

#[test]
fn contractions_match_a_loop_over_every_index() {
    for seed in 0..100 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        // A batch axis, two rows, a column and two summed axes, in any order.
        let extents: [usize; 6] = [(); 6].map(|()| rng.random_range(1..4));
        let mut axes = [vec![0, 1, 2, 4, 5], vec![0, 3, 4, 5], vec![0, 1, 2, 3]];
        axes.iter_mut().for_each(|labels| labels.shuffle(rng));
        let shapes = axes.clone().map(|it| it.iter().map(|&a| extents[a]).collect::<Vec<_>>());
        let [x, y, mut sums] = shapes.clone().map(|shape| {
            let values = (0..shape.iter().product()).map(|_| rng.random_range(-9..10) as f32);
            values.collect::<Vec<_>>()
        });
        sums.fill(0.0);
        for point in 0..extents.iter().product() {
            let index = |a: usize| point / extents[..a].iter().product::<usize>() % extents[a];
            let at = |labels: &[usize]| labels.iter().fold(0, |at, &a| at * extents[a] + index(a));
            sums[at(&axes[2])] += x[at(&axes[0])] * y[at(&axes[1])];
        }
        let [lhs, rhs, result] = axes.map(|it| it.iter().map(|&a| a as u8).collect::<Vec<_>>());
        let axes = ipu_nn::Einsum::new(&lhs, &rhs, &result).unwrap();
        let operands = [&floats(&shapes[0], &x), &floats(&shapes[1], &y)];
        let found = apply(&Op::contract(axes), &operands).unwrap();
        assert_eq!(found.to_f32(), sums, "seed {seed}");
        assert_eq!(found.ty().shape, shapes[2]);
    }
}

#[test]
fn an_f16_contraction_rounds_once() {
    let [x, y] = [floats(&[1, 3], &[2048.0, 1.0, 1.0]), floats(&[3, 1], &[1.0; 3])]
        .map(|tensor| tensor.cast(DType::F16));
    let op = Op::contract("ab,bc->ac".parse().unwrap());
    assert_close(apply(&op, &[&x, &y]), &[2050.0]);
}

#[test]
fn slices_step_backwards() {
    let op = Op::Slice { starts: vec![2, 3], steps: vec![-2, -1], shape: vec![2, 3] };
    assert_eq!(apply(&op, &[&counting(&[3, 4])]), Ok(integers(&[2, 3], &[11, 10, 9, 3, 2, 1])));
    let op = Op::Slice { starts: vec![1, 0], steps: vec![i64::MIN, 3], shape: vec![1, 2] };
    assert_eq!(apply(&op, &[&counting(&[3, 4])]), Ok(integers(&[1, 2], &[4, 7])));
}

#[test]
fn transposes_and_concats_move_the_right_axes() {
    let op = Op::Transpose { permutation: vec![2, 0, 1] };
    let expected = integers(&[3, 2, 2], &[0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11]);
    assert_eq!(apply(&op, &[&counting(&[2, 2, 3])]), Ok(expected));
    let joined = apply(&Op::Concat { axis: 1 }, &[&counting(&[2, 2]), &integers(&[2, 1], &[8, 9])]);
    assert_eq!(joined, Ok(integers(&[2, 3], &[0, 1, 8, 2, 3, 9])));
}

#[test]
fn gathers_count_negative_indices_from_the_end() {
    let gather = |axis, indices| {
        apply(&Op::Gather { axis, partials: None }, &[&counting(&[2, 3]), &indices])
    };
    assert_eq!(gather(1, integers(&[2, 1], &[-1, 0])), Ok(integers(&[2, 2, 1], &[2, 0, 5, 3])));
    assert_eq!(gather(0, integers(&[], &[1])), Ok(integers(&[3], &[3, 4, 5])));
    for index in [3, -4] {
        let message = gather(1, integers(&[], &[index])).unwrap_err();
        assert!(message.contains(&format!("index {index} is out of range")), "{message}");
    }
}

#[test]
fn both_operands_broadcast() {
    let (column, row) = (floats(&[2, 1], &[10.0, 20.0]), floats(&[3], &[1.0, 2.0, 3.0]));
    let expected = floats(&[2, 3], &[9.0, 8.0, 7.0, 19.0, 18.0, 17.0]);
    assert_eq!(apply(&Op::Binary(Binary::Sub), &[&column, &row]), Ok(expected));
}

#[test]
fn integer_division_rounds_towards_zero_and_never_traps() {
    let (a, b) = (integers(&[3], &[-7, 5, i64::MIN]), integers(&[3], &[2, 0, -1]));
    assert_eq!(apply(&Op::Binary(Binary::Div), &[&a, &b]), Ok(integers(&[3], &[-3, 0, i64::MIN])));
}

#[test]
fn the_two_gelus_differ() {
    let x = floats(&[2], &[1.0, -1.0]);
    assert_close(apply(&Op::Unary(Unary::Gelu), &[&x]), &[0.841_344_7, -0.158_655_3]);
    assert_close(apply(&Op::Unary(Unary::GeluTanh), &[&x]), &[0.841_192, -0.158_808]);
}

#[test]
fn softmax_and_reductions_follow_their_axis() {
    let x = floats(&[2, 2], &[1.0, 3.0, 2.0, 2.0].map(f32::ln));
    assert_close(apply(&Softmax::along(1).into_op(), &[&x]), &[0.25, 0.75, 0.5, 0.5]);
    assert_close(apply(&Softmax::along(0).into_op(), &[&x]), &[1.0 / 3.0, 0.6, 2.0 / 3.0, 0.4]);
    let x = counting(&[2, 3]).cast(DType::F32);
    assert_close(
        apply(&Reduce { kind: Reduction::Sum, axis: 0 }.into_op(), &[&x]),
        &[3.0, 5.0, 7.0],
    );
    assert_close(apply(&Reduce { kind: Reduction::Mean, axis: 1 }.into_op(), &[&x]), &[1.0, 4.0]);
}

#[test]
fn softmax_of_masked_rows() {
    let masked = f32::NEG_INFINITY;
    let x = floats(&[3, 2], &[0.0, masked, masked, masked, f32::MIN, f32::MIN]);
    assert_close(
        apply(&Softmax::along(1).into_op(), &[&x]),
        &[1.0, 0.0, f32::NAN, f32::NAN, 0.5, 0.5],
    );
}

#[test]
fn layer_norm_adds_epsilon_to_the_biased_variance() {
    // The first row has mean 4 and variance 9, so its deviation is √(9 + 16) = 5.
    let x = floats(&[2, 2], &[1.0, 7.0, 5.0, 5.0]);
    let (scale, bias) = (floats(&[2], &[1.0, 2.0]), floats(&[2], &[0.0, 1.0]));
    let op = LayerNorm { epsilon: 16.0 }.into_op();
    assert_close(apply(&op, &[&x, &scale, &bias]), &[-0.6, 2.2, 0.0, 1.0]);
}

#[test]
fn standardise_finds_the_mean_unless_it_is_centred() {
    // The mean is 4 and the variance 9. About zero, it is 25.
    let x = floats(&[2], &[1.0, 7.0]);
    let op = |centred, epsilon| Standardise { mean: 1.0, epsilon, centred }.into_op();
    assert_close(apply(&op(false, 16.0), &[&x]), &[0.4, 1.6]);
    assert_close(apply(&op(true, 75.0), &[&x]), &[1.1, 1.7]);
}

#[test]
fn windows_read_zeros_outside() {
    let windows = vec![Window { axis: 0, stride: 2, dilation: 3, before: 1 }];
    let taps = apply(&Op::Windows { windows, shape: vec![2, 3] }, &[&counting(&[6])]);
    assert_close(taps, &[0.0, 1.0, 3.0, 2.0, 4.0, 0.0]);
}
