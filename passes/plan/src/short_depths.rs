//! The matrix unit pads one summed axis of a product to whole panels. Where all are short, as the
//! channels and taps of an image's first convolution are, they are joined into one first.

use ipu_machine::Target;
use ipu_nn::{Einsum, Error, Graph, Op};
use ipu_tile::Matrices;
use itertools::Itertools;

/// Joining costs a move, so it must make the padded depth this many times shorter.
const LEAST_GAIN: usize = 3;
/// And it must save each tile so many of the matrix unit's cycles.
const LEAST_CYCLES: f64 = 500.0;

pub(crate) fn join_short_depths(graph: &Graph, target: &Target) -> Result<Graph, Error> {
    let known_ahead = graph.known_ahead();
    graph.replacing(|joined, id, copies| {
        let node = &graph[id];
        let (Op::Contract { axes, partials: None, wide }, &[lhs, rhs], false) =
            (&node.op, &node.operands[..], known_ahead[id])
        else {
            return Ok(None);
        };
        let letters = axes.lhs().iter().copied().zip(graph[lhs].ty.shape.iter().copied());
        let (summed, extents): (Vec<_>, Vec<_>) =
            letters.filter(|it| !axes.result().contains(&it.0)).unzip();
        let mode = Matrices::from(graph[lhs].ty.dtype).mode(target);
        let depth: usize = extents.iter().product();
        let apart =
            extents.iter().map(|it| depth / it * it.div_ceil(mode.depth)).min().unwrap_or(0);
        let together = depth.div_ceil(mode.depth);
        let rows = node.ty.elements() as f64 / (target.amp.columns * target.tiles) as f64;
        let saved = rows * mode.row_cycles as f64 * apart.saturating_sub(together) as f64;
        if apart < LEAST_GAIN * together || saved < LEAST_CYCLES {
            return Ok(None);
        }
        let mut join = |operand: usize, letters: &[u8]| {
            let place = |letter: &u8| letters.iter().position(|own| own == letter);
            let mut kept = letters.iter().copied().filter(|it| !summed.contains(it)).collect_vec();
            // The last axis stays last, so that whole words move.
            let at = kept.len() - usize::from(kept.last() == letters.last());
            let permutation = [&kept[..at], &summed, &kept[at..]].concat();
            let permutation = permutation.iter().filter_map(place).collect_vec();
            let own = &graph[operand].ty.shape;
            let mut shape = kept.iter().filter_map(place).map(|axis| own[axis]).collect_vec();
            shape.insert(at, depth);
            kept.insert(at, summed[0]);
            let turned =
                joined.push(Op::Transpose { permutation }, &[copies[operand]], &node.location)?;
            Ok::<_, Error>((joined.push(Op::Reshape { shape }, &[turned], &node.location)?, kept))
        };
        let (lhs, rhs) = (join(lhs, axes.lhs())?, join(rhs, axes.rhs())?);
        let axes = Einsum::new(&lhs.1, &rhs.1, axes.result());
        let axes = axes.map_err(|why| Error::invalid(&node.location, why))?;
        let product = Op::Contract { axes, partials: None, wide: *wide };
        joined.push(product, &[lhs.0, rhs.0], &node.location).map(Some)
    })
}
