//! Ops on empty tensors, which the nn dialect lacks.
//!
//! A handler gets a stand-in with a prime extent in the place of each 0. An extent of a result
//! that is a multiple of that prime is 0. If there is none, the op has folded the empty axis, and
//! the stand-in's elements are those that change nothing.

use crate::Fallible;
use crate::builder::{Builder, Value};
use ipu_nn::{DType, NodeId, TensorType};

const PRIMES: [usize; 4] = [251, 257, 263, 269];

pub struct StandIns {
    prime: usize,
    /// What leaves the op's fold as it is, if it has one.
    neutral: Option<f32>,
}

impl StandIns {
    pub fn new(op: &str, operands: &[TensorType]) -> Self {
        let extents = || operands.iter().flat_map(|ty| &ty.shape).filter(|&&extent| extent > 0);
        let prime = PRIMES.into_iter().find(|&prime| extents().all(|it| !it.is_multiple_of(prime)));
        let neutral = match op {
            "Gemm" | "MatMul" | "ReduceL1" | "ReduceL2" | "ReduceLogSum" | "ReduceSum"
            | "ReduceSumSquare" => Some(0.0),
            "ReduceLogSumExp" | "ReduceMax" => Some(f32::NEG_INFINITY),
            "ReduceMin" => Some(f32::INFINITY),
            "ReduceProd" => Some(1.0),
            _ => None,
        };
        Self { prime: prime.unwrap_or(PRIMES[0]), neutral }
    }

    pub fn operand(&self, builder: &mut Builder, ty: &TensorType) -> Fallible<NodeId> {
        let shape: Vec<_> =
            ty.shape.iter().map(|&it| if it == 0 { self.prime } else { it }).collect();
        let value = self.neutral.unwrap_or(0.0);
        let value = builder
            .scalar(DType::F32, if ty.dtype == DType::Bool { value.max(0.0) } else { value })?;
        let value = builder.cast(value, ty.dtype)?;
        builder.broadcast(value, &shape)
    }

    pub fn result(&self, builder: &Builder, value: Value) -> Fallible<Value> {
        let mut ty = value.ty(builder);
        ty.shape.iter_mut().filter(|it| it.is_multiple_of(self.prime)).for_each(|it| *it = 0);
        match ty.elements() {
            0 => Ok(Value::Empty(ty)),
            _ if self.neutral.is_some() => Ok(value),
            _ => {
                Err("has an empty operand and a result that is not, which is not supported".into())
            }
        }
    }
}
