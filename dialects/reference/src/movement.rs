//! Ops that rearrange elements without looking at them.

use ipu_nn::{Tensor, TensorType, Window};

/// The row-major strides of `shape`, in elements.
fn strides(shape: &[usize]) -> Vec<i64> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product::<usize>() as i64).collect()
}

/// The tensor of type `ty` whose element `i` is element `first + i · strides` of `x`.
fn strided(x: &Tensor, first: i64, strides: &[i64], ty: TensorType) -> Tensor {
    fn copy(from: &[u8], size: usize, at: i64, shape: &[usize], strides: &[i64], to: &mut Vec<u8>) {
        match shape {
            [] => to.extend_from_slice(&from[at as usize * size..][..size]),
            [extent] if strides == [1] => {
                to.extend_from_slice(&from[at as usize * size..][..extent * size])
            }
            [extent, inner @ ..] => {
                (0..*extent as i64)
                    .for_each(|i| copy(from, size, at + i * strides[0], inner, &strides[1..], to));
            }
        }
    }
    let mut data = Vec::with_capacity(ty.bytes());
    copy(x.bytes(), ty.dtype.bytes(), first, &ty.shape, strides, &mut data);
    Tensor::from_bytes(ty, data)
}

pub fn transpose(x: &Tensor, permutation: &[usize]) -> Tensor {
    if permutation.is_sorted() {
        return x.clone();
    }
    let old = strides(&x.ty().shape);
    let (shape, strides): (Vec<_>, Vec<_>) =
        permutation.iter().map(|&axis| (x.ty().shape[axis], old[axis])).unzip();
    strided(x, 0, &strides, TensorType::new(x.ty().dtype, shape))
}

/// The strides by which `x` is read when it is broadcast to `rank` axes.
pub fn broadcast_strides(x: &Tensor, rank: usize) -> Vec<i64> {
    let own = &x.ty().shape;
    let mut steps = vec![0; rank - own.len()];
    steps.extend(
        strides(own).iter().zip(own).map(|(&stride, &extent)| if extent == 1 { 0 } else { stride }),
    );
    steps
}

pub fn slice(x: &Tensor, starts: &[usize], steps: &[i64], ty: TensorType) -> Tensor {
    let old = strides(&x.ty().shape);
    let first = starts.iter().zip(&old).map(|(&start, stride)| start as i64 * stride).sum();
    // A step can be huge only where it is never taken.
    let strides: Vec<_> =
        steps.iter().zip(&old).map(|(step, &stride)| step.saturating_mul(stride)).collect();
    strided(x, first, &strides, ty)
}

/// Takes one axis at a time. The earlier windows have each moved it along by one.
pub fn windows(x: &Tensor, windows: &[Window], shape: &[usize]) -> Tensor {
    windows.iter().enumerate().fold(x.clone(), |x, (earlier, window)| {
        let (axis, from) = (window.axis + earlier, &x.ty().shape);
        let ty = TensorType::new(x.ty().dtype, [&shape[..axis + 2], &from[axis + 1..]].concat());
        let row_bytes = strides(from)[axis] as usize * ty.dtype.bytes();
        let mut data = Vec::with_capacity(ty.bytes());
        for block in x.bytes().chunks(from[axis] * row_bytes) {
            for tap in 0..shape[axis] {
                for position in 0..shape[axis + 1] {
                    let padded = position * window.stride + tap * window.dilation;
                    match padded.checked_sub(window.before).filter(|&row| row < from[axis]) {
                        Some(row) => data.extend_from_slice(&block[row * row_bytes..][..row_bytes]),
                        None => data.resize(data.len() + row_bytes, 0),
                    }
                }
            }
        }
        Tensor::from_bytes(ty, data)
    })
}

pub fn concat(parts: &[&Tensor], axis: usize, ty: TensorType) -> Tensor {
    let outer: usize = ty.shape[..axis].iter().product();
    let mut data = Vec::with_capacity(ty.bytes());
    for i in 0..outer {
        for part in parts {
            let length = part.bytes().len() / outer;
            data.extend_from_slice(&part.bytes()[i * length..][..length]);
        }
    }
    Tensor::from_bytes(ty, data)
}

pub fn gather(
    table: &Tensor,
    indices: &Tensor,
    axis: usize,
    ty: TensorType,
) -> Result<Tensor, String> {
    let rows = table.ty().shape[axis] as i64;
    let row_bytes = strides(&table.ty().shape)[axis] as usize * ty.dtype.bytes();
    let indices = indices.to_i64();
    if let Some(index) = indices.iter().find(|index| !(-rows..rows).contains(index)) {
        return Err(format!("index {index} is out of range for a table of {rows} rows"));
    }
    let mut data = Vec::with_capacity(ty.bytes());
    for block in table.bytes().chunks(rows as usize * row_bytes) {
        for index in &indices {
            data.extend_from_slice(
                &block[index.rem_euclid(rows) as usize * row_bytes..][..row_bytes],
            );
        }
    }
    Ok(Tensor::from_bytes(ty, data))
}

pub fn pad_with_zeros(x: &Tensor, ty: TensorType) -> Tensor {
    let mut data = x.bytes().to_vec();
    data.resize(ty.bytes(), 0);
    Tensor::from_bytes(ty, data)
}
