//! Graphs that compute the same, and are planned in turn.

use crate::channel_products::by_channel;
use crate::flat_rows::flattened;
use crate::hidden_pieces::by_hidden_columns;
use crate::large_windows::in_pieces;
use crate::long_rows::split_long_rows;
use crate::scans::as_scans;
use crate::short_depths::join_short_depths;
use crate::space::Space;
use crate::tasks::Tasks;
use crate::{Options, Pin, bytes_stored_again};
use crate::{parted::parted, streamed::streamed};
use ipu_machine::Target;
use ipu_nn::{Error, Graph};
use ipu_ops::Definitions;
use std::collections::{HashMap, HashSet};

/// A row of a softmax or a norm is always split unless a tile could hold so many.
const ROWS_ON_A_TILE: usize = 3;

pub(crate) struct Forms {
    /// After the first come those that save memory.
    pub list: Vec<Tasks>,
    /// The place of a last one that may save cycles instead.
    pub rival: Option<usize>,
}

impl Forms {
    /// A pin may be for an op with its rows on one axis, as an explanation can show it.
    pub fn of(graph: &Graph, options: Options, space: &mut Space) -> Result<Self, Error> {
        let flat = flattened(graph)?;
        Self::with_rival(graph, flat.as_ref(), options, space).or_else(|error| {
            let flat = flat.filter(|_| !options.pins.is_empty());
            flat.and_then(|flat| Self::with_rival(&flat, None, options, space).ok()).ok_or(error)
        })
    }

    fn with_rival(
        graph: &Graph,
        rival: Option<&Graph>,
        options: Options,
        space: &mut Space,
    ) -> Result<Self, Error> {
        let Options { pins, target, residents, .. } = options;
        let (mut list, shares_weights) =
            (Vec::<Tasks>::new(), residents.is_some_and(|it| !it.is_empty()));
        let mut add = |graph: Graph| {
            let is_alike = |first: &Tasks| {
                pins.iter().all(|pin| pin.means_the_same(&first.graph, &graph))
                    && !(shares_weights && bytes_stored_again(&[&first.graph, &graph]) > 0)
            };
            if !list.first().is_none_or(is_alike) {
                return Ok(None);
            }
            list.push(Tasks::of(graph, pins, residents, space)?);
            Ok::<_, Error>(Some(list.len() - 1))
        };
        graphs(graph, pins, target)?.into_iter().try_for_each(|graph| add(graph).map(drop))?;
        let rival = rival.map(|it| add(first(it, pins, target)?)).transpose()?.flatten();
        Ok(Self { list, rival })
    }
}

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

/// Ready to plan. Rows of more than so many bytes are split.
fn prepared(
    graph: &Graph,
    row_bytes: usize,
    pins: &[Pin],
    target: &Target,
) -> Result<Graph, Error> {
    let split = split_long_rows(graph, row_bytes)?;
    let split = by_channel(&split, &|id| pins.iter().any(|pin| pin.names(&split[id])))?;
    Ok(join_short_depths(&split, target)?.pruned().ordered_for_repeats())
}

/// The first of [`graphs`], without the others.
fn first(graph: &Graph, pins: &[Pin], target: &Target) -> Result<Graph, Error> {
    prepared(graph, target.memory.usable.len() / ROWS_ON_A_TILE, pins, target)
}

/// Those after the first may need less memory.
fn graphs(graph: &Graph, pins: &[Pin], target: &Target) -> Result<Vec<Graph>, Error> {
    let (first, again) = (first(graph, pins, target)?, |it: Graph| self::first(&it, pins, target));
    let mut smaller = Vec::from_iter(parted(&first)?);
    smaller.extend(in_pieces(graph, target.tiles)?.map(again).transpose()?);
    let hidden = by_hidden_columns(graph, target.tiles)?;
    smaller.extend(hidden.map(again).transpose()?);
    let streamed = streamed(&first, target.tiles)?;
    if streamed.is_empty() {
        smaller.extend(
            Some(prepared(graph, 0, pins, target)?)
                .filter(|it| it.nodes().len() > first.nodes().len()),
        );
    }
    Ok([vec![first], smaller, streamed].concat())
}
