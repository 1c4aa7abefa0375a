//! A beam search through the tasks in order, for the fastest plan within some budget.
//!
//! A state is the layout of every tensor that is still needed. Two plans that reach
//! the same state have the same future, so at each price of memory only the cheaper goes
//! on. A low price keeps plans that spend memory now; a high one, those that save it
//! for the ops to come.
//!
//! A repeat's body is searched once, with its cycles and weights counted for every trip. A carried
//! value leaves it in the layout in which it entered: one of the best that a free search ends in.

use crate::choice::{Choice, Choices};
use crate::choices::Allowance;
use crate::cost::{Budget, Cost, Price};
use crate::fusion::may_fuse;
use crate::moves::phase_cycles;
use crate::space::Space;
use crate::state::{Decision, State};
use crate::supply::{Source, Supply};
use crate::tasks::{Goal, Loop, Task, Tasks, Use};
use crate::types::{Origin, TypeId};
use ipu_nn::{Error, Node};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;

/// Each layout of the newest tensor gets this many places in the beam before any
/// gets more, so that one that only pays off later is not crowded out.
const STATES_PER_LAYOUT: usize = 2;

/// Up to this many tasks and tiles, a step with at most so many ways to go on drops none
/// that could win.
const SMALL: usize = 8;
const MOST_EXACT: usize = 20_000;

/// A body of few tasks is quick to search, so it tries more layouts for what it carries.
const SHORT_BODY: usize = 5;
const SHORT_BODY_TRIES: usize = 4;

#[derive(Clone)]
struct Partial {
    state: State,
    /// Its last decision, in the search's history.
    latest: Option<usize>,
}

pub(crate) struct Search<'s, 'a> {
    space: &'s mut Space<'a>,
    tasks: &'s Tasks,
    budget: Budget,
    prices: &'s [Price],
    /// The states that are kept for each price.
    beam: usize,
    history: Vec<(Decision, Option<usize>)>,
    /// The decisions that have been priced in full.
    pub priced: usize,
}

/// No less than what a choice adds to any state.
struct Floor {
    score: f64,
    working: f64,
    /// For each operand, how it is cut and what it takes to receive it from elsewhere.
    receiving: SmallVec<[(u64, f64); 3]>,
}

/// The choices of a task that do not depend on the state.
pub(crate) fn fresh_choices(
    space: &mut Space,
    tasks: &Tasks,
    task: &Task,
    budget: &Budget,
) -> Choices {
    if task.goal != Goal::Compute {
        return Rc::new([]);
    }
    let weights = tasks.list[0].own_weights + tasks.list[0].later_weights;
    let bytes = budget.bytes - budget.support(0.0) - weights;
    space.fresh_choices(task.kind, Allowance { bytes, trips: task.trips })
}

impl<'s, 'a> Search<'s, 'a> {
    pub fn new(
        space: &'s mut Space<'a>,
        tasks: &'s Tasks,
        budget: Budget,
        prices: &'s [Price],
        beam: usize,
    ) -> Self {
        Self { space, tasks, budget, prices, beam, history: Vec::new(), priced: 0 }
    }

