//! Rearrangements, and broadcasts that wait until something needs them.

use crate::to_nn::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, MAX_INLINE_BYTES, NodeId, Op, Tensor, TensorType};
use itertools::Itertools;
use std::ops::Range;

/// How many elements of any type a constant can hold.
const SHORT: usize = MAX_INLINE_BYTES / 8;

/// A tensor. Its node has the same rank, but extent 1 on each axis that is broadcast.
#[derive(Clone)]
pub struct Lazy {
    pub node: NodeId,
    pub shape: Vec<usize>,
}

pub fn with_extent(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}

impl Builder {
    pub fn whole(&self, node: NodeId) -> Lazy {
        Lazy { node, shape: self.shape(node) }
    }

    pub fn splat(&mut self, scalar: NodeId, shape: &[usize]) -> Fallible<Lazy> {
        Ok(Lazy { node: self.reshape(scalar, &vec![1; shape.len()])?, shape: shape.to_vec() })
    }

    /// Carries out the broadcasts, as products with ones.
    pub fn expanded(&mut self, Lazy { node, shape }: &Lazy) -> Fallible<NodeId> {
        let (own, dtype, mut result) = (self.shape(*node), self.dtype(*node), *node);
        let function = if dtype == DType::Bool { Binary::Min } else { Binary::Mul };
        for axis in (0..shape.len()).rev().filter(|&axis| own[axis] != shape[axis]) {
            let ones = self.ones(dtype, shape[axis])?;
            let ones =
                self.reshape(ones, &with_extent(&vec![1; shape.len()], axis, shape[axis]))?;
            result = self.binary(function, result, ones)?;
        }
        Ok(result)
    }

    fn ones(&mut self, dtype: DType, length: usize) -> Fallible<NodeId> {
        if length <= SHORT {
            return self
                .constant(Tensor::from_i64(TensorType::new(dtype, [length]), &vec![1; length]));
        }
        let (rows, row) = (self.ones(dtype, length.div_ceil(SHORT))?, self.ones(dtype, SHORT)?);
        self.outer(Binary::Min, rows, row, length)
    }

    /// 0, 1, 2, ...
    pub fn counting(&mut self, length: usize) -> Fallible<NodeId> {
        if length <= SHORT {
            let ty = TensorType::new(DType::I64, [length]);
            return self.constant(Tensor::from_i64(ty, &(0..length as i64).collect_vec()));
        }
        let (rows, row) = (self.counting(length.div_ceil(SHORT))?, self.counting(SHORT)?);
        let starts = self.with_integer(Binary::Mul, rows, SHORT as i64)?;
        self.outer(Binary::Add, starts, row, length)
    }

    /// The first `length` elements of an outer product: a long vector from short constants.
    fn outer(
        &mut self,
        function: Binary,
        rows: NodeId,
        row: NodeId,
        length: usize,
    ) -> Fallible<NodeId> {
        let count = self.shape(rows)[0];
        let column = self.reshape(rows, &[count, 1])?;
        let table = self.binary(function, column, row)?;
        let vector = self.reshape(table, &[count * SHORT])?;
        self.part(vector, 0, 0..length)
    }

    pub fn reshape(&mut self, mut x: NodeId, shape: &[usize]) -> Fallible<NodeId> {
        if self.shape(x) != shape && matches!(self.graph[x].op, Op::Reshape { .. }) {
            x = self.graph[x].operands[0];
        }
        if self.shape(x) == shape {
            Ok(x)
        } else {
            self.op(Op::Reshape { shape: shape.to_vec() }, &[x])
        }
    }

    /// A broadcast can wait if only axes of extent 1 come and go.
    pub fn reshape_lazily(&mut self, x: &Lazy, shape: &[usize]) -> Fallible<Lazy> {
        let own = self.shape(x.node);
        if own.iter().all(|&extent| extent == 1) {
            return self.splat(x.node, shape);
        }
        let is_long = |extent: &&usize| **extent > 1;
        if !x.shape.iter().filter(is_long).eq(shape.iter().filter(is_long)) {
            let all = self.expanded(x)?;
            return Ok(Lazy { node: self.reshape(all, shape)?, shape: shape.to_vec() });
        }
        let mut stored = own.iter().zip(&x.shape).filter(|(_, full)| is_long(full));
        let extent = |&full: &usize| if full > 1 { stored.next().map_or(1, |it| *it.0) } else { 1 };
        let stored = shape.iter().map(extent).collect_vec();
        Ok(Lazy { node: self.reshape(x.node, &stored)?, shape: shape.to_vec() })
    }

