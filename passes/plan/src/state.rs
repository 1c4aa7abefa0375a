//! A plan so far, and what one more decision adds to it.

use crate::choice::{Choice, Current, Round};
use crate::cost::{Budget, Cost, Price};
use crate::fusion::{ChainId, may_fuse};
use crate::moves::phase_cycles;
use crate::space::Space;
use crate::supply::{Source, Supply};
use crate::tasks::{Task, Use, Value};
use crate::types::{Origin, TypeId, Types};
use smallvec::SmallVec;
use std::rc::Rc;

/// What a trip spends to move on to its own copy of a weight: a few words, of six cycles each.
const PATCH_CYCLES: f64 = 24.0;

/// A tensor that a later task needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Live {
    pub value: Value,
    pub ty: TypeId,
    /// What it was last converted to, which the next user may want as well.
    pub converted: Option<TypeId>,
    /// The ops that gave it, if their vertex could also do its user's work.
    pub chain: Option<ChainId>,
    /// Whether an exchange brings some operand of that vertex. Its other operands can join it.
    is_fed: bool,
    /// As [`Choice::owed_cycles`].
    owed_cycles: u32,
    /// Whether a loop carries it, in a layout that is still open. Elementwise ops find it anywhere.
    pub is_loose: bool,
    /// Whether it comes from an exchange that no vertex has followed yet, and that others can join.
    is_arriving: bool,
    /// As [`Source::Sum`].
    round: Option<Round>,
}

impl Live {
    fn new(value: Value, ty: TypeId) -> Self {
        let (converted, chain, is_loose, is_arriving) = (None, None, false, false);
        Self {
            value,
            ty,
            converted,
            chain,
            is_fed: false,
            owed_cycles: 0,
            is_loose,
            is_arriving,
            round: None,
        }
    }
}

/// Two states with the same `live` have the same future.
#[derive(Clone, Default)]
pub(crate) struct State {
    pub live: SmallVec<[Live; 6]>,
    /// For each of `live`, the most bytes in use since it was converted. They do
    /// not count the converted copy, which is kept only if it is used again.
    fullest: SmallVec<[f64; 6]>,
    pub cost: Cost,
}

/// How a task runs.
#[derive(Clone)]
pub(crate) struct Decision {
    pub choice: Rc<Choice>,
    /// `None` for an operand that is on tiles as it is wanted.
    pub supplies: SmallVec<[Option<Rc<Supply>>; 3]>,
    /// The cost of the plan, up to and with this task.
    pub total: Cost,
    /// The most bytes in use during it, weights apart.
    pub working: f64,
    chain: Option<ChainId>,
    is_fed: bool,
    round: Option<Round>,
}

impl Decision {
    /// Whether its vertex would wait for an exchange even if this operand needed none.
    pub fn is_fed_besides(&self, operand: usize) -> bool {
        let others = self.supplies.iter().enumerate().filter(|it| it.0 != operand);
        self.chain.is_some() || others.flat_map(|it| it.1).any(|supply| supply.phases > 0.0)
    }
}

/// A decision while its operands are added to it. The three sizes are the bytes in
/// use while operands are fetched, while the op runs, and once they are done with.
#[derive(Clone, Copy)]
struct Tally {
    before: Cost,
    fetching: f64,
    computing: f64,
    later: f64,
    /// What the operands so far have let go of before the next is fetched.
    released: f64,
    phases: f64,
}

impl Tally {
    fn working(&self) -> f64 {
        self.fetching.max(self.computing).max(self.later)
    }

    fn total(&self) -> Cost {
        Cost { working: self.before.working.max(self.working()), ..self.before }
    }

    fn with(
        mut self,
        supply: &Supply,
        one: &Use,
        on_tiles: Option<TypeId>,
        trips: f64,
        space: &Space,
    ) -> Self {
        let shared = self.phases.min(supply.phases) * phase_cycles(space.types.target);
        self.before.cycles += (supply.cost.cycles - shared) * trips;
        self.before.cycles += if one.weights > 1.0 { PATCH_CYCLES * trips } else { 0.0 };
        self.before.resident += supply.cost.resident * one.weights;
        self.before.program += supply.cost.program;
        self.phases = self.phases.max(supply.phases);
        let reused = self.released.min(supply.cost.working);
        self.fetching += supply.cost.working - reused;
        self.released -= reused;
        self.computing += supply.held;
        let mut input = supply.home.filter(|_| one.origin != Origin::Weight);
        // Every trip reads it, so it stays as a weight does.
        if let Some(home) = input.take_if(|_| one.is_invariant && one.origin == Origin::PackedInput)
        {
            self.before.resident += space.types.bytes(home);
        }
        if let Some(home) = input {
            // Inputs arrive before anything runs.
            for bytes in
                [&mut self.before.working, &mut self.fetching, &mut self.computing, &mut self.later]
            {
                *bytes += space.types.bytes(home);
            }
        }
        match on_tiles.or(input) {
            Some(source) if one.is_last || one.origin == Origin::PackedInput => {
                // Exchanges share a phase, but a shuffle or a copy is over before the next begins.
                let is_over = supply.phases == 0.0 && !supply.keeps_source;
                self.released += if is_over { space.types.bytes(source) } else { 0.0 };
                self.freeing(space.types.bytes(source), supply.keeps_source)
            }
            _ => self,
        }
    }

