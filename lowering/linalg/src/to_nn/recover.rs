//! The nn ops that linalg spells out, and that no rewrite rule would put together again.

use crate::to_nn::builder::Builder;
use ipu_nn::{Binary, DType, NodeId, Op, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction, Softmax};

pub fn reduce(kind: Reduction, axis: usize) -> Op {
    Reduce { kind, axis }.into_op()
}

pub fn softmax(axis: usize) -> Op {
    Softmax::along(axis).into_op()
}

fn largest_finite(dtype: DType) -> f32 {
    if dtype == DType::F16 { 65504.0 } else { f32::MAX }
}

impl Builder {
    /// An op of one operand that computes `function(a, b)`.
    pub fn recovered(&self, function: Binary, a: NodeId, b: NodeId) -> Option<(Op, NodeId)> {
        let either = |find: fn(&Self, NodeId, NodeId) -> Option<(Op, NodeId)>| {
            find(self, a, b).or_else(|| find(self, b, a))
        };
        match function {
            Binary::Max if self.dtype(a).is_float() => either(Self::relu),
            Binary::Div => self.sigmoid(a, b).or_else(|| self.softmax(a, b)),
            Binary::Mul => either(|builder, powers, reciprocal| {
                let [one, total] = builder.operands(reciprocal, Op::Binary(Binary::Div))?;
                builder.is_scalar(one, 1.0).then(|| builder.softmax(powers, total))?
            }),
            _ => None,
        }
    }

    fn operands<const N: usize>(&self, x: NodeId, op: Op) -> Option<[NodeId; N]> {
        (self.graph[x].op == op).then(|| self.graph[x].operands[..].try_into().ok())?
    }

    fn is_scalar(&self, x: NodeId, value: f32) -> bool {
        self.known_number(x) == Some(value) && self.graph[x].ty.rank() == 0
    }

    /// If `x` is `function` of `value` and something else, that.
    fn beside(&self, x: NodeId, function: Binary, value: f32) -> Option<NodeId> {
        let [a, b] = self.operands(x, Op::Binary(function))?;
        [(a, b), (b, a)].into_iter().find(|&(_, it)| self.is_scalar(it, value)).map(|(it, _)| it)
    }

    fn relu(&self, x: NodeId, zero: NodeId) -> Option<(Op, NodeId)> {
        self.is_scalar(zero, 0.0).then_some((Op::Unary(Unary::Relu), x))
    }

    fn sigmoid(&self, one: NodeId, divisor: NodeId) -> Option<(Op, NodeId)> {
        let power = self.beside(divisor, Binary::Add, 1.0)?;
        let [negated] = self.operands(power, Op::Unary(Unary::Exp))?;
        let x = self.beside(negated, Binary::Mul, -1.0)?;
        self.is_scalar(one, 1.0).then_some((Op::Unary(Unary::Sigmoid), x))
    }

    fn softmax(&self, powers: NodeId, total: NodeId) -> Option<(Op, NodeId)> {
        let [shifted] = self.operands(powers, Op::Unary(Unary::Exp))?;
        let [x, largest] = self.operands(shifted, Op::Binary(Binary::Sub))?;
        // Neither a finite start nor a row of NaNs changes what a softmax gives.
        let largest =
            self.beside(largest, Binary::Max, -largest_finite(self.dtype(x))).unwrap_or(largest);
        let largest = self.without_nan_mark(largest);
        let is_along = |&axis: &usize| {
            self.operands(total, reduce(Reduction::Sum, axis)) == Some([powers])
                && (self.operands(largest, reduce(Reduction::Max, axis)))
                    .is_some_and(|[values]| values == x || self.with_nans(values) == Some(x))
        };
        (0..self.graph[x].ty.rank()).find(is_along).map(|axis| (softmax(axis), x))
    }

    /// See [`Combiner::keeping_nan`](crate::to_nn::reduction::Combiner::keeping_nan).
    fn without_nan_mark(&self, x: NodeId) -> NodeId {
        let unmarked = || {
            let [total, any] = self.operands(x, Op::Binary(Binary::Mul))?;
            let [marks] = self.graph[any].operands[..] else { return None };
            let [is_number] = self.operands(marks, Op::Cast(self.dtype(x)))?;
            let [a, b] = self.operands(is_number, Op::Binary(Binary::Equal))?;
            (a == b && self.graph[any].op == self.graph[total].op).then_some(total)
        };
        unmarked().unwrap_or(x)
    }

    /// If `x` is another tensor with its NaNs replaced, that. A NaN spoils its row either way.
    fn with_nans(&self, x: NodeId) -> Option<NodeId> {
        let [is_number, values, instead] = self.operands(x, Op::Select)?;
        let tested = self.operands(is_number, Op::Binary(Binary::Equal))?;
        (tested == [values; 2] && self.is_scalar(instead, f32::NEG_INFINITY)).then_some(values)
    }
}
