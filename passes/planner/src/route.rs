//! How a tensor gets from one layout to another, and what that costs.

use crate::cost::Score;
use crate::layouts::{along, is_plain, plain, shared_out, spread, spreads, ungridded};
use crate::space::{Origin, Space, TypeId};
use ipu_layout::{GROUP, GridDim, Lanes, Layout, Sharded, View, keeps_groups};
use ipu_tile::BufferType;
use itertools::Itertools;
use std::rc::Rc;

/// A schedule's length over its busiest tile's payload, as typically scheduled.
pub(crate) const CONTENTION: f64 = 1.2;

/// Relayouts, each one exchange or one shuffle. The last gives the wanted type.
pub(crate) struct Route {
    pub hops: Vec<TypeId>,
    pub score: Score,
}

impl Space<'_> {
    pub fn route(&mut self, from: TypeId, to: TypeId) -> Rc<Route> {
        if let Some(known) = self.routes.get(&(from, to)) {
            return known.clone();
        }
        let (source, target) = (self.ty(from), self.ty(to));
        let paths =
            if from == to { vec![Vec::new()] } else { paths(&source, &target, self.target.tiles) };
        let price = |path: Vec<Layout>| {
            let hops = path
                .into_iter()
                .map(|layout| self.intern(&target.tensor, layout))
                .dedup()
                .filter(|&hop| hop != from)
                .collect_vec();
            let legs = [from].into_iter().chain(hops.iter().copied()).tuple_windows();
            Route {
                score: legs.map(|(from, to)| self.move_score(from, &View::Same, to)).sum(),
                hops,
            }
        };
        let best = paths.into_iter().map(price).min_by(|a, b| a.score.total_cmp(&b.score));
        self.routes
            .entry((from, to))
            .or_insert(Rc::new(best.expect("there is always a path")))
            .clone()
    }

    /// The type in which the host should deliver a tensor that is wanted as
    /// `wanted`, and the score of holding it there and moving it on.
    pub fn arrival(&mut self, origin: Origin, wanted: TypeId) -> (TypeId, Score) {
        if let Some(known) = self.arrivals.get(&(origin, wanted)) {
            return *known;
        }
        let ty = self.ty(wanted);
        let (shape, tiles) = (&ty.tensor.shape, self.target.tiles);
        let homes = match origin {
            Origin::PlainInput if is_plain(&ty.layout, shape) => vec![ty.layout.clone()],
            Origin::PlainInput => spreads(&plain(shape), shape, tiles, None),
            _ => {
                let in_step = [ty.layout.clone(), shared_out(&ty.layout, shape, None)];
                in_step
                    .into_iter()
                    .chain(spreads(&ungridded(&ty.layout), shape, tiles, None))
                    .collect()
            }
        };
        let price = |layout: Layout| {
            let home = self.intern(&ty.tensor, layout);
            (home, self.prices.resident(self.bytes(home)) + self.route(home, wanted).score)
        };
        let best = homes.into_iter().map(price).min_by(|a, b| a.1.total_cmp(&b.1));
        *self.arrivals.entry((origin, wanted)).or_insert(best.expect("there is always a home"))
    }

    /// An estimate for one hop, from the largest shard of each side.
    pub fn move_score(&self, from: TypeId, view: &View, to: TypeId) -> Score {
        let (from, to) = (self.ty(from), self.ty(to));
        let (source, target) = (from.sharded(), to.sharded());
        let (machine, size) = (self.target, from.tensor.dtype.bytes() as f64);
        let held = |side: Sharded| (side.largest_shard().groups() * GROUP) as f64 * size;
        let working =
            self.prices.working(from.bytes_per_tile() as f64 + to.bytes_per_tile() as f64);
        let copy = |bytes: f64| machine.formulas.strided_copy.cycles(1, bytes as u64) as f64;
        if !keeps_groups(source, view, target) {
            let elements: usize =
                target.largest_shard().ranges.iter().map(|range| range.len()).product();
            return working
                + 2.0 * copy(0.0)
                + (machine.loops.shuffle_slots * elements as u64) as f64;
        }
        if *view == View::Same && source.on_same_tiles(target) {
            return working + if same_order(source, target) { 0.0 } else { copy(held(target)) };
        }
        let all = |side: Sharded| held(side) * (side.layout.tiles() / side.layout.copies()) as f64;
        let (sent, received) = (held(source).min(all(target)), held(target).min(all(source)));
        let sent = (sent / from.layout.copies() as f64).max(sent.min(received));
        let run = run_length(source, view, target) * size;
        let (sends, receives) = ((sent / run).ceil(), (received / run).ceil());
        let (fabric, program) = (&machine.exchange, &machine.exchange.program);
        // A pair of senders shares two lanes, so only receiving gets faster.
        let is_paired = matches!(to.layout.grid.last(), Some(GridDim::Copies(copies)) if copies.is_multiple_of(2))
            && GROUP as f64 * size >= f64::from(fabric.paired_word_bytes);
        let width = if is_paired { fabric.paired_word_bytes } else { fabric.word_bytes };
        let busiest = (sent / f64::from(fabric.word_bytes))
            .max(received / f64::from(width))
            .max(sends.max(receives) * f64::from(fabric.control_cycles));
        let local = if to.layout.copies() == 1 { copy(sent.min(received) / 2.0) } else { 0.0 };
        let program_bytes = f64::from(program.phase)
            + sends * f64::from(program.send)
            + receives * f64::from(program.receive + program.new_pointer);
        working
            + f64::from(fabric.barrier_cycles + fabric.latency_cycles)
            + CONTENTION * busiest
            + local
            + self.prices.program(program_bytes)
    }
}

