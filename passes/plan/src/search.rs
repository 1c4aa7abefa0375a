//! A beam search through the tasks in order, for the fastest plan within some budget.
//!
//! A state is the layout of every tensor that is still needed. Two plans that reach
//! the same state have the same future, so at each price of memory only the cheaper goes
//! on. A low price keeps plans that spend memory now; a high one, those that save it
//! for the ops to come.
//!
//! A repeat's body is searched once, with its cycles and weights counted for every trip. A carried
//! value leaves it in the layout in which it entered: one of the best that a free search ends in.

mod best;
mod floor;

use crate::choice::{Choice, Choices};
use crate::choices::Allowance;
use crate::cost::{Budget, Cost, Price};
use crate::space::Space;
use crate::state::{Decision, State};
use crate::supply::Source;
use crate::tasks::{Goal, Loop, Task, Tasks};
use crate::types::TypeId;
use ipu_nn::{Error, Node};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;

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
    let bytes = budget.bytes - budget.support(0.0) - tasks.weights();
    // A layer outside a loop has no more room than one inside, and on the same grid shares its programs.
    let alike = tasks.list.iter().filter(|it| it.kind == task.kind);
    let trips = alike.map(|it| it.trips).fold(task.trips, f64::max);
    space.fresh_choices(task.kind, Allowance { bytes, trips })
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

    /// Plans, each with a decision for each task. The first is the fastest that fits, or else the
    /// one that overruns least. The others are the cheapest at some price.
    ///
    /// Some op is taken to need `working` bytes, so those before it need not spare them.
    pub fn run(&mut self, working: f64) -> Result<Vec<Vec<Decision>>, Error> {
        let (tasks, mut done) = (self.tasks, 0);
        let mut state = State::default();
        state.cost.working = working;
        let mut beam = vec![Partial { state, latest: None }];
        for one in &tasks.loops {
            beam = self.steps(beam, done..one.body.start - one.carried, &[])?;
            beam = self.repeat(beam, one)?;
            done = one.body.end;
        }
        beam = self.steps(beam, done..tasks.list.len(), &[])?;
        let best = |price: &Price| {
            let rank = |one: &&Partial| {
                let cost = &one.state.cost;
                (price.score(cost) + self.budget.penalty(cost, 0.0), self.budget.peak(cost))
            };
            beam.iter().min_by(|a, b| rank(a).partial_cmp(&rank(b)).expect("costs are numbers"))
        };
        let decisions = |end: &Partial| {
            let steps = self.history_of(end).collect_vec();
            steps.into_iter().rev().map(|index| self.history[index].0.clone()).collect()
        };
        let ends = [Price(0.0)].iter().chain(self.prices).filter_map(best);
        Ok(ends.unique_by(|it| it.latest).map(decisions).collect())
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
                self.best(beam, task, (&choices, &fresh, &own), price)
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
}

#[cfg(test)]
mod tests;
