//! Contractions, as batched matrix products between two transposes.

use crate::movement::transpose;
use ipu_nn::{DType, Einsum, Tensor, TensorType};
use rayon::prelude::*;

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

    let (left_values, right_values) = (left.to_f32(), right.to_f32());
    let mut product = vec![0.0; ty.elements()];
    product.par_chunks_mut(n).zip(left_values.par_chunks(k)).enumerate().for_each(
        |(row, (sums, factors))| {
            for (factor, others) in factors.iter().zip(right_values[row / m * k * n..].chunks(n)) {
                sums.iter_mut().zip(others).for_each(|(sum, other)| *sum += factor * other);
            }
        },
    );
    let product = Tensor::from_f32(TensorType::new(ty.dtype, [outer, width].concat()), &product);
    reorder(&product, &[batch, rows, columns].concat(), c)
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
