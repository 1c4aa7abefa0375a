//! A convolution reads each pixel once for every tap. Where those windows would crowd a tile, they are
//! made and used in pieces, one after another: some of the images, or some of the channels.

use crate::MOST_PIECES;
use crate::parted::axis_of_operand;
use ipu_layout::{Window, reshape_groups};
use ipu_nn::{Binary, Error, Graph, NodeId, Op};
use ipu_tile::PACKED_PANEL;
use itertools::Itertools;
use std::ops::Range;

/// Windows that take less of a tile than this stay whole.
const LEAST_BYTES: usize = 48 * 1024;
/// What a piece should take of a tile.
const PIECE_BYTES: usize = 16 * 1024;

/// `None` if no windows are that large.
pub(crate) fn in_pieces(graph: &Graph, tiles: usize) -> Result<Option<Graph>, Error> {
    let (uses, known_ahead) = (graph.use_counts(), graph.known_ahead());
    let cut = graph.replacing(|new, id, copies| {
        let node = &graph[id];
        let Op::Contract { axes, partials: None, .. } = &node.op else { return Ok(None) };
        let letters = [axes.lhs(), axes.rhs()];
        let can_be_cut = |&(side, axis): &(usize, usize)| {
            let operand = node.operands[side];
            !known_ahead[operand]
                && graph[operand].ty.bytes() >= LEAST_BYTES * tiles
                && way_to_windows(graph, operand, axis, &uses).is_some()
        };
        let unit = |letter: u8| if axes.result().contains(&letter) { 1 } else { PACKED_PANEL };
        let units = |&(side, axis): &(usize, usize)| {
            graph[node.operands[side]].ty.shape[axis].div_ceil(unit(letters[side][axis]))
        };
        let all = (0..2).flat_map(|side| (0..letters[side].len()).map(move |axis| (side, axis)));
        let Some((side, axis)) =
            all.filter(can_be_cut).max_by_key(units).filter(|it| units(it) > 1)
        else {
            return Ok(None);
        };
        let (windows, letter, units) =
            (&graph[node.operands[side]].ty, letters[side][axis], units(&(side, axis)));
        let count = windows.bytes().div_ceil(PIECE_BYTES * tiles).min(MOST_PIECES).min(units);
        let boundary =
            |piece: usize| (piece * units / count * unit(letter)).min(windows.shape[axis]);
        let joined = axes.result().iter().position(|&it| it == letter);
        let mut results = Vec::new();
        for range in (0..count).map(|piece| boundary(piece)..boundary(piece + 1)) {
            let mut operands = Vec::new();
            for (&operand, letters) in node.operands.iter().zip(letters) {
                operands.push(match letters.iter().position(|&it| it == letter) {
                    None => copies[operand],
                    Some(axis) => {
                        let way = way_to_windows(graph, operand, axis, &uses)
                            .unwrap_or_else(|| vec![(operand, axis)]);
                        part((graph, new, copies), &way, &range)?
                    }
                });
            }
            results.push(new.push(node.op.clone(), &operands, &node.location)?);
            if joined.is_none() && results.len() == 2 {
                results = vec![new.push(Op::Binary(Binary::Add), &results, &node.location)?];
            }
        }
        joined
            .map_or(Ok(results[0]), |axis| new.push(Op::Concat { axis }, &results, &node.location))
            .map(Some)
    })?;
    Ok((cut.nodes().len() > graph.nodes().len()).then(|| cut.pruned()))
}

/// The nodes from `id` back to the image whose windows it is, each with what `axis` is there.
fn way_to_windows(
    graph: &Graph,
    id: NodeId,
    axis: usize,
    uses: &[usize],
) -> Option<Vec<(NodeId, usize)>> {
    let (node, operand) = (&graph[id], *graph[id].operands.first().filter(|_| uses[id] == 1)?);
    let from = &graph[operand].ty.shape;
    let own = match &node.op {
        Op::Windows { windows, .. } => {
            let mut kept =
                (0..from.len()).filter(|&it| windows.iter().all(|window| window.axis != it));
            let own = kept.find(|&it| Window::axis_after(windows, it) == axis)?;
            return Some(vec![(id, axis), (operand, own)]);
        }
        Op::Transpose { permutation } => permutation[axis],
        Op::Reshape { shape } => reshape_groups(from, shape)
            .into_iter()
            .find(|it| it.1[..] == [axis])?
            .0
            .into_iter()
            .exactly_one()
            .ok()?,
        Op::Cast(_) => axis_of_operand(graph, id, 0, axis)?,
        _ => return None,
    };
    Some([vec![(id, axis)], way_to_windows(graph, operand, own, uses)?].concat())
}

/// Slices the last node of `way`, and does to that what the others do.
fn part(
    (old, new, copies): (&Graph, &mut Graph, &[NodeId]),
    way: &[(NodeId, usize)],
    range: &Range<usize>,
) -> Result<NodeId, Error> {
    let (&(source, axis), steps) = way.split_last().expect("a way has an end");
    let slice = Op::slice_along(&old[source].ty.shape, axis, range.clone());
    let first = new.push(slice, &[copies[source]], &old[way[0].0].location)?;
    steps.iter().rev().try_fold(first, |operand, &(id, axis)| {
        let mut op = old[id].op.clone();
        if let Op::Windows { shape, .. } | Op::Reshape { shape } = &mut op {
            shape[axis] = range.len();
        }
        new.push(op, &[operand], &old[id].location)
    })
}
