//! The arithmetic that handlers build on.

use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, Einsum, NodeId, Op, Tensor, TensorType, Unary};
use std::ops::RangeInclusive;

/// The type of a product's sums and of its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Sums {
    /// Its operands'.
    Own,
    /// f32, of operands of f16.
    Wide,
}

impl Builder<'_> {
    pub fn integer(&mut self, dtype: DType, value: i64) -> Fallible<NodeId> {
        self.constant(Tensor::from_i64(TensorType::new(dtype, []), &[value]))
    }

    /// A scalar of `x`'s type, which must be a float.
    pub fn float_like(&mut self, x: NodeId, value: f32) -> Fallible<NodeId> {
        self.scalar(self.float_type(x)?, value)
    }

    pub fn float_type(&self, x: NodeId) -> Fallible<DType> {
        let dtype = self.ty(x).dtype;
        if dtype.is_float() { Ok(dtype) } else { Err(format!("needs floats, not {dtype}")) }
    }

    pub fn unary(&mut self, function: Unary, x: NodeId) -> Fallible<NodeId> {
        self.op(Op::Unary(function), &[x])
    }

    pub fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        self.op(Op::Binary(function), &[a, b])
    }

    pub fn add(&mut self, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        self.binary(Binary::Mul, a, b)
    }

    pub fn div(&mut self, a: NodeId, b: NodeId) -> Fallible<NodeId> {
        self.binary(Binary::Div, a, b)
    }

    /// `x`, with a `y` that broadcasts to it added if there is one.
    pub fn plus(&mut self, x: NodeId, y: Option<NodeId>) -> Fallible<NodeId> {
        y.map_or(Ok(x), |y| self.binary_onto(Binary::Add, x, y))
    }

    /// `slope·x + offset`
    pub fn affine(&mut self, x: NodeId, slope: f32, offset: f32) -> Fallible<NodeId> {
        let scaled = self.scale(x, slope)?;
        self.with_float(Binary::Add, scaled, offset)
    }

    /// `x`, of any type, kept within `range`.
    pub fn clamp(&mut self, x: NodeId, range: RangeInclusive<i64>) -> Fallible<NodeId> {
        let raised = self.with_integer(Binary::Max, x, *range.start())?;
        self.with_integer(Binary::Min, raised, *range.end())
    }

    /// To the nearest whole number, and a half to the even one.
    pub fn round(&mut self, x: NodeId) -> Fallible<NodeId> {
        let below = self.unary(Unary::Floor, x)?;
        let (rest, half) = (self.sub(x, below)?, self.float_like(x, 0.5)?);
        let pairs = self.mul(below, half)?;
        let whole_pairs = self.unary(Unary::Floor, pairs)?;
        let is_odd = self.binary(Binary::Less, whole_pairs, pairs)?;
        let (reaches, passes) =
            (self.binary(Binary::LessEqual, half, rest)?, self.binary(Binary::Less, half, rest)?);
        let (is_up, above) =
            (self.select(is_odd, reaches, passes)?, self.with_float(Binary::Add, below, 1.0)?);
        self.select(is_up, above, below)
    }

    /// The f32 `x`, rounded to so many digits fewer: Veltkamp's split.
    pub fn leading_digits(&mut self, x: NodeId, dropped: i32) -> Fallible<NodeId> {
        let spread = self.with_float(Binary::Mul, x, 2f32.powi(dropped) + 1.0)?;
        let excess = self.sub(spread, x)?;
        self.sub(spread, excess)
    }

    /// Applies `function` to the floats `x` and to `value`.
    pub fn with_float(&mut self, function: Binary, x: NodeId, value: f32) -> Fallible<NodeId> {
        let value = self.float_like(x, value)?;
        self.binary(function, x, value)
    }

    /// Applies `function` to `x`, of any type, and to `value`.
    pub fn with_integer(&mut self, function: Binary, x: NodeId, value: i64) -> Fallible<NodeId> {
        let value = self.integer(self.ty(x).dtype, value)?;
        self.binary(function, x, value)
    }

    /// Applies `function` to the floats `x` and to `y` of any type. The result has
    /// `x`'s type, but `y` is not rounded to it.
    pub fn mixed_binary(&mut self, function: Binary, x: NodeId, y: NodeId) -> Fallible<NodeId> {
        let dtype = self.float_type(x)?;
        let is_exact = |y: &Tensor| y.cast(dtype).cast(y.ty().dtype) == *y;
        let fits = self.ty(y).dtype == dtype || self.known(y).is_some_and(is_exact);
        let common = if fits { dtype } else { DType::F32 };
        let (x, y) = (self.cast(x, common)?, self.cast(y, common)?);
        let result = self.binary(function, x, y)?;
        self.cast(result, dtype)
    }

    /// Applies `function` to `x` and to a `y` that broadcasts to `x`'s shape.
    pub fn binary_onto(&mut self, function: Binary, x: NodeId, y: NodeId) -> Fallible<NodeId> {
        let result = self.binary(function, x, y)?;
        if self.shape(result) != self.shape(x) {
            return Err(format!("cannot broadcast {} to {}", self.ty(y), self.ty(x)));
        }
        Ok(result)
    }

    pub fn scale(&mut self, x: NodeId, factor: f32) -> Fallible<NodeId> {
        if factor == 1.0 {
            return Ok(x);
        }
        let factor = self.scalar(DType::F32, factor)?;
        self.mixed_binary(Binary::Mul, x, factor)
    }

    pub fn negate(&mut self, x: NodeId) -> Fallible<NodeId> {
        self.with_integer(Binary::Mul, x, -1)
    }

    pub fn magnitude(&mut self, x: NodeId) -> Fallible<NodeId> {
        // Neither of these is ever a negative zero.
        let zero = self.integer(self.ty(x).dtype, 0)?;
        let negated = self.binary(Binary::Sub, zero, x)?;
        let same = self.binary(Binary::Add, x, zero)?;
        self.binary(Binary::Max, negated, same)
    }

    pub fn not(&mut self, x: NodeId) -> Fallible<NodeId> {
        let no = self.integer(DType::Bool, 0)?;
        self.binary(Binary::Equal, x, no)
    }

    pub fn is_nan(&mut self, x: NodeId) -> Fallible<NodeId> {
        let is_number = self.binary(Binary::Equal, x, x)?;
        self.not(is_number)
    }

    pub fn select(&mut self, condition: NodeId, yes: NodeId, no: NodeId) -> Fallible<NodeId> {
        self.op(Op::Select, &[condition, yes, no])
    }

    pub fn cast(&mut self, x: NodeId, dtype: DType) -> Fallible<NodeId> {
        if self.ty(x).dtype == dtype { Ok(x) } else { self.op(Op::Cast(dtype), &[x]) }
    }

    /// The floats `x` as f32.
    pub fn widened(&mut self, x: NodeId) -> Fallible<NodeId> {
        self.float_type(x)?;
        self.cast(x, DType::F32)
    }

    pub fn contract(&mut self, a: NodeId, b: NodeId, axes: Einsum) -> Fallible<NodeId> {
        self.contract_with(a, b, axes, Sums::Own)
    }

    pub fn contract_with(
        &mut self,
        a: NodeId,
        b: NodeId,
        axes: Einsum,
        sums: Sums,
    ) -> Fallible<NodeId> {
        let wide = sums == Sums::Wide;
        let product = self.op(Op::Contract { axes, partials: None, wide }, &[a, b]);
        product.map_err(|why| format!("cannot multiply {} by {}: {why}", self.ty(a), self.ty(b)))
    }
}
