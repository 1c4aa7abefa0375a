//! Products of one value with several weights, such as attention's Q, K and V.
//!
//! Splitting them, merging them or folding a norm into them pays only if all change at once,
//! which an extractor that changes one class at a time would not find. So these rules work on
//! the graph, before and after the e-graph.

mod centre;
mod merge;
mod norm;
mod rotaries;
mod split;

pub use centre::centre;
pub use merge::merge;
pub use norm::fold_norms;
pub use rotaries::merge_rotaries;
pub use split::split;

use ipu_nn::{Binary, Einsum, Graph, NodeId, Op};

/// A graph, and what the rules ask about it.
struct Survey<'a> {
    graph: &'a Graph,
    known: Vec<bool>,
    /// The rounding of these must not change.
    decisive: Vec<bool>,
    /// Once for each use. An output counts as a user of itself.
    users: Vec<Vec<NodeId>>,
}

/// A product of a run-time value and a weight.
#[derive(Clone, Copy)]
struct Projection<'a> {
    node: NodeId,
    axes: &'a Einsum,
    /// Which operand is the weight.
    side: usize,
    x: NodeId,
    weight: NodeId,
}

impl<'a> Survey<'a> {
    fn new(graph: &'a Graph) -> Self {
        let mut users = vec![Vec::new(); graph.nodes().len()];
        for (id, node) in graph.nodes().iter().enumerate() {
            node.operands.iter().for_each(|&operand| users[operand].push(id));
        }
        graph.outputs.iter().for_each(|output| users[output.node].push(output.node));
        Self { graph, known: graph.known_ahead(), decisive: graph.feeds_decision(), users }
    }

    fn projection(&self, node: NodeId) -> Option<Projection<'a>> {
        let Op::Contract { axes, partials: None, wide: false } = &self.graph[node].op else {
            return None;
        };
        let operands = &self.graph[node].operands;
        let side = operands.iter().position(|&id| self.known[id]).filter(|_| !self.known[node])?;
        Some(Projection { node, axes, side, x: operands[1 - side], weight: operands[side] })
    }

    /// The run-time value and the weight that `node` adds, if the sum has the value's shape.
    fn biased(&self, node: NodeId) -> Option<(NodeId, NodeId)> {
        let sum = &self.graph[node];
        let (&Op::Binary(Binary::Add), &[a, b]) = (&sum.op, &sum.operands[..]) else { return None };
        let (value, bias) = if self.known[b] { (a, b) } else { (b, a) };
        (self.known[bias] && !self.known[value] && self.graph[value].ty == sum.ty)
            .then_some((value, bias))
    }

    /// For a transpose or a reshape, the axis of its operand that begins where `axis` does.
    fn axis_before_move(&self, node: NodeId, axis: usize) -> Option<usize> {
        let node = &self.graph[node];
        match &node.op {
            Op::Transpose { permutation } => Some(permutation[axis]),
            Op::Reshape { shape } => {
                let from = &self.graph[node.operands[0]].ty.shape;
                let onward = |extents: &[usize]| extents.iter().product::<usize>();
                (0..from.len()).rfind(|&own| onward(&from[own..]) == onward(&shape[axis..]))
            }
            _ => None,
        }
    }

    /// The axis of `bias` that lies along `axis` of `sum`, unless it is broadcast there.
    fn axis_of_bias(&self, bias: NodeId, sum: NodeId, axis: usize) -> Option<usize> {
        let (own, whole) = (&self.graph[bias].ty.shape, &self.graph[sum].ty.shape);
        (axis + own.len()).checked_sub(whole.len()).filter(|&found| own[found] == whole[axis])
    }
}

impl Projection<'_> {
    fn labels(&self, side: usize) -> &[u8] {
        [self.axes.lhs(), self.axes.rhs()][side]
    }

    /// The axis of the weight that alone gives `axis` of the result.
    fn axis_of_weight(&self, axis: usize) -> Option<usize> {
        let label = &self.axes.result()[axis];
        let found = self.labels(self.side).iter().position(|it| it == label);
        found.filter(|_| !self.labels(1 - self.side).contains(label))
    }

    fn operands(&self, x: NodeId, weight: NodeId) -> [NodeId; 2] {
        if self.side == 0 { [weight, x] } else { [x, weight] }
    }
}
