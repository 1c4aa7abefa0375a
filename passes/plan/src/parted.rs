//! A product that is only ever sliced, such as Q, K and V in one, can also run slice by
//! slice. That takes more launches and less memory, since the whole is never held.

use ipu_nn::{Error, Graph, NodeId, Op, Output};
use itertools::Itertools;
use std::ops::Range;

/// The elementwise ops, such as a bias and a cast, that may lie between a product and its slices.
const DEEPEST: usize = 4;

struct Parting<'g> {
    old: &'g Graph,
    known_ahead: Vec<bool>,
    uses: Vec<usize>,
    new: Graph,
    copies: Vec<NodeId>,
}

/// The graph with each such product parted, if it has any.
pub(crate) fn parted(old: &Graph) -> Result<Option<Graph>, Error> {
    let slices = old.nodes().iter().filter(|node| matches!(node.op, Op::Slice { .. }));
    let sliced = slices.map(|node| node.operands[0]).counts();
    let (known_ahead, uses) = (old.known_ahead(), old.use_counts());
    let mut parting = Parting { old, known_ahead, uses, new: old.emptied(), copies: Vec::new() };
    let mut is_changed = false;
    for (id, node) in old.nodes().iter().enumerate() {
        let is_shared_out = |whole: &NodeId| {
            sliced.get(whole).is_some_and(|&count| count > 1 && count == parting.uses[*whole])
        };
        let whole = node
            .operands
            .first()
            .copied()
            .filter(is_shared_out)
            .filter(|_| !parting.known_ahead[id]);
        let part = whole.and_then(|whole| {
            let (axis, range) = node.op.sliced_range(&old[whole].ty.shape)?;
            parting.part(whole, axis, &range, 0)
        });
        is_changed |= part.is_some();
        let operands = node.operands.iter().map(|&operand| parting.copies[operand]).collect_vec();
        let copy =
            part.map_or_else(|| parting.new.push(node.op.clone(), &operands, &node.location), Ok)?;
        parting.copies.push(copy);
    }
    let output = |output: &Output| Output { node: parting.copies[output.node], ..output.clone() };
    parting.new.outputs = old.outputs.iter().map(output).collect();
    Ok(is_changed.then(|| parting.new.ordered_for_repeats()))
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

impl Parting<'_> {
    /// A range of an old node, if the slicing can be left to weights alone.
    fn part(
        &mut self,
        id: NodeId,
        axis: usize,
        range: &Range<usize>,
        depth: usize,
    ) -> Option<NodeId> {
        let (old, node) = (self.old, &self.old[id]);
        if self.known_ahead[id] {
            let slice = Op::slice_along(&node.ty.shape, axis, range.clone());
            return self.new.push(slice, &[self.copies[id]], &node.location).ok();
        }
        if !(node.op.is_elementwise() || matches!(node.op, Op::Contract { .. })) {
            return None;
        }
        let operand =
            |(side, &operand): (usize, &NodeId)| match axis_of_operand(old, id, side, axis) {
                None => Some(self.copies[operand]),
                Some(own) if self.known_ahead[operand] => self.part(operand, own, range, depth),
                Some(own)
                    if node.op.is_elementwise() && self.uses[operand] == 1 && depth < DEEPEST =>
                {
                    self.part(operand, own, range, depth + 1)
                }
                Some(_) => None,
            };
        let operands: Vec<_> =
            node.operands.iter().enumerate().map(operand).collect::<Option<_>>()?;
        (!operands.is_empty())
            .then(|| self.new.push(node.op.clone(), &operands, &node.location).ok())?
    }
}