    /// One decision for each task: the fastest that fit, or else the ones that overrun least.
    pub fn run(&mut self) -> Result<Vec<Decision>, Error> {
        let (tasks, mut done) = (self.tasks, 0);
        let mut beam = vec![Partial { state: State::default(), latest: None }];
        for one in &tasks.loops {
            beam = self.steps(beam, done..one.body.start - one.carried, &[])?;
            beam = self.repeat(beam, one)?;
            done = one.body.end;
        }
        beam = self.steps(beam, done..tasks.list.len(), &[])?;
        let rank = |one: &&Partial| {
            let cost = &one.state.cost;
            (cost.cycles + self.budget.penalty(cost, 0.0), self.budget.peak(cost))
        };
        let best =
            beam.iter().min_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("costs are numbers"));
        let steps = best.into_iter().flat_map(|best| self.history_of(best));
        let mut decisions = steps.map(|index| self.history[index].0.clone()).collect_vec();
        decisions.reverse();
        Ok(decisions)
    }

    /// A carried value must leave the body as it entered. The layouts to try for it are
    /// those that the body ends in when it is left free, counting the way back to its start.
    fn repeat(&mut self, beam: Vec<Partial>, one: &Loop) -> Result<Vec<Partial>, Error> {
        let (entry, close) = (one.body.start - one.carried, one.body.end - one.carried);
        let to_come = self.tasks.list[close - 1].later_weights;
        let entering = self.tasks.list[entry..one.body.start].iter().filter_map(|it| it.result);
        let entering = entering.collect_vec();
        let mut loose = self.steps(beam.clone(), entry..one.body.start, &[])?;
        loose.iter_mut().for_each(|it| it.state.loosen(&entering));
        let free = self.steps(loose, one.body.start..close, &[])?;
        let ends = free.iter().map(|end| self.fed_back(end, one)).collect_vec();
        let tries = if one.body.len() <= SHORT_BODY { SHORT_BODY_TRIES } else { 1 };
        let best = self.prices.iter().flat_map(|price| {
            let score = |cost: &Cost| price.score(cost) + self.budget.penalty(cost, to_come);
            let ranked = ends.iter().sorted_by(|a, b| score(&a.1).total_cmp(&score(&b.1)));
            ranked.map(|(carried, _)| carried).unique().take(tries)
        });
        let mut closed = Vec::new();
        for carried in best.unique().collect_vec() {
            closed.extend(self.steps(beam.clone(), entry..one.body.end, carried)?);
        }
        Ok(closed)
    }

    /// The carried values' types at the end of a free body, and its cost if it also began with them.
    fn fed_back(&mut self, end: &Partial, one: &Loop) -> (Vec<TypeId>, Cost) {
        let (list, close) = (&self.tasks.list, one.body.end - one.carried);
        let carried = list[close..one.body.end]
            .iter()
            .filter_map(|task| end.state.current(task)[0])
            .collect_vec();
        let entering =
            list[one.body.start - one.carried..one.body.start].iter().map(|task| task.result);
        let mut cost = end.state.cost;
        for (task, decision) in list[one.body.start..close]
            .iter()
            .rev()
            .zip(self.history_of(end).take(one.body.len()).collect_vec())
        {
            let decision = &self.history[decision].0;
            for ((operand, &need), supply) in
                task.operands.iter().zip(&decision.choice.inputs).zip(&decision.supplies)
            {
                if let Some(place) = entering.clone().position(|value| value == Some(operand.value))
                {
                    let fastest = self.space.supplies(Source::Tiles(carried[place]), need)[0].cost;
                    cost.cycles += task.trips
                        * (fastest.cycles - supply.as_ref().map_or(0.0, |paid| paid.cost.cycles));
                }
            }
        }
        (carried, cost)
    }

    /// The places of a plan's decisions in the history, last first.
    fn history_of(&self, end: &Partial) -> impl Iterator<Item = usize> {
        std::iter::successors(end.latest, |&index| self.history[index].1)
    }

    fn steps(
        &mut self,
        mut beam: Vec<Partial>,
        range: Range<usize>,
        carried: &[TypeId],
    ) -> Result<Vec<Partial>, Error> {
        for index in range {
            if self.tasks.loops.iter().any(|one| one.body.start == index) {
                beam.iter_mut().for_each(|one| one.state.forget_conversions());
            }
            beam = self.step(&beam, &self.tasks.list[index], carried)?;
        }
        Ok(beam)
    }

    fn step(
        &mut self,
        beam: &[Partial],
        task: &Task,
        carried: &[TypeId],
    ) -> Result<Vec<Partial>, Error> {
        let held = match task.goal {
            Goal::Hold(ty) | Goal::Store(ty) => Some(ty),
            Goal::Carry(place) => carried.get(place).copied(),
            Goal::Compute | Goal::Output => None,
        };
        let mut choices = match held {
            Some(ty) => {
                let is_possible = self.space.types.ty(ty).check().is_ok();
                Vec::from_iter(is_possible.then(|| Rc::new(Choice::holding(ty))))
            }
            None => fresh_choices(self.space, self.tasks, task, &self.budget).to_vec(),
        };
        // Each state has the fresh choices, and a range of its own after them.
        let (fresh, mut known) = (0..choices.len(), FxHashMap::default());
        let own = beam.iter().map(|one| {
            let range = known.entry(one.state.current(task)).or_insert_with_key(|current| {
                let start = choices.len();
                if held.is_none() {
                    choices.extend(self.space.own_choices(task.kind, current).iter().cloned());
                }
                start..choices.len()
            });
            range.clone()
        });
        let own = own.collect_vec();

        let options = |state: usize| fresh.clone().chain(own[state].clone());
        let is_exact = self.tasks.list.len().max(self.space.types.target.tiles) <= SMALL
            && (0..beam.len()).flat_map(options).count() <= MOST_EXACT;
        let mut ways = Vec::new();
        for &price in self.prices {
            ways.extend(if is_exact {
                self.all(beam, task, &choices, options, price)
            } else {
                self.best(beam, task, &choices, options, price)
            });
        }
        ways.sort_by(|a, b| a.1.total.cycles.total_cmp(&b.1.total.cycles));
        let (mut next, mut alike): (Vec<Partial>, FxHashMap<_, Vec<usize>>) = Default::default();
        for (parent, decision, state) in ways {
            let alike = alike.entry(state.live.clone()).or_default();
            if !alike.iter().any(|&other| next[other].state.is_no_worse_than(&state)) {
                alike.push(next.len());
                next.push(Partial { state, latest: Some(self.history.len()) });
                self.history.push((decision, beam[parent].latest));
            }
        }
        let Node { op, location, .. } = &self.tasks.graph[task.node];
        match &task.pin {
            _ if !next.is_empty() => Ok(next),
            Some(pin) => Err(
                pin.cannot_hold(location, "the op's kernel cannot be cut that way, or that finely")
            ),
            None => Err(Error::invalid(
                location,
                format!("{} has no layout that its vertex can walk", op.name()),
            )),
        }
    }

    fn all<Options: Iterator<Item = usize>>(
        &mut self,
        beam: &[Partial],
        task: &Task,
        choices: &[Rc<Choice>],
        options: impl Fn(usize) -> Options,
        price: Price,
    ) -> Vec<(usize, Decision, State)> {
        let mut all = Vec::new();
        for (parent, Partial { state, .. }) in beam.iter().enumerate() {
            for choice in options(parent) {
                let decision =
                    state.decide(self.space, task, &choices[choice], price, &self.budget);
                let next = state.after(task, &decision);
                all.push((parent, decision, next));
            }
        }
        self.priced += all.len();
        all
    }

    /// The best ways to go on at `price`. Pairs of a state and a choice wait in order
    /// of a floor on their score, so only a few need their relayouts priced.
    fn best<Options: Iterator<Item = usize>>(
        &mut self,
        beam: &[Partial],
        task: &Task,
        choices: &[Rc<Choice>],
        options: impl Fn(usize) -> Options,
        price: Price,
    ) -> Vec<(usize, Decision, State)> {
        let floors = choices.iter().map(|choice| self.floor(task, choice, price)).collect_vec();
        // Scores are not negative, so their bits are in their order.
        let key = |score: f64| Reverse(score.max(0.0).to_bits());
        let mut waiting = Vec::new();
        for (parent, Partial { state, .. }) in beam.iter().enumerate() {
            let cuts = |one: &Use| {
                state.find(one.value).filter(|live| !live.is_loose).map(|live| {
                    [live.ty, live.converted.unwrap_or(live.ty)]
                        .map(|ty| self.space.types.traits(ty).cut)
                })
            };
            let cuts: SmallVec<[_; 3]> = task.operands.iter().map(cuts).collect();
            let (score, fixed) = (
                price.score(&Cost { working: 0.0, ..state.cost }),
                Cost { working: 0.0, ..state.cost },
            );
            let spare = self.budget.bytes - self.budget.peak(&fixed) - task.later_weights;
            waiting.extend(options(parent).map(|choice| {
                let floor = &floors[choice];
                let moved = floor
                    .receiving
                    .iter()
                    .zip(&cuts)
                    .filter(|((cut, _), cuts)| cuts.is_some_and(|cuts| !cuts.contains(cut)));
                let working = floor.working.max(state.cost.working);
                let score = score
                    + floor.score
                    + moved.map(|((_, cycles), _)| cycles).sum::<f64>()
                    + price.0 * state.cost.working
                    + Budget::PENALTY * (working - spare).max(0.0);
                (key(score), Reverse((parent, choice)), None)
            }));
        }
        let mut waiting = BinaryHeap::from(waiting);
        let (mut decisions, mut best, mut spare) = (Vec::new(), Vec::new(), Vec::new());
        let (mut seen, mut with_layout) = (FxHashSet::default(), FxHashMap::default());
        while let Some((_, pair @ Reverse((parent, choice)), decided)) =
            waiting.pop().filter(|_| best.len() < self.beam)
        {
            let (state, choice) = (&beam[parent].state, &choices[choice]);
            let sharing = with_layout.entry(choice.output).or_insert(0);
            if *sharing == STATES_PER_LAYOUT && spare.len() == self.beam {
                continue;
            }
            let Some(index) = decided else {
                let decision = state.decide(self.space, task, choice, price, &self.budget);
                let score = price.score(&decision.total)
                    + self.budget.penalty(&decision.total, task.later_weights);
                waiting.push((key(score), pair, Some(decisions.len())));
                decisions.push(decision);
                continue;
            };
            let decision: &Decision = &decisions[index];
            let next = state.after(task, decision);
            if seen.insert(next.live.clone()) {
                let list = if *sharing < STATES_PER_LAYOUT { &mut best } else { &mut spare };
                list.push((parent, decision.clone(), next));
                *sharing = STATES_PER_LAYOUT.min(*sharing + 1);
            }
        }
        self.priced += decisions.len();
        best.into_iter().chain(spare).take(self.beam).collect()
    }

    fn floor(&mut self, task: &Task, choice: &Choice, price: Price) -> Floor {
        let (space, trips) = (&mut *self.space, task.trips);
        let cycles = if may_fuse(&choice.op) { 0.0 } else { choice.cost.cycles * trips };
        let mut floor = Floor {
            score: price.score(&Cost { cycles, working: 0.0, ..choice.cost }),
            working: choice.cost.working,
            receiving: SmallVec::new(),
        };
        for (index, (one, &need)) in task.operands.iter().zip(&choice.inputs).enumerate() {
            let traits = space.types.traits(need.ty);
            let is_new = task.operands[..index].iter().all(|other| other.value != one.value);
            let pieces =
                need.passes.map_or(1.0, |(_, passes)| (passes.extent / passes.longest()) as f64);
            let times = if one.is_hoisted(need, &space.types) { 1.0 } else { pieces * trips };
            floor
                .receiving
                .push((traits.cut, f64::from(is_new) * traits.receiving_cycles() * times));
            floor.working += f64::from(is_new) * traits.bytes;
            if one.origin == Origin::Weight {
                let phase = phase_cycles(space.types.target);
                let score = |supply: &Rc<Supply>| {
                    let (cycles, resident) = (
                        (supply.cost.cycles - supply.phases * phase) * trips,
                        supply.cost.resident * one.weights,
                    );
                    price.score(&Cost { cycles, resident, working: 0.0, ..supply.cost })
                };
                floor.score += space
                    .supplies(one.source, need)
                    .iter()
                    .map(score)
                    .fold(f64::INFINITY, f64::min);
            }
        }
        floor.working = floor.working.max(choice.later);
        floor
    }
}

#[cfg(test)]
mod tests;
