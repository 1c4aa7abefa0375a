//! Contractions, as batched matrix products between two transposes.

use crate::movement::transpose;
use ipu_nn::{DType, Einsum, Tensor, TensorType};
use rayon::prelude::*;

/// The rows of one task, which share each strip of the right operand.
const BLOCK_ROWS: usize = 128;
/// The sums that stay in registers.
const ROWS: usize = 4;
const COLUMNS: usize = 32;

pub fn contract(axes: &Einsum, lhs: &Tensor, rhs: &Tensor, ty: TensorType) -> Tensor {
    let (a, b, c) = (axes.lhs(), axes.rhs(), axes.result());
    let select = |from: &[u8], keep: &dyn Fn(&u8) -> bool| {
        from.iter().copied().filter(keep).collect::<Vec<_>>()
    };
    let batch = select(c, &|label| a.contains(label) && b.contains(label));
    let rows = select(c, &|label| !b.contains(label));
    let columns = select(c, &|label| !a.contains(label));
    let summed = select(a, &|label| !c.contains(label));

    let left = reorder(lhs, a, &[&batch[..], &rows, &summed].concat());
    let right = reorder(rhs, b, &[&batch[..], &summed, &columns].concat());
    let (outer, depth) = left.ty().shape.split_at(batch.len() + rows.len());
    let width = &right.ty().shape[batch.len() + summed.len()..];
    let [m, k, n] =
        [&outer[batch.len()..], depth, width].map(|shape| shape.iter().product::<usize>());

    let (left_values, right_values) = (left.floats(), right.floats());
    let mut product = vec![0.0; ty.elements()];
    let batches = product.par_chunks_mut(m * n).zip(left_values.par_chunks(m * k));
    batches.zip(right_values.par_chunks(k * n)).for_each(|((sums, left), right)| {
        let blocks = sums.par_chunks_mut(BLOCK_ROWS * n).zip(left.par_chunks(BLOCK_ROWS * k));
        blocks.for_each(|(sums, left)| multiply(sums, left, right, k));
    });
    let product = Tensor::from_floats(TensorType::new(ty.dtype, [outer, width].concat()), product);
    reorder(&product, &[batch, rows, columns].concat(), c)
}

fn multiply(sums: &mut [f32], left: &[f32], right: &[f32], depth: usize) {
    let width = right.len() / depth;
    let mut factors = vec![[0.0; ROWS]; (left.len() / depth).div_ceil(ROWS) * depth];
    for (row, values) in left.chunks(depth).enumerate() {
        let packed = factors[row / ROWS * depth..].iter_mut();
        packed.zip(values).for_each(|(packed, &value)| packed[row % ROWS] = value);
    }
    let mut strip = vec![[0.0; COLUMNS]; depth];
    for first in (0..width).step_by(COLUMNS) {
        let columns = first..width.min(first + COLUMNS);
        for (packed, row) in strip.iter_mut().zip(right.chunks(width)) {
            packed[..columns.len()].copy_from_slice(&row[columns.clone()]);
        }
        for (sums, factors) in sums.chunks_mut(ROWS * width).zip(factors.chunks(depth)) {
            for (row, totals) in sums.chunks_mut(width).zip(&block(factors, &strip)) {
                row[columns.clone()].copy_from_slice(&totals[..columns.len()]);
            }
        }
    }
}

/// Each sum takes its terms in order, with no fused multiply, so every host gives the same bits.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn block(factors: &[[f32; ROWS]], strip: &[[f32; COLUMNS]]) -> [[f32; COLUMNS]; ROWS] {
    // Written out, since only then does the compiler keep the sums in vector registers.
    #[inline(always)]
    fn add(totals: &mut [f32; COLUMNS], factor: f32, others: &[f32; COLUMNS]) {
        for column in 0..COLUMNS {
            totals[column] += factor * others[column];
        }
    }
    let mut block = [[0.0; COLUMNS]; ROWS];
    for (factors, others) in factors.iter().zip(strip) {
        add(&mut block[0], factors[0], others);
        add(&mut block[1], factors[1], others);
        add(&mut block[2], factors[2], others);
        add(&mut block[3], factors[3], others);
    }
    block
}

/// Of partial results, the first takes the whole product.
pub fn accumulate(axes: &Einsum, lhs: &Tensor, rhs: &Tensor, accumulator: &Tensor) -> Tensor {
    let whole = &accumulator.ty().shape;
    let shape = &whole[whole.len() - axes.result().len()..];
    let product = contract(axes, lhs, rhs, TensorType::new(DType::F32, shape));
    let mut sums = accumulator.to_f32();
    sums.iter_mut().zip(product.to_f32()).for_each(|(sum, term)| *sum += term);
    Tensor::from_f32(accumulator.ty().clone(), &sums)
}

fn reorder(x: &Tensor, labels: &[u8], wanted: &[u8]) -> Tensor {
    let position = |label: &u8| labels.iter().position(|known| known == label);
    transpose(x, &wanted.iter().filter_map(position).collect::<Vec<_>>())
}
