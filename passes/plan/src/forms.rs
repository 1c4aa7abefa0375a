//! Graphs that compute the same, and are planned in turn.

use crate::Pin;
use crate::channel_products::by_channel;
use crate::hidden_pieces::by_hidden_columns;
use crate::large_windows::in_pieces;
use crate::long_rows::split_long_rows;
use crate::scans::as_scans;
use crate::short_depths::join_short_depths;
use crate::{parted::parted, streamed::streamed};
use ipu_machine::Target;
use ipu_nn::{Error, Graph};
use ipu_ops::Definitions;
use std::collections::{HashMap, HashSet};

/// A row of a softmax or a norm is always split unless a tile could hold so many.
const ROWS_ON_A_TILE: usize = 3;

/// The graph in ops that have vertices. A pin may name a slice, so with any, slices stay as they are.
pub(crate) fn expanded(graph: &Graph, has_pins: bool) -> Result<Graph, Error> {
    let scans = if has_pins { None } else { as_scans(graph)? };
    let graph = scans.as_ref().unwrap_or(graph);
    let known_ahead = graph.known_ahead();
    let mut added = HashSet::new();
    let expanded = graph.replacing(|expanded, id, copies| {
        let node = &graph[id];
        let Some(definition) = node.op.definition().filter(|_| !known_ahead[id]) else {
            return Ok(None);
        };
        let operands: Vec<_> = node.operands.iter().map(|&it| copies[it]).collect();
        let (first, last) =
            (expanded.nodes().len(), definition.expand(expanded, &operands, &node.location)?);
        added.extend(first..expanded.nodes().len());
        match last {
            Some(last) if expanded.nodes().get(last).is_none_or(|it| it.ty != node.ty) => {
                Err(Error::invalid(
                    &node.location,
                    format!("{} must expand to ops that give {}", node.op.name(), node.ty),
                ))
            }
            last => Ok(last),
        }
    })?;
    // Updates at one place, as of every layer's cache, find that place once.
    let mut seen = HashMap::new();
    expanded.replacing(|shared, id, copies| {
        let operands: Vec<_> = expanded[id].operands.iter().map(|&it| copies[it]).collect();
        let first = added
            .contains(&id)
            .then(|| *seen.entry((&expanded[id].op, operands)).or_insert(shared.nodes().len()));
        Ok(first.filter(|&first| first < shared.nodes().len()))
    })
}

/// Those after the first may need less memory.
pub(crate) fn of(graph: &Graph, pins: &[Pin], target: &Target) -> Result<Vec<Graph>, Error> {
    let prepared = |graph: &Graph, row_bytes: usize| {
        let split = split_long_rows(graph, row_bytes)?;
        let split = by_channel(&split, &|id| pins.iter().any(|pin| pin.names(&split[id])))?;
        Ok::<_, Error>(join_short_depths(&split, target)?.pruned().ordered_for_repeats())
    };
    let row_bytes = target.memory.usable.len() / ROWS_ON_A_TILE;
    let first = prepared(graph, row_bytes)?;
    let mut smaller = Vec::from_iter(parted(&first)?);
    smaller.extend(in_pieces(graph, target.tiles)?.map(|it| prepared(&it, row_bytes)).transpose()?);
    let hidden = by_hidden_columns(graph, target.tiles)?;
    smaller.extend(hidden.map(|it| prepared(&it, row_bytes)).transpose()?);
    let streamed = streamed(&first, target.tiles)?;
    if streamed.is_empty() {
        smaller
            .extend(Some(prepared(graph, 0)?).filter(|it| it.nodes().len() > first.nodes().len()));
    }
    Ok([vec![first], smaller, streamed].concat())
}
