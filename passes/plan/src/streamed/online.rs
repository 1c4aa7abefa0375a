//! The online softmax of Milakov and Gimelshein, over blocks of keys.
//!
//! The result so far is always a weighted mean of values, so it overflows no sooner than they do.

use super::{Attention, Writer};
use ipu_nn::Binary::{self, Add, Div, Max, Mul, Sub};
use ipu_nn::{DType, Error, Location, NodeId, Op, Tensor, TensorType, Unary};
use ipu_ops::nn::{Reduce, Reduction, Softmax};
use ipu_ops::{Definitions, OpDefinition};
use itertools::Itertools;
use std::ops::Range;

/// What the blocks so far come to. The first two have one element for each row.
struct Running {
    top: NodeId,
    /// Of the powers, taken from `top`. In f32.
    total: NodeId,
    result: NodeId,
}

/// Adds ops that are named after the softmax.
struct Steps<'w, 'g> {
    writer: &'w mut Writer<'g>,
    location: &'g Location,
}

impl Steps<'_, '_> {
    fn op(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId, Error> {
        self.writer.push(op, operands, self.location)
    }

    fn dtype(&self, id: NodeId) -> DType {
        self.writer.new[id].ty.dtype
    }

    fn cast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId, Error> {
        if self.dtype(x) == dtype { Ok(x) } else { self.op(Op::Cast(dtype), &[x]) }
    }

    /// In the type of `a`.
    fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Result<NodeId, Error> {
        let b = self.cast(b, self.dtype(a))?;
        self.op(Op::Binary(function), &[a, b])
    }

    fn at_least(&mut self, x: NodeId, bound: f32) -> Result<NodeId, Error> {
        let bound = Tensor::from_f32(TensorType::new(self.dtype(x), []), &[bound]);
        let bound = self.op(Op::Constant(bound), &[])?;
        self.binary(Max, x, bound)
    }

    fn power(&mut self, x: NodeId, top: NodeId) -> Result<NodeId, Error> {
        let below = self.binary(Sub, x, top)?;
        self.op(Op::Unary(Unary::Exp), &[below])
    }
}

impl Attention {
    /// `axis` of the scores is the keys'.
    pub(super) fn online(
        &self,
        writer: &mut Writer,
        axis: usize,
        blocks: &[Range<usize>],
    ) -> Result<NodeId, Error> {
        let (old, softmax, last) =
            (writer.old, &writer.old[self.softmax], &writer.old[self.last()]);
        let [rows, of_values, _] = self.letters(old);
        let keys = of_values.iter().position(|letter| *letter == rows[axis]);
        let keys = keys.expect("both operands have a summed letter");
        let reduce = |kind| Reduce { kind, axis }.into_op();
        let mut steps = Steps { writer, location: &softmax.location };
        let mut running: Option<Running> = None;
        for block in blocks {
            let scores = steps.writer.part(self, softmax.operands[0], axis, block)?;
            let peak = steps.op(reduce(Reduction::Max), &[scores])?;
            let top = match &running {
                Some(before) => steps.binary(Max, peak, before.top)?,
                // A mask may hide the whole of a first block.
                None if softmax.ty.dtype == DType::F16 => steps.at_least(peak, -65504.0)?,
                None => steps.at_least(peak, f32::MIN)?,
            };
            let powers = steps.power(scores, top)?;
            let wide = steps.cast(powers, DType::F32)?;
            let mut total = steps.op(reduce(Reduction::Sum), &[wide])?;
            let mut earlier = None;
            if let Some(before) = &running {
                let fading = steps.power(before.top, top)?;
                let faded = steps.binary(Mul, before.total, fading)?;
                (total, earlier) = (steps.binary(Add, total, faded)?, Some((before.result, faded)));
            }
            // A total is 0 or at least 1. Only at the end does 0 mean a row with no softmax.
            let is_masked = softmax.op.get().is_some_and(|op: &Softmax| op.masked);
            let is_last = Some(block) == blocks.last();
            let divisor = if is_last && !is_masked { total } else { steps.at_least(total, 1.0)? };
            let one = Tensor::from_f32(TensorType::new(DType::F32, []), &[1.0]);
            let one = steps.op(Op::Constant(one), &[])?;
            let share = steps.binary(Div, one, divisor)?;
            let shares = steps.binary(Mul, powers, share)?;
            let shares = steps.cast(shares, holding_one(old[last.operands[self.side]].ty.dtype))?;
            let values = steps.writer.part(self, last.operands[1 - self.side], keys, block)?;
            let mut operands = [shares, values];
            operands.rotate_left(self.side);
            let mut result = steps.writer.push(last.op.clone(), &operands, &last.location)?;
            if let Some((before, faded)) = earlier {
                let kept = steps.binary(Mul, faded, share)?;
                let kept = self.beside_result(&mut steps, kept, axis)?;
                let before = steps.binary(Mul, before, kept)?;
                result = steps.binary(Add, result, before)?;
            }
            running = Some(Running { top, total, result });
        }
        Ok(running.expect("there are blocks").result)
    }

    /// A value for each row of the scores, with the axes of the result.
    fn beside_result(&self, steps: &mut Steps, x: NodeId, keys: usize) -> Result<NodeId, Error> {
        let [rows, _, result] = self.letters(steps.writer.old);
        let places = result.iter().map(|it| rows.iter().position(|own| own == it)).collect_vec();
        let permutation = places.iter().flatten().copied().chain([keys]).collect_vec();
        let extents = &steps.writer.new[x].ty.shape;
        let shape = places.iter().map(|place| place.map_or(1, |axis| extents[axis])).collect();
        let turned = steps.op(Op::Transpose { permutation }, &[x])?;
        steps.op(Op::Reshape { shape }, &[turned])
    }
}

/// A share among the first keys may be 1, however small the measured ones were.
fn holding_one(dtype: DType) -> DType {
    match dtype {
        DType::F8 { format, scale } => {
            DType::F8 { format, scale: scale.max(-(format.largest().log2() as i8)) }
        }
        wider => wider,
    }
}
