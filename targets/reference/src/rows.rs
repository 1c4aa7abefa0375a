//! Ops that look at a whole axis at once.

use ipu_nn::{Reduction, Tensor, TensorType};

/// Replaces each line of `x` along `axis` with what `f` makes of it.
fn map_rows(x: &Tensor, axis: usize, ty: TensorType, f: impl Fn(&[f64]) -> Vec<f64>) -> Tensor {
    let (width, new_width) = (x.ty().shape[axis], ty.shape[axis]);
    let inner: usize = ty.shape[axis + 1..].iter().product();
    let mut result = vec![0.0; ty.elements()];
    for (from, to) in x.to_f32().chunks(width * inner).zip(result.chunks_mut(new_width * inner)) {
        for i in 0..inner {
            let row: Vec<f64> = from[i..].iter().step_by(inner).map(|&x| x.into()).collect();
            for (slot, value) in to[i..].iter_mut().step_by(inner).zip(f(&row)) {
                *slot = value as f32;
            }
        }
    }
    Tensor::from_f32(ty, &result)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

pub fn reduce(kind: Reduction, x: &Tensor, axis: usize, ty: TensorType) -> Tensor {
    map_rows(x, axis, ty, |row| match kind {
        Reduction::Sum => vec![row.iter().sum()],
        Reduction::Mean => vec![mean(row.iter().copied())],
        Reduction::Max if row.iter().any(|x| x.is_nan()) => vec![f64::NAN],
        Reduction::Max => vec![row.iter().copied().fold(f64::NEG_INFINITY, f64::max)],
    })
}

pub fn softmax(x: &Tensor, axis: usize) -> Tensor {
    map_rows(x, axis, x.ty().clone(), |row| {
        let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let powers: Vec<_> = row.iter().map(|x| libm::exp(x - largest)).collect();
        let total: f64 = powers.iter().sum();
        powers.iter().map(|power| power / total).collect()
    })
}

pub fn layer_norm(x: &Tensor, scale: &Tensor, bias: &Tensor, epsilon: f32) -> Tensor {
    let (scale, bias) = (scale.to_f32(), bias.to_f32());
    map_rows(x, x.ty().rank() - 1, x.ty().clone(), |row| {
        let centre = mean(row.iter().copied());
        let variance = mean(row.iter().map(|x| (x - centre) * (x - centre)));
        let deviation = (variance + f64::from(epsilon)).sqrt();
        let normalise =
            |i: usize| (row[i] - centre) / deviation * f64::from(scale[i]) + f64::from(bias[i]);
        (0..row.len()).map(normalise).collect()
    })
}
