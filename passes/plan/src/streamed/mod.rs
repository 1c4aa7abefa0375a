//! Attention in pieces, one after another, so that its scores are never whole.
//!
//! Heads and queries are independent, so their pieces are only joined. Blocks of keys share one
//! softmax, which is carried along as a running maximum and total.

mod online;
#[cfg(test)]
mod tests;

use crate::MOST_PIECES;
use crate::parted::axis_of_operand;
use ipu_nn::{Error, Graph, Location, NodeId, Op, Output};
use ipu_ops::Definitions;
use ipu_ops::nn::Softmax;
use ipu_tile::PACKED_PANEL;
use itertools::Itertools;
use std::ops::Range;

/// Smaller scores than this on a tile are not worth the search.
const LEAST_BYTES: usize = 4096;

/// The axis of the scores that is cut in time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Over {
    Heads,
    Queries,
    Keys,
}

/// A product, elementwise work, a softmax, casts, and a product that sums over its rows.
struct Attention {
    /// From the first product to the last, without what they read from outside.
    ops: Vec<NodeId>,
    softmax: NodeId,
    /// Which operand of the last product the shares are.
    side: usize,
}

/// The graph with its large attentions in pieces, for each way to cut them.
pub(crate) fn streamed(graph: &Graph, tiles: usize) -> Result<Vec<Graph>, Error> {
    let ways = [Over::Heads, Over::Queries, Over::Keys];
    ways.into_iter().map(|over| cut(graph, over, LEAST_BYTES * tiles)).flatten_ok().collect()
}

/// `None` if no attention can be cut that way whose scores take `least_bytes`.
fn cut(old: &Graph, over: Over, least_bytes: usize) -> Result<Option<Graph>, Error> {
    let (uses, known_ahead) = (old.use_counts(), old.known_ahead());
    let mut writer = Writer { old, new: old.emptied(), copies: Vec::new() };
    let mut is_changed = false;
    for (id, node) in old.nodes().iter().enumerate() {
        let attention = Attention::ending_at(id, old, &uses, &known_ahead)
            .filter(|it| old[it.softmax].ty.bytes() >= least_bytes);
        // Pieces that break a rule of types, as f8 scales can, leave the attention whole.
        let pieces = attention.and_then(|it| it.in_pieces(&mut writer, over)?.ok());
        is_changed |= pieces.is_some();
        let operands = node.operands.iter().map(|&operand| writer.copies[operand]).collect_vec();
        let whole = || writer.new.push(node.op.clone(), &operands, &node.location);
        let copy = pieces.map_or_else(whole, Ok)?;
        writer.copies.push(copy);
    }
    let output = |output: &Output| Output { node: writer.copies[output.node], ..output.clone() };
    writer.new.outputs = old.outputs.iter().map(output).collect();
    Ok(is_changed.then(|| writer.new.ordered_for_repeats()))
}

impl Attention {
    fn ending_at(last: NodeId, graph: &Graph, uses: &[usize], known: &[bool]) -> Option<Self> {
        let Op::Contract { axes, .. } = &graph[last].op else { return None };
        (0..2).find_map(|side| {
            let is_private = |id: &NodeId| uses[*id] == 1 && !known[*id];
            let mut ops = vec![last, Some(graph[last].operands[side]).filter(is_private)?];
            while let Op::Cast(_) = graph[*ops.last()?].op {
                ops.push(Some(graph[*ops.last()?].operands[0]).filter(is_private)?);
            }
            let softmax = *ops.last()?;
            let rows = graph[softmax].op.get::<Softmax>()?.axis;
            let letters = [axes.lhs(), axes.rhs()][side];
            let summed = letters.iter().positions(|letter| !axes.result().contains(letter));
            (summed.exactly_one().ok()? == rows).then_some(())?;
            loop {
                let node = &graph[*ops.last()?];
                if matches!(node.op, Op::Contract { .. }) {
                    ops.reverse();
                    return Some(Self { ops, softmax, side });
                }
                let is_scores = |id: &NodeId| {
                    let op = &graph[*id].op;
                    is_private(id)
                        && graph[*id].ty.shape == node.ty.shape
                        && (op.is_elementwise() || matches!(op, Op::Contract { .. }))
                };
                // A mask is seldom a product, or as large as the scores.
                let scores = node.operands.iter().copied().filter(is_scores);
                ops.push(scores.max_by_key(|&id| matches!(graph[id].op, Op::Contract { .. }))?);
            }
        })
    }

    fn last(&self) -> NodeId {
        self.ops[self.ops.len() - 1]
    }

    /// The letters of the shares, of the values and of the result.
    fn letters<'g>(&self, graph: &'g Graph) -> [&'g [u8]; 3] {
        let Op::Contract { axes, .. } = &graph[self.last()].op else {
            unreachable!("an attention ends in a product")
        };
        let operands = [axes.lhs(), axes.rhs()];
        [operands[self.side], operands[1 - self.side], axes.result()]
    }

    fn in_pieces(&self, writer: &mut Writer, over: Over) -> Option<Result<NodeId, Error>> {
        let (old, last) = (writer.old, self.last());
        let ([shares, values, result], shape) = (self.letters(old), &old[self.softmax].ty.shape);
        let role = |letter: &u8| match (values.contains(letter), result.contains(letter)) {
            (true, true) => Over::Heads,
            (false, _) => Over::Queries,
            (true, false) => Over::Keys,
        };
        let axis = shares.iter().positions(|it| role(it) == over).max_by_key(|&it| shape[it])?;
        // A piece smaller than the result would save little more.
        let wanted = old[self.softmax].ty.elements() / (2 * old[last].ty.elements());
        let unit = if over == Over::Heads { 1 } else { PACKED_PANEL };
        let units = shape[axis].div_ceil(unit);
        let count = Some(wanted.min(MOST_PIECES).min(units)).filter(|&count| count > 1)?;
        let boundary = |piece: usize| (piece * units / count * unit).min(shape[axis]);
        let ranges = (0..count).map(|piece| boundary(piece)..boundary(piece + 1)).collect_vec();
        let Some(axis) = result.iter().position(|letter| *letter == shares[axis]) else {
            return Some(self.online(writer, axis, &ranges));
        };
        let piece = |range| writer.part(self, last, axis, range);
        let pieces: Result<Vec<_>, _> = ranges.iter().map(piece).collect();
        Some(pieces.and_then(|all| writer.push(Op::Concat { axis }, &all, &old[last].location)))
    }
}

struct Writer<'g> {
    old: &'g Graph,
    new: Graph,
    /// The new node of each old one so far.
    copies: Vec<NodeId>,
}

impl Writer<'_> {
    fn push(&mut self, op: Op, operands: &[NodeId], location: &Location) -> Result<NodeId, Error> {
        self.new.push(op, operands, location)
    }

    /// A range of an old node. One of the attention's own is computed for that range alone.
    fn part(
        &mut self,
        attention: &Attention,
        id: NodeId,
        axis: usize,
        range: &Range<usize>,
    ) -> Result<NodeId, Error> {
        let (old, node) = (self.old, &self.old[id]);
        if !attention.ops.contains(&id) {
            let slice = Op::slice_along(&node.ty.shape, axis, range.clone());
            return self.push(slice, &[self.copies[id]], &node.location);
        }
        let mut operands = Vec::new();
        for (side, &operand) in node.operands.iter().enumerate() {
            operands.push(match axis_of_operand(old, id, side, axis) {
                None => self.copies[operand],
                Some(own) => self.part(attention, operand, own, range)?,
            });
        }
        self.push(node.op.clone(), &operands, &node.location)
    }
}
