//! A row kernel has each row on one tile, so a few long rows would leave the chip idle, or not fit
//! at all. Long reductions are done in two levels instead, and a softmax or a norm is built from those.

use ipu_nn::{Binary, DType, Error, Graph, Location, NodeId, Op, Tensor, TensorType, Unary};
use ipu_ops::nn::{LayerNorm, Reduce, Reduction, Softmax, Standardise};
use ipu_ops::{Definitions, OpDefinition};

/// The length of a piece: long enough to outweigh a launch, and a whole number of groups.
const PIECE: usize = 1024;
const LONGEST_ROW: usize = 4 * PIECE;

/// A softmax or a norm stays whole if one row of its operands and result takes at most `row_bytes`.
pub(crate) fn split_long_rows(graph: &Graph, row_bytes: usize) -> Result<Graph, Error> {
    let known_ahead = graph.known_ahead();
    graph.replacing(|split, id, copies| {
        let node = &graph[id];
        let axis = node.op.definition().and_then(|it| it.row_axis(node.ty.rank()));
        let length = axis.zip(node.operands.first()).map(|(axis, &x)| graph[x].ty.shape[axis]);
        let Some(length) = length.filter(|&it| it > LONGEST_ROW && !known_ahead[id]) else {
            return Ok(None);
        };
        let operands: Vec<_> = node.operands.iter().map(|&operand| copies[operand]).collect();
        let (x, mut writer) = (operands[0], Writer { graph: split, location: &node.location });
        if let Some(&Reduce { kind, axis }) = node.op.get() {
            return writer.reduce(kind, x, axis).map(Some);
        }
        let wide = if length * node.ty.dtype.bytes() * (operands.len() + 1) <= row_bytes {
            return Ok(None);
        } else if let Some(&softmax) = node.op.get() {
            writer.softmax(softmax, x)?
        } else if let Some(&Standardise { mean, epsilon, centred }) = node.op.get() {
            let standard = writer.standardise(x, epsilon, centred)?;
            writer.with_scalar(Binary::Add, standard, mean)?
        } else if let Some(&LayerNorm { epsilon }) = node.op.get() {
            let standard = writer.standardise(x, epsilon, false)?;
            let scaled = writer.binary(Binary::Mul, standard, operands[1])?;
            writer.binary(Binary::Add, scaled, operands[2])?
        } else {
            return Ok(None);
        };
        writer.cast(wide, node.ty.dtype).map(Some)
    })
}

struct Writer<'a> {
    graph: &'a mut Graph,
    location: &'a Location,
}

impl Writer<'_> {
    fn push(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId, Error> {
        self.graph.push(op, operands, self.location)
    }

    /// In f32.
    fn binary(&mut self, function: Binary, a: NodeId, b: NodeId) -> Result<NodeId, Error> {
        let operands = [self.cast(a, DType::F32)?, self.cast(b, DType::F32)?];
        self.push(Op::Binary(function), &operands)
    }

    fn with_scalar(&mut self, function: Binary, x: NodeId, scalar: f32) -> Result<NodeId, Error> {
        let scalar = Tensor::from_f32(TensorType::new(DType::F32, []), &[scalar]);
        let scalar = self.push(Op::Constant(scalar), &[])?;
        self.binary(function, x, scalar)
    }

    fn softmax(&mut self, Softmax { axis, masked }: Softmax, x: NodeId) -> Result<NodeId, Error> {
        let mut top = self.reduce(Reduction::Max, x, axis)?;
        if masked {
            top =
                self.with_scalar(Binary::Max, top, Softmax::lowest_score(self.graph[x].ty.dtype))?;
        }
        let below = self.binary(Binary::Sub, x, top)?;
        let powers = self.push(Op::Unary(Unary::Exp), &[below])?;
        let mut total = self.reduce(Reduction::Sum, powers, axis)?;
        if masked {
            total = self.with_scalar(Binary::Max, total, 1.0)?;
        }
        self.binary(Binary::Div, powers, total)
    }

    fn standardise(&mut self, x: NodeId, epsilon: f32, is_centred: bool) -> Result<NodeId, Error> {
        let (axis, mut x) = (self.graph[x].ty.rank() - 1, self.cast(x, DType::F32)?);
        if !is_centred {
            let mean = self.reduce(Reduction::Mean, x, axis)?;
            x = self.binary(Binary::Sub, x, mean)?;
        }
        let squares = self.binary(Binary::Mul, x, x)?;
        let variance = self.reduce(Reduction::Mean, squares, axis)?;
        let variance = self.with_scalar(Binary::Add, variance, epsilon)?;
        let deviation = self.push(Op::Unary(Unary::Sqrt), &[variance])?;
        self.binary(Binary::Div, x, deviation)
    }

    /// The sums between the levels are f32, as they are within a row kernel.
    fn reduce(&mut self, kind: Reduction, x: NodeId, axis: usize) -> Result<NodeId, Error> {
        let ty = self.graph[x].ty.clone();
        let wide = self.cast(x, DType::F32)?;
        let total = if kind == Reduction::Max { kind } else { Reduction::Sum };
        let mut result = self.total(total, wide, axis)?;
        if kind == Reduction::Mean {
            let count = Tensor::from_i64(TensorType::new(DType::F32, []), &[ty.shape[axis] as i64]);
            let count = self.push(Op::Constant(count), &[])?;
            result = self.push(Op::Binary(Binary::Div), &[result, count])?;
        }
        self.cast(result, ty.dtype)
    }

    fn cast(&mut self, x: NodeId, dtype: DType) -> Result<NodeId, Error> {
        if self.graph[x].ty.dtype == dtype { Ok(x) } else { self.push(Op::Cast(dtype), &[x]) }
    }

    /// `kind` is `Sum` or `Max`, which give the same when applied to the results of pieces.
    fn total(&mut self, kind: Reduction, x: NodeId, axis: usize) -> Result<NodeId, Error> {
        let shape = self.graph[x].ty.shape.clone();
        let (pieces, rest) = (shape[axis] / PIECE, shape[axis] % PIECE);
        let with_extents =
            |extents: &[usize]| [&shape[..axis], extents, &shape[axis + 1..]].concat();
        if shape[axis] <= LONGEST_ROW {
            return self.push(Reduce { kind, axis }.into_op(), &[x]);
        }
        let slice = |start: usize, extent| Op::slice_along(&shape, axis, start..start + extent);
        let whole = if rest == 0 { x } else { self.push(slice(0, pieces * PIECE), &[x])? };
        let folded = self.push(Op::Reshape { shape: with_extents(&[pieces, PIECE]) }, &[whole])?;
        let sums = self.total(kind, folded, axis + 1)?;
        let sums = self.push(Op::Reshape { shape: with_extents(&[pieces]) }, &[sums])?;
        let total = self.total(kind, sums, axis)?;
        if rest == 0 {
            return Ok(total);
        }
        let tail = self.push(slice(pieces * PIECE, rest), &[x])?;
        let tail = self.total(kind, tail, axis)?;
        let join = if kind == Reduction::Max { Binary::Max } else { Binary::Add };
        self.push(Op::Binary(join), &[total, tail])
    }
}
