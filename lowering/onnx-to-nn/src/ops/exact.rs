//! Exact products of bytes, on a chip that has no product of integers.
//!
//! A byte less its zero point is an f16, and the matrix units can sum products of those in f32.

use super::reduce;
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId};

/// Every whole number up to this is an f32.
pub const EXACT: f32 = (1 << f32::MANTISSA_DIGITS) as f32;
/// The most that a byte and its zero point can differ by.
pub const BYTE: i64 = 255;

/// The right operand of exact products.
pub struct Multiplier {
    halves: NodeId,
    /// Where a sum could outgrow an f32, the left operand is multiplied digit by digit.
    base: i64,
}

impl Multiplier {
    /// Of centred bytes, whose axes `summed` are summed over.
    pub fn new(builder: &mut Builder, bytes: NodeId, summed: &[usize]) -> Fallible<Self> {
        let (shape, floats) = (builder.shape(bytes), builder.cast(bytes, DType::F32)?);
        let worst = BYTE as f32 * summed.iter().map(|&axis| shape[axis] as f32).product::<f32>();
        let mut bound = worst;
        if BYTE as f32 * worst >= EXACT {
            let sizes = reduce::l1(builder, floats, summed)?;
            let largest = |all: ipu_nn::Tensor| all.to_f32().into_iter().fold(0.0, f32::max);
            bound = builder.evaluate(sizes)?.map_or(worst, largest);
        }
        let base = [256, 16, 4, 2].into_iter().find(|&base| (base - 1) as f32 * bound < EXACT);
        let base = base.ok_or("sums this long are not supported")?;
        Ok(Self { halves: builder.cast(floats, DType::F16)?, base })
    }

    /// The i32 result for the centred `bytes`. `product` takes two f16 tensors, and sums in f32.
    pub fn apply(
        &self,
        builder: &mut Builder,
        bytes: NodeId,
        mut product: impl FnMut(&mut Builder, NodeId, NodeId) -> Fallible<NodeId>,
    ) -> Fallible<NodeId> {
        let (mut rest, mut worth, mut total) = (bytes, 1, None);
        while worth <= BYTE {
            let mut digit = rest;
            if worth * self.base <= BYTE {
                rest = builder.with_integer(Binary::Div, digit, self.base)?;
                let whole = builder.with_integer(Binary::Mul, rest, self.base)?;
                digit = builder.sub(digit, whole)?;
            }
            let digit = builder.cast(digit, DType::F16)?;
            let sums = product(builder, digit, self.halves)?;
            let sums = builder.cast(sums, DType::I32)?;
            let term =
                if worth == 1 { sums } else { builder.with_integer(Binary::Mul, sums, worth)? };
            (total, worth) = (Some(builder.plus(term, total)?), worth * self.base);
        }
        Ok(total.expect("there is a digit"))
    }
}