    fn freeing(self, bytes: f64, is_read_by_the_op: bool) -> Self {
        let computing = self.computing - if is_read_by_the_op { 0.0 } else { bytes };
        Self { computing, later: self.later - bytes, ..self }
    }
}

impl State {
    pub fn find(&self, value: Value) -> Option<&Live> {
        self.live.iter().find(|live| live.value == value)
    }

    pub fn current(&self, task: &Task) -> Current {
        let resident =
            |one: &Use| if let Source::Resident(home) = one.source { Some(home) } else { None };
        task.operands
            .iter()
            .map(|one| self.find(one.value).map(|live| live.ty).or(resident(one)))
            .collect()
    }

    /// For two states with the same `live`.
    pub fn is_no_worse_than(&self, other: &Self) -> bool {
        let mut fullest = self.live.iter().zip(self.fullest.iter().zip(&other.fullest));
        self.cost.is_no_worse_than(&other.cost)
            && fullest.all(|(live, (own, other))| live.converted.is_none() || own <= other)
    }

    /// A loop's trips must be alike, so none uses a conversion from before it.
    pub fn forget_conversions(&mut self) {
        self.live.iter_mut().for_each(|live| live.converted = None);
    }

    /// The cycles that it takes at least to send an operand to other tiles, and to wait at the barrier.
    pub fn least_leaving(&self, live: &Live, task: &Task, types: &Types) -> [f64; 2] {
        let is_invariant = task.operands.iter().any(|it| it.value == live.value && it.is_invariant);
        let (copies, target) = (types.ty(live.ty).layout.copies(), types.target);
        if is_invariant || live.round.is_some() || copies == target.tiles {
            return [0.0; 2];
        }
        let may_share = self.live.iter().any(|it| it.is_arriving || it.chain.is_some());
        let sending =
            types.traits(live.ty).filled / (copies * target.exchange.word_bytes as usize) as f64;
        [sending, if may_share { 0.0 } else { phase_cycles(target) }].map(|it| it * task.trips)
    }

    fn reads_an_arrival(&self, task: &Task) -> bool {
        task.operands.iter().filter_map(|one| self.find(one.value)).any(|live| live.is_arriving)
    }

    /// See [`Live::is_loose`].
    pub fn loosen(&mut self, values: &[Value]) {
        self.live.iter_mut().for_each(|live| live.is_loose = values.contains(&live.value));
    }

