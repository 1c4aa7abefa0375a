//! Which ops run inside the vertex of their user.

use crate::buffer_type;
use crate::epilogues::Epilogues;
use crate::kernels::{apply, expression_kernels, select};
use ipu_machine::Target;
use ipu_nn::{DType, Float, Graph, Node, NodeId, Op};
use ipu_ops::{Definitions, Lowering};
use ipu_tile::{BufferType, Expr, Geometry, Kernel, PACKED_PANEL, ROW_PANEL, Team, check_compute};
use itertools::Itertools;

/// Bounds the chains that the planner has to price.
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

/// Whether `user` can run in one vertex with the op that produces its operand.
///
/// It then does if it is the operand's only user, and the vertex has stack enough for its spills.
/// Work after a sum, and a cast after a row op, stay apart if that is faster.
fn fuses(producer: &Op, produced: &BufferType, user: &Op, result: &BufferType) -> bool {
    let (a, b) = (&produced.layout, &result.layout);
    let is_to_f8 = matches!(user, Op::Cast(DType::F8 { .. }));
    // The user visits each group of its operand once, in its own loops.
    let in_step = (produced.tensor.shape == result.tensor.shape || user.is_row_op())
        && (&a.grid, &a.grain, &a.order, a.lanes) == (&b.grid, &b.grain, &b.order, b.lanes);
    // Packed panels are made from rows and narrower panels as they lie.
    let packs = || {
        is_to_f8
            && b.panel_width() == Some(PACKED_PANEL)
            && a.panel_width().is_none_or(|width| width == ROW_PANEL)
            && a.vector_axis() == b.vector_axis()
            && produced.sharded().on_same_tiles(result.sharded())
    };
    match producer {
        Op::SumPartials => user.is_elementwise() && (in_step || packs()),
        _ if producer.is_row_op() && is_to_f8 => in_step && b.panel_width().is_none() || packs(),
        _ if producer.is_row_op() => in_step && matches!(user, Op::Cast(DType::F16 | DType::F32)),
        _ => {
            producer.is_elementwise()
                && (user.is_elementwise() || user.is_row_op())
                && (in_step || packs())
        }
    }
}

/// For each node, whether its only user computes it on the way.
pub(crate) fn fused_into_user(graph: &Graph, target: &Target) -> Vec<bool> {
    let uses = graph.use_counts();
    let types: Vec<_> = graph.nodes().iter().map(|node| buffer_type(node).ok()).collect();
    let mut fused = vec![false; uses.len()];
    // The user that each node could be fused into.
    let mut users = vec![None; uses.len()];
    // The ops of the expression that ends at each node, if one does.
    let mut sizes: Vec<Option<usize>> = vec![None; uses.len()];
    for (id, node) in graph.nodes().iter().enumerate() {
        let Some(result) = &types[id] else { continue };
        if node.op == Op::Relayout && graph[node.operands[0]].op.is_row_op() {
            let rows = node.operands[0];
            fused[rows] = uses[rows] == 1
                && Fused::ending_at(rows, graph, &fused).stores_a_part(&types, result, target);
            continue;
        }
        let operands = if node.op.is_row_op() { &node.operands[..1] } else { &node.operands[..] };
        let mut size = 1;
        let is_private = |&operand: &NodeId| {
            let can_fuse = |produced| fuses(&graph[operand].op, produced, &node.op, result);
            uses[operand] == 1 && types[operand].as_ref().is_some_and(can_fuse)
        };
        let mut ends_expression = node.op.is_elementwise();
        for operand in operands.iter().copied().filter(is_private) {
            users[operand] = Some(id);
            if let Some(ops) = sizes[operand] {
                fused[operand] = true;
                if size + ops <= MAX_OPS
                    && Fused::ending_at(id, graph, &fused).fits(&types, result, target)
                {
                    size += ops;
                } else {
                    fused[operand] = false;
                }
            } else if writes(graph, operand, node.ty.dtype) && !node.ty.dtype.is_f8() {
                (fused[operand], ends_expression) = (true, false);
            }
        }
        sizes[id] = ends_expression.then_some(size);
    }
    Epilogues { graph, target, types, users, fused }.add()
}

