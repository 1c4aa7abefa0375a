//! What an op costs, in units of one elementwise addition.
//!
//! The numbers only rank equivalent graphs. They are not cycles of any target.

use ipu_nn::{Binary, Graph, Op, TensorType, Unary};

pub type Cost = i128;

/// Starting any op at run time.
const LAUNCH: Cost = 1000;
const MULTIPLY_ADDS_PER_UNIT: Cost = 16;

pub fn of_op(op: &Op, operands: &[&TensorType], result: &TensorType, known_ahead: bool) -> Cost {
    let written = result.elements() as Cost;
    let read: Cost = operands.iter().map(|ty| ty.elements() as Cost).sum();
    let work = match op {
        Op::Input { .. } | Op::Weight(_) | Op::Constant(_) => return 0,
        // Free, but of two equal graphs the one with less to package wins.
        _ if known_ahead => return 1,
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul) => written,
        Op::Unary(Unary::Relu) | Op::Cast(_) => written,
        Op::Unary(Unary::Exp | Unary::Log | Unary::Sigmoid | Unary::Floor) => 4 * written,
        Op::Binary(Binary::Div) | Op::Unary(Unary::Sqrt) => 4 * written,
        Op::Unary(Unary::Erf | Unary::Tanh | Unary::Gelu | Unary::GeluTanh) => 8 * written,
        // Dearer than a second launch, so that a cube is always two products.
        Op::Binary(Binary::Pow) => 16 * written + LAUNCH,
        Op::Binary(_) | Op::Select => 4 * written,
        Op::Windows { .. } => 8 * written,
        Op::Reduce { .. } | Op::SumPartials => 2 * read,
        Op::LayerNorm { .. } => 6 * written,
        Op::Softmax { .. } => 12 * written,
        Op::Reshape { .. } | Op::Slice { .. } | Op::Concat { .. } | Op::Gather { .. } => {
            8 * written
        }
        Op::Transpose { .. } | Op::Distribute | Op::Relayout => 12 * written,
        // It moves its operands and its result, so it is never repeated to save a transpose.
        Op::Contract { axes, .. } => {
            let extents = axes.lhs().iter().zip(&operands[0].shape);
            let summed = extents.filter(|(label, _)| !axes.result().contains(label));
            let depth: Cost = summed.map(|(_, &extent)| extent as Cost).product();
            24 * (read + written) + written * depth / MULTIPLY_ADDS_PER_UNIT + LAUNCH
        }
    };
    LAUNCH + work
}

pub fn of_graph(graph: &Graph) -> Cost {
    let costs = graph.nodes().iter().zip(graph.known_ahead()).map(|(node, known_ahead)| {
        let operands: Vec<_> = node.operands.iter().map(|&operand| &graph[operand].ty).collect();
        of_op(&node.op, &operands, &node.ty, known_ahead)
    });
    costs.sum()
}
