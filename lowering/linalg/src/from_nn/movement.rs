//! Ops that rearrange elements, or choose them by index.

use crate::from_nn::generic::loops;
use crate::from_nn::writer::{Value, Writer, element, tensor};
use ipu_nn::{DType, TensorType, Window};
use itertools::Itertools;

pub fn with_extent(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}

impl Writer {
    pub fn transpose(&mut self, x: &Value, permutation: &[usize], ty: &TensorType) -> Value {
        let (x, output) = (x.typed(), self.empty(ty).typed());
        self.tensor_op(
            ty,
            format!("linalg.transpose ins({x}) outs({output}) permutation = {permutation:?}"),
        )
    }

    /// By way of a vector, since linalg only merges axes or splits them.
    pub fn reshape(&mut self, x: &Value, shape: &[usize]) -> Value {
        if x.ty.shape == shape {
            return x.clone();
        }
        let vector = self.regroup(x, &[x.ty.elements()]);
        self.regroup(&vector, shape)
    }

    /// One of the two shapes is a vector's.
    fn regroup(&mut self, x: &Value, shape: &[usize]) -> Value {
        let (ty, ranks) = (TensorType::new(x.ty.dtype, shape), [x.ty.rank(), shape.len()]);
        let groups = if ranks.contains(&0) {
            Vec::new()
        } else {
            vec![(0..ranks[0].max(ranks[1])).collect_vec()]
        };
        let (name, types) = (&x.name, format!("{} into {}", tensor(&x.ty), tensor(&ty)));
        match ranks {
            [from, to] if from == to => x.clone(),
            [from, to] if from > to => {
                self.tensor_op(&ty, format!("tensor.collapse_shape {name} {groups:?} : {types}"))
            }
            _ => self.tensor_op(
                &ty,
                format!("tensor.expand_shape {name} {groups:?} output_shape {shape:?} : {types}"),
            ),
        }
    }

    pub fn slice(&mut self, x: &Value, starts: &[usize], steps: &[i64], ty: &TensorType) -> Value {
        let steps = steps
            .iter()
            .zip(&ty.shape)
            .map(|(&step, &count)| if count == 1 { 1 } else { step })
            .collect_vec();
        if steps.iter().all(|&step| step > 0) {
            let (name, shape, from, to) = (&x.name, &ty.shape, tensor(&x.ty), tensor(ty));
            return self.tensor_op(
                ty,
                format!(
                    "tensor.extract_slice {name}{starts:?} {shape:?} {steps:?} : {from} to {to}"
                ),
            );
        }
        let indices =
            (0..ty.rank()).map(|axis| format!("d{axis} * {} + {}", steps[axis], starts[axis]));
        self.parallel(ty, &[(x, indices.collect())], |_, x| x[0].clone())
    }

    pub fn concat(&mut self, parts: &[Value], axis: usize, ty: &TensorType) -> Value {
        let names = parts.iter().map(|part| &part.name).join(", ");
        let types = parts.iter().map(|part| tensor(&part.ty)).join(", ");
        self.tensor_op(
            ty,
            format!("tensor.concat dim({axis}) {names} : ({types}) -> {}", tensor(ty)),
        )
    }

    /// `x` starting at `low` in a tensor of zeros of `shape`.
    fn pad(&mut self, x: &Value, low: &[usize], shape: &[usize]) -> Value {
        if x.ty.shape == shape {
            return x.clone();
        }
        let high =
            (0..shape.len()).map(|axis| shape[axis] - low[axis] - x.ty.shape[axis]).collect_vec();
        let (ty, zero, location) =
            (TensorType::new(x.ty.dtype, shape), self.zero(x.ty.dtype), self.location.clone());
        let indices = shape.iter().map(|_| format!("{}: index {location}", self.name())).join(", ");
        let body =
            format!("^bb0({indices}):\ntensor.yield {zero} : {} {location}", element(ty.dtype));
        let (name, from, to) = (&x.name, tensor(&x.ty), tensor(&ty));
        self.tensor_op(
            &ty,
            format!("tensor.pad {name} low{low:?} high{high:?} {{\n{body}\n}} : {from} to {to}"),
        )
    }

    /// If `shape` has a leading axis of partial results, `x` is the first, and the rest are zero.
    pub fn first_among_zeros(&mut self, x: &Value, shape: &[usize]) -> Value {
        if shape.len() == x.ty.rank() {
            return x.clone();
        }
        let first = self.reshape(x, &with_extent(shape, 0, 1));
        self.pad(&first, &vec![0; shape.len()], shape)
    }

    pub fn windows(&mut self, x: &Value, windows: &[Window], ty: &TensorType) -> Value {
        let (mut low, mut shape) = (vec![0; x.ty.rank()], x.ty.shape.clone());
        let mut indices = loops((0..shape.len()).map(|axis| Window::axis_after(windows, axis)));
        for &Window { axis, stride, dilation, before } in windows {
            let taps = Window::axis_after(windows, axis);
            let reach = (ty.shape[taps] - 1) * dilation + (ty.shape[taps + 1] - 1) * stride + 1;
            (low[axis], shape[axis]) = (before, reach.max(before + shape[axis]));
            indices[axis] = format!("d{taps} * {dilation} + d{} * {stride}", taps + 1);
        }
        let padded = self.pad(x, &low, &shape);
        self.parallel(ty, &[(&padded, indices)], |_, x| x[0].clone())
    }

    fn loop_index(&mut self, axis: usize) -> String {
        self.op(format!("linalg.index {axis} : index"))
    }

    /// An `index`, where a negative one counts from `extent`.
    fn position(&mut self, index: &str, dtype: DType, extent: usize) -> String {
        let index = self.convert(index, dtype, DType::I64);
        let (zero, extent) = (self.integer(0, "i64"), self.integer(extent as i64, "i64"));
        let is_negative = self.op(format!("arith.cmpi slt, {index}, {zero} : i64"));
        let from_end = self.op(format!("arith.addi {index}, {extent} : i64"));
        let position = self.op(format!("arith.select {is_negative}, {from_end}, {index} : i64"));
        self.op(format!("arith.index_cast {position} : i64 to index"))
    }

    pub fn gather(
        &mut self,
        table: &Value,
        indices: &Value,
        axis: usize,
        shape: &[usize],
    ) -> Value {
        let (ty, own) = (TensorType::new(table.ty.dtype, shape), axis..axis + indices.ty.rank());
        self.parallel(&ty, &[(indices, loops(own.clone()))], |w, x| {
            let mut at = (0..shape.len())
                .filter(|it| !own.contains(it))
                .map(|it| w.loop_index(it))
                .collect_vec();
            at.insert(axis, w.position(&x[0], indices.ty.dtype, table.ty.shape[axis]));
            w.op(format!(
                "tensor.extract {}[{}] : {}",
                table.name,
                at.join(", "),
                tensor(&table.ty)
            ))
        })
    }

    pub fn one_hot(&mut self, x: &[Value], axis: usize, ty: &TensorType) -> Value {
        let (others, dtype) = (loops((0..ty.rank()).filter(|&other| other != axis)), x[0].ty.dtype);
        self.parallel(ty, &[(&x[0], others), (&x[1], Vec::new()), (&x[2], Vec::new())], |w, x| {
            let (here, wanted) = (w.loop_index(axis), w.position(&x[0], dtype, ty.shape[axis]));
            let is_on = w.op(format!("arith.cmpi eq, {here}, {wanted} : index"));
            w.op(format!("arith.select {is_on}, {}, {} : {}", x[2], x[1], element(ty.dtype)))
        })
    }
}
