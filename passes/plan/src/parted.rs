//! A product that is only ever sliced, such as Q, K and V in one, can also run slice by
//! slice. That takes more launches and less memory, since the whole is never held.

use ipu_nn::{Error, Graph, NodeId, Op};
use itertools::Itertools;
use std::ops::Range;

/// The elementwise ops, such as a bias and a cast, that may lie between a product and its slices.
const DEEPEST: usize = 4;

/// Computes ranges of a graph's nodes by themselves.
pub(crate) struct Parting<'g> {
    old: &'g Graph,
    known_ahead: Vec<bool>,
    uses: Vec<usize>,
}

/// The graph with each such product parted, if it has any.
pub(crate) fn parted(old: &Graph) -> Result<Option<Graph>, Error> {
    let slices = old.nodes().iter().filter(|node| matches!(node.op, Op::Slice { .. }));
    let (sliced, parting) = (slices.map(|node| node.operands[0]).counts(), Parting::of(old));
    let mut is_changed = false;
    let new = old.replacing(|new, id, copies| {
        let is_shared_out = |whole: &NodeId| {
            sliced.get(whole).is_some_and(|&count| count > 1 && count == parting.uses[*whole])
        };
        let whole = old[id].operands.first().copied().filter(is_shared_out);
        let part = whole.filter(|_| !parting.known_ahead[id]).and_then(|whole| {
            let (axis, range) = old[id].op.sliced_range(&old[whole].ty.shape)?;
            parting.part((new, copies), whole, (axis, &range), 0)
        });
        is_changed |= part.is_some();
        Ok(part)
    })?;
    Ok(is_changed.then(|| new.ordered_for_repeats()))
}

/// The axis of an operand that runs along `axis` of a product, or of an op that broadcasts.
pub(crate) fn axis_of_operand(
    graph: &Graph,
    id: NodeId,
    side: usize,
    axis: usize,
) -> Option<usize> {
    let node = &graph[id];
    if let Op::Contract { axes, .. } = &node.op {
        return [axes.lhs(), axes.rhs()][side].iter().position(|&it| it == axes.result()[axis]);
    }
    let shape = &graph[node.operands[side]].ty.shape;
    (axis + shape.len()).checked_sub(node.ty.rank()).filter(|&own| shape[own] > 1)
}

impl<'g> Parting<'g> {
    pub fn of(old: &'g Graph) -> Self {
        Self { old, known_ahead: old.known_ahead(), uses: old.use_counts() }
    }

    /// Whether a node is computed on tiles, for one user.
    pub fn is_private(&self, id: NodeId) -> bool {
        !self.known_ahead[id] && self.uses[id] == 1
    }

    /// A range of an old node, if the slicing can be left to weights alone.
    pub fn part(
        &self,
        (new, copies): (&mut Graph, &[NodeId]),
        id: NodeId,
        (axis, range): (usize, &Range<usize>),
        depth: usize,
    ) -> Option<NodeId> {
        let (old, node) = (self.old, &self.old[id]);
        if self.known_ahead[id] {
            let slice = Op::slice_along(&node.ty.shape, axis, range.clone());
            return new.push(slice, &[copies[id]], &node.location).ok();
        }
        if !(node.op.is_elementwise() || matches!(node.op, Op::Contract { .. })) {
            return None;
        }
        let operand = |(side, &operand): (usize, &NodeId)| {
            let Some(own) = axis_of_operand(old, id, side, axis) else {
                return Some(copies[operand]);
            };
            let is_on_the_way =
                node.op.is_elementwise() && self.uses[operand] == 1 && depth < DEEPEST;
            (self.known_ahead[operand] || is_on_the_way)
                .then(|| self.part((new, copies), operand, (own, range), depth + 1))?
        };
        let operands: Vec<_> =
            node.operands.iter().enumerate().map(operand).collect::<Option<_>>()?;
        (!operands.is_empty()).then(|| new.push(node.op.clone(), &operands, &node.location).ok())?
    }
}
