//! How an operand gets to where an op needs it: where the host puts it, and the
//! relayouts that follow.
//!
//! Exchanges move whole groups, so a change of vector axis takes a shuffle within each tile: at the
//! source, at the destination or on a grid between. A replicated operand may be assembled once and
//! then multicast whole, which takes a second phase and far less exchange program.

use crate::choice::Round;
use crate::choices::stack;
use crate::cost::Cost;
use crate::passes::Passes;
use crate::route::paths;
use crate::types::{Origin, TypeId, Types};
use ipu_layout::derive::{is_plain, plain, shared_out, spreads, ungridded};
use ipu_layout::{Layout, View};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Host(Origin),
    /// A weight that later functions use too, so it is stored whole.
    Shared,
    /// A state, or a weight that an earlier function has stored.
    Resident(TypeId),
    Tiles(TypeId),
    /// A small sum that nothing else reads. Its terms could as well be gathered elsewhere.
    Sum(Round),
}

/// An operand as an op wants it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Need {
    /// With passes, the type of the longest piece.
    pub ty: TypeId,
    /// The axis that is cut in time, and its pieces.
    pub passes: Option<(usize, Passes)>,
}

impl From<TypeId> for Need {
    fn from(ty: TypeId) -> Self {
        Self { ty, passes: None }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Supply {
    /// How the host delivers it.
    pub home: Option<TypeId>,
    /// Whether the piece of a weight for each pass is stored by itself, in that layout.
    pub is_in_pieces: bool,
    /// Relayouts of the whole tensor. With passes, each piece is then sliced from the last.
    pub hops: Vec<TypeId>,
    /// Its `working` leaves out the source.
    pub cost: Cost,
    /// The bytes, apart from the source, that are live while the op runs.
    pub held: f64,
    /// Whether the op reads the source's own bytes.
    pub keeps_source: bool,
    /// The phases at its end, which the other operands' moves can share.
    pub phases: f64,
    /// Whether its first hop is an exchange, which can also take a slice of its source.
    pub can_slice: bool,
    /// The sum that gives the operand is made where it is wanted, from terms gathered as this.
    pub gathered: Option<TypeId>,
}

/// The answers so far.
#[derive(Default)]
pub(crate) struct Supplies {
    ways: FxHashMap<(Source, Need), Rc<[Rc<Supply>]>>,
    compact: FxHashMap<TypeId, Vec<TypeId>>,
}

pub(crate) struct Supplier<'s, 'a> {
    pub types: &'s mut Types<'a>,
    pub known: &'s mut Supplies,
}

impl Supplier<'_, '_> {
    /// Every way that no other beats in all respects, fastest first.
    pub fn supplies(&mut self, source: Source, need: Need) -> Rc<[Rc<Supply>]> {
        if let Some(known) = self.known.ways.get(&(source, need)) {
            return known.clone();
        }
        let mut all = match (source, need.passes) {
            (Source::Tiles(from), None) => self.routes(from, need.ty),
            (Source::Tiles(from), Some(passes)) => self.streams(from, need.ty, passes),
            (Source::Sum(round), passes) => {
                let moved = self.supplies(Source::Tiles(round.sum), need);
                let direct = passes.is_none().then(|| self.summed_as(round, need.ty)).flatten();
                moved.iter().map(|it| Supply::clone(it)).chain(direct).collect()
            }
            (Source::Host(Origin::Weight), Some(passes)) => self.stored_pieces(need.ty, passes),
            (Source::Host(origin), _) => self.deliveries(origin, need),
            (Source::Shared, _) => self.deliveries(Origin::Weight, need),
            (Source::Resident(home), _) => self.by_way_of(home, Origin::Weight, need),
        };
        all.sort_by(|a, b| a.cost.cycles.total_cmp(&b.cost.cycles));
        let mut kept: Vec<Rc<Supply>> = Vec::new();
        for supply in all {
            let home_bytes = |one: &Supply| one.home.map_or(0.0, |home| self.types.bytes(home));
            let beats = |other: &Rc<Supply>| {
                other.cost.is_no_worse_than(&supply.cost)
                    && other.held <= supply.held
                    && home_bytes(other) <= home_bytes(&supply)
            };
            if !kept.iter().any(beats) {
                kept.push(Rc::new(supply));
            }
        }
        self.known.ways.entry((source, need)).or_insert(kept.into()).clone()
    }

    fn routes(&mut self, from: TypeId, to: TypeId) -> Vec<Supply> {
        let (source, target) = (self.types.ty(from), self.types.ty(to));
        let paths = if from == to {
            vec![Vec::new()]
        } else {
            paths(&source, &target, self.types.target.tiles)
        };
        let price = |path: Vec<Layout>| {
            let (mut supply, mut at) = (Supply { keeps_source: true, ..Supply::default() }, from);
            for layout in path {
                let next = self.types.intern(&target.tensor, layout);
                if next == at {
                    continue;
                }
                let hop = self.types.hop(at, &View::Same, next);
                supply.cost = supply.cost + hop.cost.beside(supply.held);
                if hop.cost.working > 0.0 {
                    (supply.held, supply.keeps_source) = (hop.cost.working, false);
                    supply.phases = hop.is_exchange.into();
                }
                supply.can_slice |= supply.hops.is_empty() && hop.is_exchange;
                supply.hops.push(next);
                at = next;
            }
            supply
        };
        paths.into_iter().map(price).collect()
    }

    /// Every tile that wants a part of the sum gathers its terms, and adds them for itself.
    fn summed_as(&mut self, old: Round, sum: TypeId) -> Option<Supply> {
        let (terms, wanted) = (self.types.ty(old.terms), self.types.ty(sum));
        let gathered = self.types.intern(&terms.tensor, stack(&wanted.layout, 1));
        let keeps_lanes =
            wanted.sharded().lane_axis() == self.types.ty(old.sum).sharded().lane_axis();
        if !keeps_lanes || self.types.bytes(gathered) > Round::MOST_REPEATED_BYTES {
            return None;
        }
        let (new, old) = (Round { gathered, sum, ..old }.cost(self.types)?, old.cost(self.types)?);
        let cost =
            Cost { cycles: new.cycles - old.cycles, program: new.program - old.program, ..new };
        Some(Supply {
            cost,
            held: self.types.bytes(sum),
            gathered: Some(gathered),
            ..Supply::default()
        })
    }

    /// Layouts with no copies, from which the whole of `ty` is multicast in long runs.
    fn compact_layouts(&mut self, id: TypeId) -> Vec<TypeId> {
        if let Some(known) = self.known.compact.get(&id) {
            return known.clone();
        }
        let ty = self.types.ty(id);
        let shape = &ty.tensor.shape;
        let spread = spreads(&ungridded(&ty.layout), shape, self.types.target.tiles, None);
        let layouts = [shared_out(&ty.layout, shape, None)].into_iter().chain(spread);
        let types = layouts.map(|layout| self.types.intern(&ty.tensor, layout)).unique().collect();
        self.known.compact.entry(id).or_insert(types).clone()
    }

    /// Each pass slices its piece from the tensor as it lies, or from a copy made for that.
    fn streams(
        &mut self,
        from: TypeId,
        piece: TypeId,
        (axis, passes): (usize, Passes),
    ) -> Vec<Supply> {
        let whole = self.types.resized(piece, axis, passes.extent);
        let (source, wanted) = (self.types.ty(from), self.types.ty(piece));
        let is_sliceable = source.sharded().lane_axis() == wanted.sharded().lane_axis();
        let staged = self.compact_layouts(whole).into_iter().take(2);
        let mut supplies = Vec::new();
        for stage in is_sliceable.then_some(from).into_iter().chain(staged).unique() {
            let (mut slicing, mut phases) = (Cost::default(), 0.0);
            for (count, length) in passes.lengths() {
                let to = self.types.resized(piece, axis, length);
                let hop = self.types.slice_hop(stage, axis, to);
                slicing = slicing + hop.cost.times(count);
                phases += count * f64::from(hop.is_exchange);
            }
            supplies.extend(self.supplies(Source::Tiles(from), stage.into()).iter().map(|route| {
                Supply {
                    cost: route.cost + slicing.beside(route.held),
                    held: route.held + slicing.working,
                    phases,
                    ..Supply::clone(route)
                }
            }));
        }
        supplies
    }

    /// The host cuts a weight into its pieces, so each has a home of its own.
    fn stored_pieces(&mut self, piece: TypeId, (axis, passes): (usize, Passes)) -> Vec<Supply> {
        let shortest = self.types.resized(piece, axis, passes.shortest());
        let homes = [shortest].into_iter().chain(self.compact_layouts(shortest)).unique();
        let price = |home: TypeId| {
            let mut supply = Supply { home: Some(home), is_in_pieces: true, ..Supply::default() };
            for (count, length) in passes.lengths() {
                let [from, to] = [home, piece].map(|ty| self.types.resized(ty, axis, length));
                let hop = self.types.hop(from, &View::Same, to);
                supply.cost = supply.cost
                    + Cost { resident: self.types.bytes(from), ..hop.cost }.times(count);
                supply.phases += count * f64::from(hop.is_exchange);
            }
            Supply { held: supply.cost.working, ..supply }
        };
        homes.map(price).collect()
    }

    /// An input's home is a source like any other; a weight's is resident.
    fn deliveries(&mut self, origin: Origin, need: Need) -> Vec<Supply> {
        let whole = need
            .passes
            .map_or(need.ty, |(axis, passes)| self.types.resized(need.ty, axis, passes.extent));
        let ty = self.types.ty(whole);
        let shape = &ty.tensor.shape;
        let homes = match origin {
            Origin::PlainInput if is_plain(&ty.layout, shape) => vec![whole],
            Origin::PlainInput => {
                let layouts = spreads(&plain(shape), shape, self.types.target.tiles, None);
                layouts.into_iter().map(|layout| self.types.intern(&ty.tensor, layout)).collect()
            }
            _ => [whole].into_iter().chain(self.compact_layouts(whole)).unique().collect(),
        };
        homes.into_iter().flat_map(|home| self.by_way_of(home, origin, need)).collect()
    }

    fn by_way_of(&mut self, home: TypeId, origin: Origin, need: Need) -> Vec<Supply> {
        let resident = if origin == Origin::Weight { self.types.bytes(home) } else { 0.0 };
        let delivered = |route: &Rc<Supply>| Supply {
            home: Some(home),
            cost: Cost { resident, ..route.cost },
            ..Supply::clone(route)
        };
        self.supplies(Source::Tiles(home), need).iter().map(delivered).collect()
    }
}
