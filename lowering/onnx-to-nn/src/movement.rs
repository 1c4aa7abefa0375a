//! The rearrangements that handlers build on.

use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, MAX_INLINE_BYTES, NodeId, Op, TensorType, Window};
use itertools::Itertools;
use std::ops::Range;

pub fn with_extent(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}

/// The type of a vector that broadcasts along `axis` of a tensor of `rank` axes.
pub fn along(dtype: DType, rank: usize, axis: usize, extent: usize) -> TensorType {
    TensorType::new(dtype, with_extent(&vec![1; rank - axis], 0, extent))
}

impl Builder<'_> {
    pub fn reshape(&mut self, x: NodeId, shape: impl Into<Vec<usize>>) -> Fallible<NodeId> {
        let shape = shape.into();
        if self.shape(x) == shape { Ok(x) } else { self.op(Op::Reshape { shape }, &[x]) }
    }

    pub fn transpose(&mut self, x: NodeId, permutation: impl Into<Vec<usize>>) -> Fallible<NodeId> {
        let permutation = permutation.into();
        let moves_nothing = permutation.iter().copied().eq(0..self.ty(x).rank());
        if moves_nothing { Ok(x) } else { self.op(Op::Transpose { permutation }, &[x]) }
    }

    /// Puts the axis `from` at `to`, and leaves the others in their order.
    pub fn move_axis(&mut self, x: NodeId, from: usize, to: usize) -> Fallible<NodeId> {
        let mut axes = (0..self.ty(x).rank()).filter(|&axis| axis != from).collect_vec();
        if from.max(to) > axes.len() {
            return Err(format!("{} has too few axes", self.ty(x)));
        }
        axes.insert(to, from);
        self.transpose(x, axes)
    }

    pub fn concat(&mut self, parts: &[NodeId], axis: usize) -> Fallible<NodeId> {
        match parts {
            [] => Err("has nothing to join".into()),
            &[only] => Ok(only),
            _ => self.op(Op::Concat { axis }, parts),
        }
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(&mut self, parts: &[NodeId], axis: usize) -> Fallible<NodeId> {
        let parts: Vec<_> = parts.iter().map(|&part| self.unsqueeze(part, axis)).try_collect()?;
        self.concat(&parts, axis)
    }

    pub fn unsqueeze(&mut self, x: NodeId, axis: usize) -> Fallible<NodeId> {
        let shape = self.shape(x);
        let (before, after) =
            shape.split_at_checked(axis).ok_or_else(|| format!("{shape:?} has too few axes"))?;
        self.reshape(x, [before, &[1], after].concat())
    }

    /// What is at one index of `axis`, without that axis.
    pub fn at_index(&mut self, x: NodeId, axis: usize, index: usize) -> Fallible<NodeId> {
        let (part, mut shape) = (self.part(x, axis, index..index + 1)?, self.shape(x));
        shape.remove(axis);
        self.reshape(part, shape)
    }

    /// The extents of `x`, which must have `N` axes.
    pub fn extents<const N: usize>(&self, x: NodeId) -> Fallible<[usize; N]> {
        self.shape(x).try_into().map_err(|_| format!("needs {N} axes, not {}", self.ty(x)))
    }

    pub fn zeros(&mut self, dtype: DType, shape: &[usize]) -> Fallible<NodeId> {
        let zero = self.integer(dtype, 0)?;
        self.broadcast(zero, shape)
    }

    /// Merges `axis` and all the axes after it into one.
    pub fn merge_from(&mut self, x: NodeId, axis: usize) -> Fallible<NodeId> {
        let shape = self.shape(x);
        self.reshape(x, [&shape[..axis], &[shape[axis..].iter().product()]].concat())
    }

    /// Shapes `vector` to broadcast along the second axis of `x`.
    pub fn per_channel(&mut self, vector: NodeId, x: NodeId) -> Fallible<NodeId> {
        let (own, ty) = (self.ty(vector), self.ty(x));
        if ty.shape.get(1..2) != Some(&own.shape) {
            return Err(format!("needs a value for each channel of {ty}, not {own}"));
        }
        self.reshape(vector, along(own.dtype, ty.rank(), 1, ty.shape[1]).shape)
    }

    /// 0, 1, 2, ... in row-major order.
    pub fn counting(&mut self, ty: TensorType) -> Fallible<NodeId> {
        self.integer_table(ty, |i| i as i64)
    }

    /// `length` copies of `value`. A long vector is an outer product of short constants.
    pub fn filled(&mut self, dtype: DType, length: usize, value: f32) -> Fallible<NodeId> {
        let (mut vector, mut reached) = (self.scalar(dtype, value)?, 1);
        while reached < length {
            let copies = length.div_ceil(reached).min(MAX_INLINE_BYTES / dtype.bytes());
            let ones = self.table(TensorType::new(dtype, [copies, 1]), |_| 1.0)?;
            let rows = self.times(ones, vector)?;
            reached *= copies;
            vector = self.reshape(rows, [reached])?;
        }
        let vector = self.reshape(vector, [reached])?;
        self.part(vector, 0, 0..length)
    }

    pub fn broadcast(&mut self, x: NodeId, shape: &[usize]) -> Fallible<NodeId> {
        let TensorType { dtype, shape: own } = self.ty(x);
        TensorType::new(dtype, shape).check()?;
        if ipu_nn::broadcast_shapes(&own, shape).is_none_or(|both| both != shape) {
            return Err(format!("cannot broadcast {own:?} to {shape:?}"));
        }
        let own = [vec![1; shape.len() - own.len()], own].concat();
        let mut result = self.reshape(x, own.clone())?;
        for axis in (0..shape.len()).rev().filter(|&axis| own[axis] != shape[axis]) {
            let ones = self.filled(dtype, shape[axis], 1.0)?;
            let ones = self.reshape(ones, along(dtype, shape.len(), axis, shape[axis]).shape)?;
            result = self.times(ones, result)?;
        }
        Ok(result)
    }

    /// Multiplies `x`, of any type, by `ones`.
    fn times(&mut self, ones: NodeId, x: NodeId) -> Fallible<NodeId> {
        match self.ty(x).dtype {
            DType::Bool | DType::U32 => {
                let always = self.cast(ones, DType::Bool)?;
                self.select(always, x, x)
            }
            _ => self.binary(Binary::Mul, ones, x),
        }
    }

    pub fn part(&mut self, x: NodeId, axis: usize, range: Range<usize>) -> Fallible<NodeId> {
        self.stepped(x, axis, range.start, 1, range.len())
    }

    /// `count` elements along `axis`, from `start` and `step` apart.
    pub fn stepped(
        &mut self,
        x: NodeId,
        axis: usize,
        start: usize,
        step: i64,
        count: usize,
    ) -> Fallible<NodeId> {
        let whole = self.shape(x);
        if axis >= whole.len() {
            return Err(format!("{} has no axis {axis}", self.ty(x)));
        }
        if (start, count) == (0, whole[axis]) && (step == 1 || count == 1) {
            return Ok(x);
        }
        let (mut starts, mut steps) = (vec![0; whole.len()], vec![1; whole.len()]);
        (starts[axis], steps[axis]) = (start, if count > 1 { step } else { 1 });
        self.op(Op::Slice { starts, steps, shape: with_extent(&whole, axis, count) }, &[x])
    }

    /// `count` elements along `axis`, each from the index that `source` gives.
    pub fn take(
        &mut self,
        x: NodeId,
        axis: usize,
        count: usize,
        source: impl Fn(usize) -> i64,
    ) -> Fallible<NodeId> {
        let indices = self.integer_table(TensorType::new(DType::I32, [count]), source)?;
        self.gather(x, axis, indices)
    }

    /// Known indices are checked now, and become a slice if they are evenly spaced.
    pub fn gather(&mut self, table: NodeId, axis: usize, indices: NodeId) -> Fallible<NodeId> {
        let (ty, indices) = (self.ty(table), self.signed(indices)?);
        let rows = ty.shape[axis] as i64;
        let known = self.evaluate(indices)?.map(|tensor| tensor.to_i64()).unwrap_or_default();
        if let Some(index) = known.iter().find(|index| !(-rows..rows).contains(index)) {
            return Err(format!("index {index} is out of range for a table of {rows} rows"));
        }
        let known = known.iter().map(|index| index.rem_euclid(rows)).collect_vec();
        let step = known.get(1).map_or(1, |second| second - known[0]);
        if !known.is_empty() && step != 0 && known.windows(2).all(|pair| pair[1] - pair[0] == step)
        {
            let taken = self.stepped(table, axis, known[0] as usize, step, known.len())?;
            let shape = [&ty.shape[..axis], &self.shape(indices), &ty.shape[axis + 1..]].concat();
            return self.reshape(taken, shape);
        }
        // A look-up adds its tiles' results, so it needs a type with arithmetic.
        let table =
            self.cast(table, if ty.dtype.has_arithmetic() { ty.dtype } else { DType::I32 })?;
        let found = self.op(Op::Gather { axis, partials: None }, &[table, indices])?;
        self.cast(found, ty.dtype)
    }

    /// `indices` in a type that has arithmetic.
    pub fn signed(&mut self, indices: NodeId) -> Fallible<NodeId> {
        match self.ty(indices).dtype {
            DType::I32 | DType::I64 => Ok(indices),
            DType::U32 => self.cast(indices, DType::I64),
            other => Err(format!("needs integer indices, not {other}")),
        }
    }

    /// One tap of `window`, at `count` positions.
    pub fn tap(&mut self, x: NodeId, window: Window, count: usize) -> Fallible<NodeId> {
        let (whole, axis) = (self.shape(x), window.axis);
        let shape = [&whole[..axis], &[1, count], &whole[axis + 1..]].concat();
        let taps = self.op(Op::Windows { windows: vec![window], shape }, &[x])?;
        self.reshape(taps, with_extent(&whole, axis, count))
    }

    /// `x` after `before` zeros along `axis`, and then cut or padded with zeros to `extent`.
    pub fn shifted(
        &mut self,
        x: NodeId,
        axis: usize,
        before: usize,
        extent: usize,
    ) -> Fallible<NodeId> {
        self.tap(x, Window { axis, stride: 1, dilation: 1, before }, extent)
    }

    /// As [`Self::shifted`], with the scalar `filler` for zero.
    pub fn shifted_among(
        &mut self,
        x: NodeId,
        axis: usize,
        before: usize,
        extent: usize,
        filler: NodeId,
    ) -> Fallible<NodeId> {
        let (ty, padded) = (self.ty(x), self.shifted(x, axis, before, extent)?);
        let is_zero = |value: &ipu_nn::Tensor| value.bytes().iter().all(|&byte| byte == 0);
        if self.ty(filler).dtype == ty.dtype && self.known(filler).is_some_and(is_zero) {
            return Ok(padded);
        }
        let inside = |i| i64::from((before..before + ty.shape[axis]).contains(&i));
        let is_inside = self.integer_table(along(DType::Bool, ty.rank(), axis, extent), inside)?;
        self.select(is_inside, padded, filler)
    }
}
