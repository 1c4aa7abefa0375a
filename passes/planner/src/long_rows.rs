//! A row kernel has each row on one tile, so a few long rows would leave the chip
//! idle, or not fit at all. Long reductions are done in two levels instead.

use ipu_nn::{Binary, DType, Error, Graph, Location, NodeId, Op, Output, Tensor, TensorType};
use ipu_ops::nn::{Reduce, Reduction};
use ipu_ops::{Definitions, OpDefinition};

/// The length of a piece: long enough to outweigh a launch, and a whole number of groups.
const PIECE: usize = 1024;
const LONGEST_ROW: usize = 4 * PIECE;

pub(crate) fn split_long_reductions(graph: &Graph) -> Result<Graph, Error> {
    let (mut split, mut new_ids) = (Graph::default(), Vec::new());
    for (node, known_ahead) in graph.nodes().iter().zip(graph.known_ahead()) {
        let operands: Vec<NodeId> = node.operands.iter().map(|&operand| new_ids[operand]).collect();
        let mut writer = Writer { graph: &mut split, location: &node.location };
        new_ids.push(match node.op.get() {
            Some(&Reduce { kind, axis })
                if !known_ahead && graph[node.operands[0]].ty.shape[axis] > LONGEST_ROW =>
            {
                writer.reduce(kind, operands[0], axis)?
            }
            _ => writer.push(node.op.clone(), &operands)?,
        });
    }
    split.outputs = graph
        .outputs
        .iter()
        .map(|output| Output { node: new_ids[output.node], ..output.clone() })
        .collect();
    Ok(split)
}

struct Writer<'a> {
    graph: &'a mut Graph,
    location: &'a Location,
}

impl Writer<'_> {
    fn push(&mut self, op: Op, operands: &[NodeId]) -> Result<NodeId, Error> {
        self.graph.push(op, operands, self.location)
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
