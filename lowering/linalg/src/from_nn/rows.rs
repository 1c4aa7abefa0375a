//! Ops that combine elements.

use crate::from_nn::generic::loops;
use crate::from_nn::movement::with_extent;
use crate::from_nn::writer::{Value, Writer, element};
use ipu_nn::{Binary, DType, Einsum, Op, Tensor, TensorType, Unary};
use ipu_ops::Definitions;
use ipu_ops::nn::{LayerNorm, OneHot, Reduce, Reduction, Softmax, Standardise};
use itertools::Itertools;

impl Writer {
    /// The ops that are made of simpler ones. `None` for an op that has no linalg form.
    pub fn composite(&mut self, op: &Op, x: &[Value], ty: &TensorType) -> Option<Value> {
        let wide = if let Some(&OneHot { axis, .. }) = op.get() {
            self.one_hot(x, axis, ty)
        } else if let Some(&Reduce { kind, axis }) = op.get() {
            match kind {
                Reduction::Sum => self.sum(&x[0], axis),
                Reduction::Mean => self.mean(&x[0], axis),
                Reduction::Max => self.largest(&x[0], axis),
            }
        } else if let Some(&softmax) = op.get() {
            self.softmax(&x[0], softmax)
        } else if let Some(&Standardise { mean, epsilon, centred }) = op.get() {
            let (normalised, mean) = (self.normalised(&x[0], centred, epsilon), self.scalar(mean));
            self.binary(Binary::Add, &normalised, &mean)
        } else {
            self.layer_norm(x, op.get::<LayerNorm>()?.epsilon)
        };
        Some(self.cast(&wide, ty.dtype))
    }

    /// Gives f32.
    pub fn contract(&mut self, axes: &Einsum, a: &Value, b: &Value, shape: &[usize]) -> Value {
        let letters = axes.result().iter().chain(axes.lhs()).unique().collect_vec();
        let indices = |axes: &[u8]| {
            loops(axes.iter().filter_map(|axis| letters.iter().position(|it| *it == axis)))
        };
        let zero = self.zero(DType::F32);
        let sums = self.filled(&TensorType::new(DType::F32, shape), &zero);
        let inputs = [(a, indices(axes.lhs())), (b, indices(axes.rhs()))];
        self.generic(letters.len(), &inputs, (&sums, indices(axes.result())), |w, x| {
            let (a, b) = (w.widen(&x[0], a.ty.dtype), w.widen(&x[1], b.ty.dtype));
            let product = w.real("arith.mulf", &[&a, &b]);
            w.real("arith.addf", &[&x[2], &product])
        })
    }

    /// Leaves `axis` with extent 1, and floats as f32.
    fn reduce(&mut self, x: &Value, axis: usize, combiner: &str, start: &str) -> Value {
        let (from, rank) = (x.ty.dtype, x.ty.rank());
        let to = if from.is_float() { DType::F32 } else { from };
        let kept = (0..rank).filter(|&other| other != axis).collect_vec();
        let shape = kept.iter().map(|&axis| x.ty.shape[axis]).collect_vec();
        let totals = self.filled(&TensorType::new(to, shape), start);
        let totals = self.generic(rank, &[(x, loops(0..rank))], (&totals, loops(kept)), |w, x| {
            let term = w.convert(&x[0], from, to);
            w.op(format!("{combiner} {}, {term} : {}", x[1], element(to)))
        });
        self.reshape(&totals, &with_extent(&x.ty.shape, axis, 1))
    }

    pub fn sum(&mut self, x: &Value, axis: usize) -> Value {
        let (dtype, combiner) = match x.ty.dtype {
            dtype if dtype.is_float() => (DType::F32, "arith.addf"),
            dtype => (dtype, "arith.addi"),
        };
        let zero = self.zero(dtype);
        self.reduce(x, axis, combiner, &zero)
    }

    fn largest(&mut self, x: &Value, axis: usize) -> Value {
        let lowest = self.float(f32::NEG_INFINITY);
        self.reduce(x, axis, "arith.maximumf", &lowest)
    }

    fn scalar(&mut self, value: f32) -> Value {
        self.constant(&Tensor::from_f32(TensorType::new(DType::F32, []), &[value]))
    }

    fn mean(&mut self, x: &Value, axis: usize) -> Value {
        let (sums, count) = (self.sum(x, axis), self.scalar(x.ty.shape[axis] as f32));
        self.binary(Binary::Div, &sums, &count)
    }

    fn softmax(&mut self, x: &Value, Softmax { axis, masked }: Softmax) -> Value {
        let x = self.cast(x, DType::F32);
        let at_least = |writer: &mut Self, value: Value, bound: f32| {
            if !masked {
                return value;
            }
            let bound = writer.scalar(bound);
            writer.binary(Binary::Max, &value, &bound)
        };
        let largest = self.largest(&x, axis);
        let largest = at_least(self, largest, f32::MIN);
        let shifted = self.binary(Binary::Sub, &x, &largest);
        let powers = self.unary(Unary::Exp, &shifted);
        let total = self.sum(&powers, axis);
        let total = at_least(self, total, 1.0);
        self.binary(Binary::Div, &powers, &total)
    }

    fn layer_norm(&mut self, operands: &[Value], epsilon: f32) -> Value {
        let normalised = self.normalised(&operands[0], false, epsilon);
        let [scale, bias] = [1, 2].map(|index| self.cast(&operands[index], DType::F32));
        let scaled = self.binary(Binary::Mul, &normalised, &scale);
        self.binary(Binary::Add, &scaled, &bias)
    }

    fn normalised(&mut self, x: &Value, is_centred: bool, epsilon: f32) -> Value {
        let (mut centred, axis) = (self.cast(x, DType::F32), x.ty.rank() - 1);
        if !is_centred {
            let mean = self.mean(&centred, axis);
            centred = self.binary(Binary::Sub, &centred, &mean);
        }
        let squares = self.binary(Binary::Mul, &centred, &centred);
        let (variance, epsilon) = (self.mean(&squares, axis), self.scalar(epsilon));
        let guarded = self.binary(Binary::Add, &variance, &epsilon);
        let deviation = self.unary(Unary::Sqrt, &guarded);
        self.binary(Binary::Div, &centred, &deviation)
    }
}
