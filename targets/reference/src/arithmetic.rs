//! Elementwise ops.

use crate::movement::broadcast;
use ipu_nn::{Binary, Tensor, TensorType, Unary};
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
    };
    let values: Vec<_> = x.to_f32().into_iter().map(|x| apply(x.into()) as f32).collect();
    Tensor::from_f32(x.ty().clone(), &values)
}

pub fn binary(function: Binary, a: &Tensor, b: &Tensor, ty: TensorType) -> Tensor {
    let (a, b) = (broadcast(a, &ty.shape), broadcast(b, &ty.shape));
    if ty.dtype.is_float() {
        let apply = |(a, b): (f32, f32)| match function {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Pow => libm::powf(a, b),
        };
        Tensor::from_f32(ty, &a.to_f32().into_iter().zip(b.to_f32()).map(apply).collect::<Vec<_>>())
    } else {
        let apply = |(a, b): (i64, i64)| match function {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::Div if b == 0 => 0,
            Binary::Div => a.wrapping_div(b),
            Binary::Pow => unreachable!("the type rules refuse integer powers"),
        };
        Tensor::from_i64(ty, &a.to_i64().into_iter().zip(b.to_i64()).map(apply).collect::<Vec<_>>())
    }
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
