//! Elementwise ops.

use crate::movement::broadcast_strides;
use ipu_nn::{Binary, DType, Tensor, TensorType, Unary};
use rayon::prelude::*;
use std::f64::consts::{FRAC_2_PI, SQRT_2};
use std::ops::Range;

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
        Unary::Sin => libm::sin(x),
        Unary::Cos => libm::cos(x),
        Unary::Atan => libm::atan(x),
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
            Binary::And => unreachable!("the type rules refuse the bits of floats"),
        }
    } else {
        let apply = |a: i64, b: i64| match function {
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
            Binary::And => a & b,
        };
        let operands = [(&a.to_i64()[..], a), (&b.to_i64(), b)];
        if ty.dtype == DType::Bool {
            let truths = zip(operands, &ty, |a, b| apply(a, b) as u8);
            return Tensor::from_bytes(ty, truths);
        }
        Tensor::from_i64(ty.clone(), &zip(operands, &ty, apply))
    }
}

fn zip_floats(a: &Tensor, b: &Tensor, ty: TensorType, f: impl Fn(f32, f32) -> f32) -> Tensor {
    let values = zip([(&a.floats(), a), (&b.floats(), b)], &ty, f);
    Tensor::from_floats(ty, values)
}

/// For each row of the result, the elements of `x` that it reads: a row, or one to repeat.
fn rows(x: &Tensor, ty: &TensorType) -> impl Iterator<Item = Range<usize>> {
    let (&width, outer) = ty.shape.split_last().unwrap_or((&1, &[]));
    let strides = broadcast_strides(x, outer.len() + 1);
    (0..outer.iter().product()).map(move |row: usize| {
        let (mut start, mut rest) = (0, row);
        for (extent, &stride) in outer.iter().zip(&strides).rev() {
            (start, rest) = (start + rest % extent * stride as usize, rest / extent);
        }
        start..start + if strides[outer.len()] == 0 { 1 } else { width }
    })
}

/// Goes row by row, so that neither operand is copied to be broadcast.
fn zip<T: Copy, R>([a, b]: [(&[T], &Tensor); 2], ty: &TensorType, f: impl Fn(T, T) -> R) -> Vec<R> {
    let mut values = Vec::with_capacity(ty.elements());
    for (left, right) in rows(a.1, ty).zip(rows(b.1, ty)) {
        match (&a.0[left], &b.0[right]) {
            (&[a], b) => values.extend(b.iter().map(|&b| f(a, b))),
            (a, &[b]) => values.extend(a.iter().map(|&a| f(a, b))),
            (a, b) => values.extend(a.iter().zip(b).map(|(&a, &b)| f(a, b))),
        }
    }
    values
}

pub fn select(operands: &[&Tensor], ty: TensorType) -> Tensor {
    let [condition, yes, no] = [0, 1, 2].map(|index| &operands[index].bytes()[..]);
    let (size, width) = (ty.dtype.bytes(), ty.shape.last().copied().unwrap_or(1));
    let mut data = Vec::with_capacity(ty.bytes());
    let choices = rows(operands[1], &ty).zip(rows(operands[2], &ty));
    for (conditions, (if_so, if_not)) in rows(operands[0], &ty).zip(choices) {
        for column in 0..width {
            let at = |row: &Range<usize>| row.start + column.min(row.len() - 1);
            let (from, row) =
                if condition[at(&conditions)] != 0 { (yes, &if_so) } else { (no, &if_not) };
            data.extend_from_slice(&from[at(row) * size..][..size]);
        }
    }
    Tensor::from_bytes(ty, data)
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
