//! What the definitions of ops on floats and rows share.

use ipu_nn::{Tensor, TensorType};
use itertools::Itertools;
use rayon::prelude::*;

/// The `N` operands, if there are so many and all are f16 or all are f32.
pub fn require_floats<'t, const N: usize>(
    operands: &[&'t TensorType],
) -> Result<[&'t TensorType; N], String> {
    let dtypes = || operands.iter().map(|ty| ty.dtype);
    if dtypes().any(|dtype| dtype.is_f8()) {
        Err("cannot take f8; cast it to f16 first".into())
    } else if let Err(Some((a, b))) = dtypes().all_equal_value() {
        Err(format!("mixes the element types {a} and {b}"))
    } else if let Some(dtype) = dtypes().find(|dtype| !dtype.is_float()) {
        Err(format!("needs floats, not {dtype}"))
    } else {
        operands.try_into().map_err(|_| format!("cannot take {} operands", operands.len()))
    }
}

pub(crate) fn require_axis(axis: usize, x: &TensorType) -> Result<(), String> {
    if axis < x.rank() { Ok(()) } else { Err(format!("has axis {axis}, but its operand is {x}")) }
}

/// A tensor of type `result`, in which each row of `x` along `axis` is what `f` makes of it.
pub fn map_rows(
    x: &Tensor,
    axis: usize,
    result: TensorType,
    f: impl Fn(&[f64]) -> Vec<f64> + Sync,
) -> Tensor {
    let (width, new_width) = (x.ty().shape[axis], result.shape[axis]);
    let inner: usize = result.shape[axis + 1..].iter().product();
    let (from, mut to) = (x.floats(), vec![0.0; result.elements()]);
    let blocks = from.par_chunks(width * inner).zip(to.par_chunks_mut(new_width * inner));
    blocks.for_each(|(from, to)| {
        for i in 0..inner {
            let row: Vec<f64> = from[i..].iter().step_by(inner).map(|&x| x.into()).collect();
            for (slot, value) in to[i..].iter_mut().step_by(inner).zip(f(&row)) {
                *slot = value as f32;
            }
        }
    });
    Tensor::from_floats(result, to)
}

pub(crate) fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}
