//! Graphs that compute the same, and are planned in turn.

use crate::large_windows::in_pieces;
use crate::long_rows::split_long_rows;
use crate::short_depths::join_short_depths;
use crate::{parted::parted, streamed::streamed};
use ipu_machine::Target;
use ipu_nn::{Error, Graph};

/// A row of a softmax or a norm is always split unless a tile could hold so many.
const ROWS_ON_A_TILE: usize = 3;

/// Those after the first may need less memory.
pub(crate) fn of(graph: &Graph, target: &Target) -> Result<Vec<Graph>, Error> {
    let prepared = |graph: &Graph, row_bytes: usize| {
        let split = split_long_rows(graph, row_bytes)?;
        Ok::<_, Error>(join_short_depths(&split, target)?.ordered_for_repeats())
    };
    let row_bytes = target.memory.usable.len() / ROWS_ON_A_TILE;
    let first = prepared(graph, row_bytes)?;
    let mut smaller = Vec::from_iter(parted(&first)?);
    smaller.extend(in_pieces(graph, target.tiles)?.map(|it| prepared(&it, row_bytes)).transpose()?);
    let streamed = streamed(&first, target.tiles)?;
    if streamed.is_empty() {
        smaller
            .extend(Some(prepared(graph, 0)?).filter(|it| it.nodes().len() > first.nodes().len()));
    }
    Ok([vec![first], smaller, streamed].concat())
}
