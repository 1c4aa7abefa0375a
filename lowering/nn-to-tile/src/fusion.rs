//! Which elementwise ops run inside the vertex of their user.

use crate::kernels::{apply, is_row_op};
use ipu_layout::Sharded;
use ipu_nn::{DType, Float, Graph, Node, NodeId, Op};
use ipu_tile::{Expr, PACKED_PANEL, ROW_PANEL};
use itertools::Itertools;

/// Keeps a vertex's pointers and temporaries within a worker's registers.
const MAX_INPUTS: usize = 3;
const MAX_OPS: usize = 8;

/// The value of a node that is one float on every tile. It needs no buffer.
pub(crate) fn scalar(graph: &Graph, id: NodeId) -> Option<Float> {
    match (&graph[id].op, graph[id].operands.first().map(|&operand| &graph[operand].op)) {
        (Op::Distribute, Some(Op::Constant(value)))
            if value.ty().elements() == 1
                && matches!(value.ty().dtype, DType::F16 | DType::F32) =>
        {
            // A kernel's text keeps no NaN's payload.
            Some(Float::new(
                Some(value.to_f32()[0]).filter(|value| !value.is_nan()).unwrap_or(f32::NAN),
            ))
        }
        _ => None,
    }
}

/// For each node, whether its only user computes it on the way.
pub(crate) fn fused_into_user(graph: &Graph) -> Vec<bool> {
    let uses = graph.use_counts();
    let mut fused = vec![false; uses.len()];
    // The inputs and ops of the expression that ends at each node, if one does.
    let mut sizes: Vec<Option<(usize, usize)>> = vec![None; uses.len()];
    for (id, node) in graph.nodes().iter().enumerate().filter(|(_, node)| node.layout.is_some()) {
        let is_private =
            |operand: NodeId| uses[operand] == 1 && runs_in_step(&graph[operand], node);
        if matches!(node.op, Op::Cast(DType::F16 | DType::F32))
            && is_row_op(&graph[node.operands[0]].op)
            && is_private(node.operands[0])
        {
            fused[node.operands[0]] = true;
        } else if node.op.is_elementwise() || is_row_op(&node.op) {
            let operands =
                if is_row_op(&node.op) { &node.operands[..1] } else { &node.operands[..] };
            let mut size =
                (operands.iter().filter(|&&operand| scalar(graph, operand).is_none()).count(), 1);
            for &operand in operands.iter().filter(|&&operand| is_private(operand)) {
                let Some((inputs, ops)) = sizes[operand] else { continue };
                let joined = (size.0 - 1 + inputs, size.1 + ops);
                if joined.0 <= MAX_INPUTS && joined.1 <= MAX_OPS {
                    (fused[operand], size) = (true, joined);
                }
            }
            sizes[id] = node.op.is_elementwise().then_some(size);
        }
    }
    fused
}

/// Whether `user` visits each group of `operand` once, in its own loops.
fn runs_in_step(operand: &Node, user: &Node) -> bool {
    let (Some(a), Some(b)) = (&operand.layout, &user.layout) else { return false };
    let shape = &user.ty.shape;
    // A `pack` kernel reads rows and narrower panels as they lie.
    let packs = matches!(user.op, Op::Cast(DType::F8 { .. }))
        && operand.op.is_elementwise()
        && b.panel_width() == Some(PACKED_PANEL)
        && a.panel_width().is_none_or(|width| width == ROW_PANEL)
        && a.vector_axis() == b.vector_axis()
        && Sharded { shape, layout: a }.on_same_tiles(Sharded { shape, layout: b });
    packs
        || (operand.ty.shape == user.ty.shape || matches!(user.op, Op::Reduce { .. }))
            && (&a.grid, &a.grain, &a.order, a.lanes) == (&b.grid, &b.grain, &b.order, b.lanes)
}

/// An op, with all that is fused into it.
pub(crate) struct Fused<'g> {
    pub op: &'g Op,
    /// What an elementwise op computes, or what a row op runs over.
    pub expr: Option<Expr>,
    pub inputs: Vec<NodeId>,
}

impl<'g> Fused<'g> {
    pub fn ending_at(id: NodeId, graph: &'g Graph, fused: &[bool]) -> Self {
        let node = match graph[id].operands[..] {
            [operand] if fused[operand] && is_row_op(&graph[operand].op) => &graph[operand],
            _ => &graph[id],
        };
        let mut tree = Tree { graph, fused, inputs: Vec::new() };
        let (expr, plain_operands) = match &node.op {
            op if op.is_elementwise() => (Some(tree.of_op(node)), &[][..]),
            op if is_row_op(op) => (Some(tree.of_operand(node.operands[0])), &node.operands[1..]),
            _ => (None, &node.operands[..]),
        };
        Self { op: &node.op, expr, inputs: [&tree.inputs, plain_operands].concat() }
    }
}

struct Tree<'a> {
    graph: &'a Graph,
    fused: &'a [bool],
    inputs: Vec<NodeId>,
}

impl Tree<'_> {
    fn of_op(&mut self, node: &Node) -> Expr {
        apply(&node.op, node.operands.iter().map(|&operand| self.of_operand(operand)).collect_vec())
    }

    fn of_operand(&mut self, id: NodeId) -> Expr {
        let dtype = self.graph[id].ty.dtype;
        if let Some(value) = scalar(self.graph, id) {
            return Expr::Constant { value, dtype };
        }
        if self.fused[id] {
            return self.of_op(&self.graph[id]);
        }
        if !self.inputs.contains(&id) {
            self.inputs.push(id);
        }
        Expr::Input {
            index: self.inputs.iter().take_while(|&&input| input != id).count(),
            dtype,
            splat: false,
        }
    }
}