/// Many short runs would each need a place in the exchange program of every copy.
/// It can pay to assemble each piece once, and multicast it whole.
fn paths(from: &BufferType, to: &BufferType, tiles: usize) -> Vec<Vec<Layout>> {
    let mut paths = direct_paths(from, to, tiles);
    if to.layout.copies() > 1 {
        let once =
            BufferType { layout: shared_out(&to.layout, &to.tensor.shape, None), ..to.clone() };
        paths.extend(
            direct_paths(from, &once, tiles)
                .into_iter()
                .map(|path| [path, vec![to.layout.clone()]].concat()),
        );
    }
    paths
}

/// A change of vector axis needs a shuffle, which stays within tiles. It can
/// happen at the source, at the destination, or on a grid in between.
fn direct_paths(from: &BufferType, to: &BufferType, tiles: usize) -> Vec<Vec<Layout>> {
    let (source, target, shape) = (from.sharded(), to.sharded(), &to.tensor.shape);
    if keeps_groups(source, &View::Same, target) || source.on_same_tiles(target) {
        return vec![vec![to.layout.clone()]];
    }
    let turned = |layout: &Layout, axis: Option<usize>| {
        let mut turned = Layout {
            grid: layout.grid.clone(),
            grain: layout.grain.clone(),
            ..along(shape.len(), axis)
        };
        if let Some(axis) = axis.filter(|&axis| layout.parts(axis) == 1) {
            turned.grain[axis] = GROUP;
        }
        turned.check(shape).is_ok().then_some(turned)
    };
    let mut between = along(shape.len(), source.lane_axis());
    target.lane_axis().into_iter().for_each(|axis| between.grain[axis] = GROUP);
    let through = |first: Layout| Some(vec![first.clone(), turned(&first, target.lane_axis())?]);
    let at_an_end =
        [turned(&from.layout, target.lane_axis()), turned(&to.layout, source.lane_axis())];
    let middles = [tiles, to.layout.tiles() / to.layout.copies()]
        .map(|count| through(spread(&between, shape, count, None)));
    let paths = at_an_end
        .into_iter()
        .flatten()
        .map(|layout| vec![layout])
        .chain(middles.into_iter().flatten());
    paths.map(|path| [path, vec![to.layout.clone()]].concat()).collect()
}

/// A shard's storage from the innermost level out: the axis, and the indices that
/// one trip of the level spans at most.
fn levels(side: Sharded) -> Vec<(usize, usize)> {
    let shard = side.largest_shard();
    let whole_axes = side.layout.order.iter().rev().map(|&axis| (axis, shard.stored[axis]));
    let mut levels = match side.layout.lanes {
        Lanes::Panels { axis, width } => {
            [(axis, width)].into_iter().chain(whole_axes).collect_vec()
        }
        _ => whole_axes.collect(),
    };
    levels.retain(|&(axis, span)| span > 1 && side.shape[axis] > 1);
    levels.dedup_by(|outer, inner| {
        inner.1 = if outer.0 == inner.0 { outer.1 } else { inner.1 };
        outer.0 == inner.0
    });
    levels
}

fn same_order(a: Sharded, b: Sharded) -> bool {
    levels(a) == levels(b)
}

/// The typical number of elements that are contiguous on both sides.
fn run_length(from: Sharded, view: &View, to: Sharded) -> f64 {
    let mut spans = vec![1.0; to.shape.len()];
    for ((axis, from_span), (to_axis, to_span)) in levels(from).into_iter().zip(levels(to)) {
        if *view != View::Same {
            let is_strided = matches!(view, View::Slice { steps, .. } if steps[axis] != 1);
            spans[to_axis] = if is_strided { 1.0 } else { from_span.min(to_span) as f64 };
            break;
        }
        if axis != to_axis {
            break;
        }
        let (a, b) = (from.layout.parts(axis), to.layout.parts(axis));
        let same_grain = from.layout.grain[axis] == to.layout.grain[axis];
        let are_nested = a.min(b) == 1 || (same_grain && a.max(b).is_multiple_of(a.min(b)));
        let pieces = if are_nested { a.max(b) } else { a + b - 1 };
        let piece = (to.shape[axis] as f64 / pieces as f64)
            .max(from.layout.grain[axis].min(to.layout.grain[axis]) as f64);
        let span = from_span.min(to_span) as f64;
        let is_whole_level = from_span == to_span && (a == b && are_nested || span <= piece);
        spans[axis] = if is_whole_level { span } else { span.min(piece) };
        if !is_whole_level {
            break;
        }
    }
    let elements: f64 = spans.iter().product();
    if to.lane_axis().is_some() { elements.max(GROUP as f64) } else { elements * GROUP as f64 }
}
