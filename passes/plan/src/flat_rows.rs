//! An MLP treats the tokens of all batches alike. On one axis they can be cut more evenly than on
//! two: 8 × 128 rows in five parts are 208 each, and 1,024 are 205.
//!
//! The axes are merged after the norm before it, where each tile has whole rows, and parted again
//! wherever a later op needs them.

use ipu_nn::{Einsum, Error, Graph, NodeId, Op};
use ipu_ops::Definitions;
use ipu_ops::nn::{LayerNorm, Standardise};
use itertools::Itertools;

/// `None` if no MLP has rows along several axes.
pub(crate) fn flattened(old: &Graph) -> Result<Option<Graph>, Error> {
    let is_flat = Survey { graph: old, known: old.known_ahead() }.flat_nodes();
    if !is_flat.contains(&true) {
        return Ok(None);
    }
    let mut flat: Vec<Option<NodeId>> = vec![None; is_flat.len()];
    let new = old.replacing(|new, id, copies| {
        let node = &old[id];
        if !is_flat[id] {
            return Ok(None);
        }
        let mut operands = Vec::new();
        for &operand in &node.operands {
            let from = &old[operand];
            if from.ty.rank() > 2 && flat[operand].is_none() {
                let (rows, width) = from.ty.shape.split_at(from.ty.rank() - 1);
                let shape = vec![rows.iter().product(), width[0]];
                flat[operand] =
                    Some(new.push(Op::Reshape { shape }, &[copies[operand]], &from.location)?);
            }
            operands.push(flat[operand].unwrap_or(copies[operand]));
        }
        let op = match &node.op {
            Op::Contract { axes, partials, wide } => {
                let last_two = |labels: &[u8]| labels[labels.len() - 2..].to_vec();
                let axes = Einsum::new(&last_two(axes.lhs()), axes.rhs(), &last_two(axes.result()));
                Op::Contract {
                    axes: axes.expect("a row axis is left"),
                    partials: *partials,
                    wide: *wide,
                }
            }
            other => other.clone(),
        };
        let result = *flat[id].insert(new.push(op, &operands, &node.location)?);
        new.push(Op::Reshape { shape: node.ty.shape.clone() }, &[result], &node.location).map(Some)
    })?;
    Ok(Some(new.pruned()))
}

struct Survey<'g> {
    graph: &'g Graph,
    known: Vec<bool>,
}

impl Survey<'_> {
    /// Both products of each MLP, what follows from them up to a norm, and the chains that feed those.
    fn flat_nodes(&self) -> Vec<bool> {
        let (graph, uses) = (self.graph, self.graph.use_counts());
        let mut is_flat = vec![false; uses.len()];
        for id in 0..uses.len() {
            let first = self
                .source_of(id)
                .filter(|&it| self.source_of(it).is_some_and(|it| self.is_norm(it)));
            first.into_iter().flat_map(|first| [first, id]).for_each(|it| is_flat[it] = true);
        }
        for id in 0..uses.len() {
            let follows = graph[id].operands.iter().any(|&it| is_flat[it] && !self.is_norm(it));
            is_flat[id] |= follows && self.works_by_rows(id);
        }
        for id in (0..uses.len()).rev() {
            for &operand in &graph[id].operands {
                let is_chained = uses[operand] == 1 && graph[operand].op.is_elementwise();
                is_flat[operand] |= is_flat[id] && is_chained && self.works_by_rows(operand);
            }
        }
        is_flat
    }

    /// For a product of rows along several axes with a matrix of weights, the op that makes those
    /// rows, past any elementwise ones.
    fn source_of(&self, id: NodeId) -> Option<NodeId> {
        let node = &self.graph[id];
        let (Op::Contract { axes, partials: None, .. }, &[mut source, weight]) =
            (&node.op, &node.operands[..])
        else {
            return None;
        };
        let rows = node.ty.rank() - 1;
        let is_plain = self.known[weight]
            && axes.rhs().len() == 2
            && axes.lhs().len() == rows + 1
            && axes.lhs()[..rows] == axes.result()[..rows]
            && axes.rhs().iter().all(|label| !axes.lhs()[..rows].contains(label))
            && self.has_several_row_axes(id);
        while is_plain && self.graph[source].op.is_elementwise() {
            let operands = self.graph[source].operands.iter().copied();
            source = operands.filter(|&it| !self.known[it]).unique().exactly_one().ok()?;
        }
        is_plain.then_some(source)
    }

    fn is_norm(&self, id: NodeId) -> bool {
        self.graph[id].op.is::<Standardise>() || self.graph[id].op.is::<LayerNorm>()
    }

    fn rows(&self, id: NodeId) -> &[usize] {
        self.graph[id].ty.shape.split_last().map_or(&[], |it| it.1)
    }

    fn has_several_row_axes(&self, id: NodeId) -> bool {
        !self.known[id] && self.rows(id).iter().filter(|&&extent| extent > 1).count() > 1
    }

    /// Whether it treats every row alike, and each operand has all of the rows or just one.
    fn works_by_rows(&self, id: NodeId) -> bool {
        let suits = |&it: &NodeId| {
            self.rows(it) == self.rows(id) || self.rows(it).iter().all(|&it| it == 1)
        };
        (self.graph[id].op.is_elementwise() || self.is_norm(id))
            && self.has_several_row_axes(id)
            && self.graph[id].operands.iter().all(suits)
    }
}