    /// Runs `task` as `choice`, with each operand in turn supplied as is best at `price`.
    pub fn decide(
        &self,
        space: &mut Space,
        task: &Task,
        choice: &Rc<Choice>,
        price: Price,
        budget: &Budget,
    ) -> Decision {
        let live: f64 = self.live.iter().map(|live| space.types.bytes(live.ty)).sum();
        let own = Cost { cycles: choice.cost.cycles * task.trips, working: 0.0, ..choice.cost };
        let mut tally = Tally {
            before: self.cost + own,
            fetching: live,
            computing: live + choice.cost.working,
            later: live + choice.later,
            released: 0.0,
            phases: 0.0,
        };
        let joins_a_phase = task.operands.iter().zip(&choice.inputs).any(|(one, need)| {
            self.find(one.value).is_some_and(|it| it.ty == need.ty && it.is_fed)
        });
        tally.phases = (joins_a_phase && choice.op.is_elementwise()).into();
        let mut supplies: SmallVec<[_; 3]> = task.operands.iter().map(|_| None).collect();
        let mut before = None;
        // A weight goes last, to take the memory that is left.
        let (weights, others): (SmallVec<[_; 3]>, SmallVec<[_; 3]>) =
            (0..supplies.len()).partition(|&index| task.operands[index].origin == Origin::Weight);
        for index in others.into_iter().chain(weights) {
            let (one, need) = (&task.operands[index], choice.inputs[index]);
            let place = self.live.iter().position(|live| live.value == one.value);
            let held = place.map(|place| &self.live[place]);
            let earlier = (0..index).rfind(|&other| task.operands[other].value == one.value);
            let is_whole = need.passes.is_none();
            let dying = held.filter(|_| one.is_last).map_or(0.0, |held| space.types.bytes(held.ty));
            let owed = held.map_or(0.0, |held| f64::from(held.owed_cycles) * task.trips);
            if is_whole
                && earlier.is_some_and(|other| choice.inputs[other] == need)
                && one.origin != Origin::Weight
            {
                continue;
            } else if let Some(held) = held.filter(|held| is_whole && held.ty == need.ty) {
                before = before.or(held.chain.map(|chain| (index, chain)));
                tally = tally.freeing(dying, true);
                tally.before.cycles += owed;
            } else if held.is_some_and(|held| held.is_loose) && choice.op.is_elementwise() {
                tally = tally.freeing(dying, true);
            } else if let Some(place) =
                place.filter(|&place| is_whole && self.live[place].converted == Some(need.ty))
            {
                let bytes = space.types.bytes(need.ty);
                tally.before.working = tally.before.working.max(self.fullest[place] + bytes);
                tally = Tally {
                    fetching: tally.fetching + bytes,
                    computing: tally.computing + bytes,
                    ..tally
                }
                .freeing(dying, false);
            } else {
                // An input that is sent once has arrived with its first use here.
                let arrived = earlier.filter(|_| one.origin == Origin::PlainInput).and_then(|_| {
                    let same = (0..index).filter(|&other| task.operands[other].value == one.value);
                    same.filter_map(|other| supplies[other].as_ref())
                        .find_map(|supply: &Rc<Supply>| supply.home)
                });
                let on_tiles = held.map(|held| held.ty).or(arrived);
                let sum = held.and_then(|held| held.round).map(Source::Sum);
                let ways =
                    space.supplies(sum.or(on_tiles.map(Source::Tiles)).unwrap_or(one.source), need);
                let is_hoisted = held.is_some() && one.is_hoisted(need, &space.types);
                let scored = ways.iter().map(|supply| {
                    let mut with = match is_hoisted {
                        true => Tally {
                            phases: tally.phases,
                            ..tally.with(supply, one, on_tiles, 1.0, space)
                        },
                        false => tally.with(supply, one, on_tiles, task.trips, space),
                    };
                    with.before.cycles += if supply.can_slice { 0.0 } else { owed };
                    (
                        price.score(&with.total())
                            + budget.penalty(&with.total(), task.later_weights),
                        with,
                        supply,
                    )
                });
                let (_, with, supply) =
                    scored.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is always a way");
                (tally, supplies[index]) = (with, Some(supply.clone()));
            }
        }
        let mut firsts =
            supplies.iter().flatten().filter_map(|it| it.hops.first().map(|_| it.can_slice));
        let starts_with_exchange = firsts.next().unwrap_or(choice.is_exchange);
        if starts_with_exchange
            && self.live.iter().any(|live| live.is_arriving)
            && !self.reads_an_arrival(task)
        {
            tally.before.cycles -= phase_cycles(space.types.target) * task.trips;
        }
        for (clearing, supply) in choice.clearing.iter().zip(&supplies) {
            let is_as_sent = supply.as_ref().is_some_and(|it| it.home.is_some() && it.held == 0.0);
            tally.before.cycles += if is_as_sent { 0.0 } else { clearing * task.trips };
        }
        let before = before.filter(|_| may_fuse(&choice.op));
        let chain = (before.is_some() || task.feeds_a_vertex)
            .then(|| space.chains.chain(choice, before))
            .flatten();
        if let Some(added) = chain.and_then(|chain| space.chains.added_cycles(&space.types, chain))
        {
            tally.before.cycles += (added - choice.cost.cycles) * task.trips;
        }
        let (total, working, chain) =
            (tally.total(), tally.working(), chain.filter(|_| task.feeds_a_vertex));
        let is_small = |it: &Round| space.types.bytes(it.gathered) <= Round::MOST_REPEATED_BYTES;
        let round = choice.rounds.last().copied().filter(|it| task.feeds_a_product && is_small(it));
        // A larger sum has a vertex of its own.
        let is_fed = chain.is_some() && choice.rounds.last().map_or(tally.phases > 0.0, is_small);
        Decision { choice: choice.clone(), supplies, total, working, chain, is_fed, round }
    }

    pub fn after(&self, task: &Task, decision: &Decision) -> Self {
        let (mut next, choice) = (Self { cost: decision.total, ..self.clone() }, &decision.choice);
        next.fullest.iter_mut().for_each(|fullest| *fullest = fullest.max(decision.working));
        let is_arriving =
            choice.is_exchange || choice.op.is_movement() && self.reads_an_arrival(task);
        if !choice.op.is_movement() {
            next.live.iter_mut().for_each(|live| live.is_arriving = false);
        }
        for ((one, need), supply) in
            task.operands.iter().zip(&choice.inputs).zip(&decision.supplies)
        {
            let Some(supply) = supply else { continue };
            let converted = Some(need.ty).filter(|_| need.passes.is_none());
            if let Some(place) = next.live.iter().position(|live| live.value == one.value) {
                (next.live[place].converted, next.fullest[place]) = (converted, 0.0);
            } else if let Some(ty) = supply.home.filter(|_| one.origin == Origin::PlainInput) {
                next.push(Live { converted, ..Live::new(one.value, ty) });
            }
        }
        for place in (0..next.live.len()).rev() {
            let value = next.live[place].value;
            if task.expiring.contains(&value) || task.result == Some(value) {
                next.live.remove(place);
                next.fullest.remove(place);
            }
        }
        if let Some(value) = task.result.filter(|result| !task.expiring.contains(result)) {
            let (chain, owed_cycles) = (decision.chain, choice.owed_cycles.unwrap_or(0));
            let live = Live::new(value, choice.output);
            let Decision { is_fed, round, .. } = *decision;
            next.push(Live { chain, is_fed, owed_cycles, is_arriving, round, ..live });
        }
        next
    }

    fn push(&mut self, live: Live) {
        self.live.push(live);
        self.fullest.push(0.0);
    }
}
