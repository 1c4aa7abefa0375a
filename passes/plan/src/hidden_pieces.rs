//! Between two products, as in an MLP, lies a wide tensor that only the second reads. Where that
//! would crowd a tile, some of its columns are made and used at a time, and the results are added.
//!
//! The pieces are alike, so they run as a loop and share their exchange programs.

use crate::MOST_PIECES;
use crate::parted::Parting;
use ipu_nn::{Binary, Error, Graph, Op};
use ipu_ops::nn::Splat;
use itertools::Itertools;

/// A tensor of fewer elements than this for each tile stays whole.
const LEAST_ELEMENTS: usize = 4096;

/// `None` if there is no such tensor.
pub(crate) fn by_hidden_columns(graph: &Graph, tiles: usize) -> Result<Option<Graph>, Error> {
    let (parting, mut is_changed) = (Parting::of(graph), false);
    let cut = graph.replacing(|new, id, copies| {
        let node = &graph[id];
        let (Op::Contract { axes, partials: None, .. }, &[lhs, rhs]) =
            (&node.op, &node.operands[..])
        else {
            return Ok(None);
        };
        let is_large = |&it: &usize| {
            parting.is_private(it) && graph[it].ty.elements() >= LEAST_ELEMENTS * tiles
        };
        let summed = axes.lhs().iter().positions(|it| !axes.result().contains(it));
        let longest = summed.max_by_key(|&axis| graph[lhs].ty.shape[axis]);
        let Some(axis) = longest.filter(|_| [lhs, rhs].iter().any(is_large)) else {
            return Ok(None);
        };
        let other = axes.rhs().iter().position(|&it| it == axes.lhs()[axis]);
        let extent = graph[lhs].ty.shape[axis];
        let equal = (MOST_PIECES / 2..=MOST_PIECES).rfind(|&count| extent.is_multiple_of(count));
        let length = equal.map_or(extent.div_ceil(MOST_PIECES), |count| extent / count);
        // A shorter piece comes first, and takes the place of the zeros that the loop starts from.
        let ends = (1..=extent).rev().step_by(length).sorted();
        let zeros = equal.map(|_| new.push(Splat::of(0.0, &node.ty), &[], &node.location));
        let mut sum = zeros.transpose()?;
        for (start, end) in [0].into_iter().chain(ends).tuple_windows() {
            let mut part =
                |operand, axis| parting.part((new, copies), operand, (axis?, &(start..end)), 0);
            let (Some(a), Some(b)) = (part(lhs, Some(axis)), part(rhs, other)) else {
                return Ok(None);
            };
            let term = new.push(node.op.clone(), &[a, b], &node.location)?;
            let add = |sum| new.push(Op::Binary(Binary::Add), &[sum, term], &node.location);
            sum = Some(sum.map_or(Ok(term), add)?);
        }
        is_changed |= length < extent;
        Ok(sum)
    })?;
    Ok(is_changed.then(|| cut.pruned()))
}
