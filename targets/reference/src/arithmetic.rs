//! Elementwise ops.

use crate::movement::{broadcast, broadcast_strides};
use ipu_nn::{Binary, Tensor, TensorType, Unary};
use rayon::prelude::*;
use std::f64::consts::{FRAC_2_PI, SQRT_2};

pub fn unary(function: Unary, x: &Tensor) -> Tensor {
    let apply = |x: f64| match function {
        Unary::Sqrt => x.sqrt(),
        Unary::Erf => libm::erf(x),
        Unary::Tanh => libm::tanh(x),
        Unary::Relu if x < 0.0 => 0.0,
        Unary::Relu => x,
        Unary::Gelu => 0.5 * x * (1.0 + libm::erf(x / SQRT_2)),
        Unary::GeluTanh => {
            0.5 * x * (1.0 + libm::tanh(FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)))
        }
        Unary::Exp => libm::exp(x),
        Unary::Log => libm::log(x),
        Unary::Sigmoid => 1.0 / (1.0 + libm::exp(-x)),
        Unary::Floor => x.floor(),
    };
    let values: Vec<_> =
        x.to_f32().into_par_iter().with_min_len(1 << 14).map(|x| apply(x.into()) as f32).collect();
    Tensor::from_floats(x.ty().clone(), values)
}

pub fn binary(function: Binary, a: &Tensor, b: &Tensor, ty: TensorType) -> Tensor {
    if a.ty().dtype.is_float() {
        let extreme = |a: f32, b: f32, takes_b: bool| match takes_b {
            _ if a.is_nan() || b.is_nan() => f32::NAN,
            true => b,
            false => a,
        };
        // One loop for each function, so that it vectorises.
        match function {
            Binary::Add => zip_floats(a, b, ty, |a, b| a + b),
            Binary::Sub => zip_floats(a, b, ty, |a, b| a - b),
            Binary::Mul => zip_floats(a, b, ty, |a, b| a * b),
            Binary::Div => zip_floats(a, b, ty, |a, b| a / b),
            Binary::Pow => zip_floats(a, b, ty, libm::powf),
            Binary::Max => zip_floats(a, b, ty, |a, b| extreme(a, b, b > a)),
            Binary::Min => zip_floats(a, b, ty, |a, b| extreme(a, b, b < a)),
            Binary::Equal => zip_floats(a, b, ty, |a, b| f32::from(a == b)),
            Binary::Less => zip_floats(a, b, ty, |a, b| f32::from(a < b)),
            Binary::LessEqual => zip_floats(a, b, ty, |a, b| f32::from(a <= b)),
        }
    } else {
        let (a, b) = (broadcast(a, &ty.shape), broadcast(b, &ty.shape));
        let apply = |(a, b): (i64, i64)| match function {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::Div if b == 0 => 0,
            Binary::Div => a.wrapping_div(b),
            Binary::Pow => unreachable!("the type rules refuse integer powers"),
            Binary::Max => a.max(b),
            Binary::Min => a.min(b),
            Binary::Equal => i64::from(a == b),
            Binary::Less => i64::from(a < b),
            Binary::LessEqual => i64::from(a <= b),
        };
        Tensor::from_i64(ty, &a.to_i64().into_iter().zip(b.to_i64()).map(apply).collect::<Vec<_>>())
    }
}

/// Goes row by row, so that neither operand is copied to be broadcast.
fn zip_floats(a: &Tensor, b: &Tensor, ty: TensorType, f: impl Fn(f32, f32) -> f32) -> Tensor {
    let (&width, outer) = ty.shape.split_last().unwrap_or((&1, &[]));
    let operands = [a, b].map(|x| (x.floats(), broadcast_strides(x, outer.len() + 1)));
    let mut values = Vec::with_capacity(ty.elements());
    for row in 0..outer.iter().product() {
        let rows = operands.each_ref().map(|(floats, strides)| {
            let (mut start, mut rest) = (0, row);
            for (extent, &stride) in outer.iter().zip(strides).rev() {
                (start, rest) = (start + rest % extent * stride as usize, rest / extent);
            }
            &floats[start..][..if strides[outer.len()] == 0 { 1 } else { width }]
        });
        match rows {
            [&[a], b] => values.extend(b.iter().map(|&b| f(a, b))),
            [a, &[b]] => values.extend(a.iter().map(|&a| f(a, b))),
            [a, b] => values.extend(a.iter().zip(b).map(|(&a, &b)| f(a, b))),
        }
    }
    Tensor::from_floats(ty, values)
}

pub fn select(operands: &[&Tensor], ty: TensorType) -> Tensor {
    let [condition, yes, no] = [0, 1, 2].map(|index| broadcast(operands[index], &ty.shape));
    let size = ty.dtype.bytes();
    let pairs = yes.bytes().chunks(size).zip(no.bytes().chunks(size));
    let chosen = condition.bytes().iter().zip(pairs);
    let data = chosen.flat_map(|(&holds, (yes, no))| if holds != 0 { yes } else { no });
    Tensor::from_bytes(ty, data.copied().collect::<Vec<_>>())
}

pub fn sum_partials(x: &Tensor, ty: TensorType) -> Tensor {
    fn sum<T: Copy>(terms: &[T], length: usize, add: fn(T, T) -> T) -> Vec<T> {
        (0..length).flat_map(|i| terms[i..].iter().step_by(length).copied().reduce(add)).collect()
    }
    let length = ty.elements();
    if ty.dtype.is_float() {
        Tensor::from_f32(ty, &sum(&x.to_f32(), length, |a, b| a + b))
    } else {
        Tensor::from_i64(ty, &sum(&x.to_i64(), length, i64::wrapping_add))
    }
}