    pub fn transpose(&mut self, x: NodeId, permutation: Vec<usize>) -> Fallible<NodeId> {
        let is_identity = permutation.iter().copied().eq(0..self.shape(x).len());
        if is_identity { Ok(x) } else { self.op(Op::Transpose { permutation }, &[x]) }
    }

    /// Takes a start, a step and a count for each axis.
    pub fn slice(&mut self, x: NodeId, ranges: &[(usize, i64, usize)]) -> Fallible<NodeId> {
        let plain = |&(start, step, count)| (start, if count == 1 { 1 } else { step }, count);
        let (starts, steps, shape): (Vec<_>, Vec<_>, Vec<_>) =
            ranges.iter().map(plain).multiunzip();
        let is_whole = shape == self.shape(x)
            && starts.iter().zip(&steps).all(|(&start, &step)| (start, step) == (0, 1));
        if is_whole { Ok(x) } else { self.op(Op::Slice { starts, steps, shape }, &[x]) }
    }

    /// Looks through a concatenation, so that a chain of insertions becomes one.
    pub fn part(&mut self, x: NodeId, axis: usize, range: Range<usize>) -> Fallible<NodeId> {
        let (mut start, mut inside) = (0, Vec::new());
        for piece in self.pieces(x, axis) {
            let mut ranges = self.shape(piece).into_iter().map(|all| (0, 1, all)).collect_vec();
            let end = start + ranges[axis].2;
            let (from, to) = (range.start.max(start), range.end.min(end));
            if from < to {
                ranges[axis] = (from - start, 1, to - from);
                inside.push(self.slice(piece, &ranges)?);
            }
            start = end;
        }
        self.concat(&inside, axis)
    }

    fn pieces(&self, x: NodeId, axis: usize) -> Vec<NodeId> {
        let node = &self.graph[x];
        if node.op == (Op::Concat { axis }) { node.operands.clone() } else { vec![x] }
    }

    pub fn concat(&mut self, parts: &[NodeId], axis: usize) -> Fallible<NodeId> {
        match parts {
            [only] => Ok(*only),
            _ => {
                let pieces = parts.iter().flat_map(|&part| self.pieces(part, axis)).collect_vec();
                self.op(Op::Concat { axis }, &pieces)
            }
        }
    }

    /// `x` starting at `low` in a tensor of `shape`, whose other elements are the scalar `filler`.
    pub fn pad(
        &mut self,
        x: NodeId,
        low: &[usize],
        shape: &[usize],
        filler: NodeId,
    ) -> Fallible<NodeId> {
        let mut padded = x;
        for axis in (0..shape.len()).rev() {
            let own = self.shape(padded);
            let high =
                low[axis].checked_add(own[axis]).and_then(|end| shape[axis].checked_sub(end));
            let high = high.ok_or("has a result that is too small for its padding")?;
            let mut border = |extent| -> Fallible<_> {
                let block = self.splat(filler, &with_extent(&own, axis, extent))?;
                self.expanded(&block)
            };
            let before = (low[axis] > 0).then(|| border(low[axis])).transpose()?;
            let after = (high > 0).then(|| border(high)).transpose()?;
            padded =
                self.concat(&before.into_iter().chain([padded]).chain(after).collect_vec(), axis)?;
        }
        if padded != x && self.known_number(filler) == Some(0.0) {
            self.zero_padded.insert(padded, (x, low.to_vec()));
        }
        Ok(padded)
    }

    /// `into` with `x` in the place of the elements that start at `offsets`.
    pub fn insert(&mut self, x: NodeId, into: NodeId, offsets: &[usize]) -> Fallible<NodeId> {
        let (own, whole) = (self.shape(x), self.shape(into));
        let Some(axis) =
            (0..whole.len()).find(|&axis| own[axis] != whole[axis] || offsets[axis] > 0)
        else {
            return Ok(x);
        };
        let (start, end) = (offsets[axis], offsets[axis].saturating_add(own[axis]));
        if end > whole[axis] {
            return Err(format!("writes outside axis {axis} of {}", self.graph[into].ty));
        }
        let old = self.part(into, axis, start..end)?;
        let mut parts = vec![self.insert(x, old, &with_extent(offsets, axis, 0))?];
        if start > 0 {
            parts.insert(0, self.part(into, axis, 0..start)?);
        }
        if end < whole[axis] {
            parts.push(self.part(into, axis, end..whole[axis])?);
        }
        self.concat(&parts, axis)
    }
}