/// Whether the node is a row op whose vertex can give `result`.
fn writes(graph: &Graph, id: NodeId, result: DType) -> bool {
    let (op, operands) = (&graph[id].op, &graph[id].operands);
    let dtypes = operands.iter().map(|&operand| graph[operand].ty.dtype).collect_vec();
    let lowering = op.definition().filter(|_| op.is_row_op()).map(|op| op.lower(&dtypes, result));
    matches!(lowering, Some(Ok(Lowering::Rows(program))) if program.scratch().is_none_or(|own| own == result))
}

/// An op, with all that is fused into it.
pub(crate) struct Fused<'g> {
    pub op: &'g Op,
    /// What an elementwise op computes, what a row op runs over, or what follows a sum.
    pub expr: Option<Expr>,
    pub inputs: Vec<NodeId>,
}

impl<'g> Fused<'g> {
    pub fn ending_at(id: NodeId, graph: &'g Graph, fused: &[bool]) -> Self {
        let node = match graph[id].operands[..] {
            [operand] if fused[operand] && graph[operand].op.is_row_op() => &graph[operand],
            _ => &graph[id],
        };
        let sum = sum_in(node, graph, fused);
        let inputs = sum.map_or(Vec::new(), |sum| sum.operands.clone());
        let mut tree = Tree { graph, fused, inputs };
        let (expr, plain_operands) = match &node.op {
            op if op.is_elementwise() => (Some(tree.of_op(node)), &[][..]),
            op if op.is_row_op() => (Some(tree.of_operand(node.operands[0])), &node.operands[1..]),
            _ => (None, &node.operands[..]),
        };
        let op = &sum.unwrap_or(node).op;
        Self { op, expr, inputs: [&tree.inputs, plain_operands].concat() }
    }

    /// Whether a row op can store just the part of each row that a tile of `output` wants.
    fn stores_a_part(
        self,
        types: &[Option<BufferType>],
        output: &BufferType,
        target: &Target,
    ) -> bool {
        let inputs: Option<Vec<_>> = self.inputs.iter().map(|&id| types[id].as_ref()).collect();
        let kernel =
            inputs.and_then(|inputs| select(self.op, self.expr, &inputs, output, target).ok());
        matches!(kernel, Some((Kernel::Rows(rows), _)) if rows.team == Team::Part)
    }

    /// Whether its vertex has code for the target. `types` are those of all nodes.
    fn fits(&self, types: &[Option<BufferType>], output: &BufferType, target: &Target) -> bool {
        let kernel = || {
            let inputs: Vec<_> =
                self.inputs.iter().map(|&id| types[id].as_ref()).collect::<Option<_>>()?;
            let kernel = expression_kernels(self.op, self.expr.clone()?, &inputs, output)
                .ok()?
                .swap_remove(0);
            check_compute(&kernel, &Geometry::Aligned, &inputs, output).ok().map(|()| kernel)
        };
        // What has no kernel is reported when it is lowered.
        kernel().is_none_or(|kernel| ipu_tile_to_llvm::code_of(&kernel, target).is_ok())
    }
}

/// The sum that is fused into `node`, directly or not. There is at most one.
pub(crate) fn sum_in<'g>(node: &Node, graph: &'g Graph, fused: &[bool]) -> Option<&'g Node> {
    node.operands.iter().filter(|&&operand| fused[operand]).find_map(|&operand| {
        let operand = &graph[operand];
        if operand.op == Op::SumPartials { Some(operand) } else { sum_in(operand, graph, fused) }
    })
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
        let index = match &self.graph[id] {
            Node { op: Op::SumPartials, .. } if self.fused[id] => 0,
            node if self.fused[id] => return self.of_op(node),
            _ => self.inputs.iter().position(|&input| input == id).unwrap_or_else(|| {
                self.inputs.push(id);
                self.inputs.len() - 1
            }),
        };
        Expr::Input { index, dtype, splat: false }
    }
}
