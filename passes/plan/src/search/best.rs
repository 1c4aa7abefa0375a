//! The best ways to go on from a beam, at one price.
//!
//! Pairs of a state and a choice wait in order of a [floor](super::floor) on their score, so only a
//! few need their relayouts priced. Choices that want the same operands, as the sums of one product
//! do, wait as a *family*: once one is priced, the floors of all rise by what its floor missed.

use super::floor::{Floor, Start};
use super::{Partial, Search};
use crate::choice::Choice;
use crate::cost::{Cost, Price};
use crate::state::{Decision, State};
use crate::tasks::Task;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::rc::Rc;

/// Each layout of the newest tensor gets this many places in the beam before any
/// gets more, so that one that only pays off later is not crowded out.
const STATES_PER_LAYOUT: usize = 2;

/// All choices, the range that every state has, and each state's own.
pub(super) type Options<'o> = (&'o [Rc<Choice>], &'o Range<usize>, &'o [Range<usize>]);

struct Family {
    members: Range<usize>,
    /// The member with the lowest floor.
    head: usize,
    least_bytes: [f64; 2],
}

/// What waits with a state, by its place in its list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Waiting {
    Decision(u32),
    Choice(u32),
    Family(u32),
}

impl Search<'_, '_> {
    pub(super) fn best(
        &mut self,
        beam: &[Partial],
        task: &Task,
        options @ (choices, fresh, own): Options,
        price: Price,
    ) -> Vec<(usize, Decision, State)> {
        let floors = choices.iter().map(|it| Floor::of(self.space, task, it, price)).collect_vec();
        let start = |one: &Partial| Start::of(self.space, task, &one.state, price, &self.budget);
        let (starts, families) = (beam.iter().map(start).collect_vec(), families(options, &floors));
        // Scores are not negative, so their bits are in their order.
        let entry = |score: f64, parent: usize, waiting| {
            Reverse((score.max(0.0).to_bits(), parent as u32, waiting))
        };
        let within = |range: &Range<usize>| {
            let place = |choice| families.partition_point(|it| it.members.start < choice);
            place(range.start)..place(range.end)
        };
        let mut waiting = Vec::new();
        for (parent, start) in starts.iter().enumerate() {
            waiting.extend(within(fresh).chain(within(&own[parent])).map(|place| {
                let family = &families[place];
                let floor = start.lasting(&floors[family.head]) + start.passing(family.least_bytes);
                entry(floor, parent, Waiting::Family(place as u32))
            }));
        }

        let mut waiting = BinaryHeap::from(waiting);
        let (mut decisions, mut best, mut spare) = (Vec::<Decision>::new(), Vec::new(), Vec::new());
        let (mut seen, mut with_layout) = (FxHashSet::default(), FxHashMap::default());
        while let Some(Reverse((_, parent, next))) =
            waiting.pop().filter(|_| best.len() < self.beam)
        {
            let parent = parent as usize;
            let (state, start) = (&beam[parent].state, &starts[parent]);
            let (choice, members) = match next {
                Waiting::Decision(place) => (&decisions[place as usize].choice, 0..0),
                Waiting::Choice(place) => (&choices[place as usize], 0..0),
                Waiting::Family(place) => {
                    let family = &families[place as usize];
                    (&choices[family.head], family.members.clone())
                }
            };
            let sharing = with_layout.entry((choice.output, start.beside)).or_insert(0);
            if *sharing == STATES_PER_LAYOUT && spare.len() >= self.beam && members.len() <= 1 {
                continue;
            }
            if let Waiting::Decision(place) = next {
                let decision = &decisions[place as usize];
                let next = state.after(task, decision);
                if seen.insert(next.live.clone()) {
                    let list = if *sharing < STATES_PER_LAYOUT { &mut best } else { &mut spare };
                    list.push((parent, decision.clone(), next));
                    *sharing = STATES_PER_LAYOUT.min(*sharing + 1);
                }
                continue;
            }
            let decision = state.decide(self.space, task, choice, price, &self.budget);
            let total = &decision.total;
            if let Waiting::Family(place) = next {
                let head = families[place as usize].head;
                let lasting = price.score(&Cost { working: 0.0, ..*total }) - floors[head].score;
                waiting.extend(members.filter(|&it| it != head).map(|it| {
                    let floor = lasting + floors[it].score + start.passing(floors[it].bytes());
                    entry(floor, parent, Waiting::Choice(it as u32))
                }));
            }
            let score = price.score(total) + self.budget.penalty(total, task.later_weights);
            waiting.push(entry(score, parent, Waiting::Decision(decisions.len() as u32)));
            decisions.push(decision);
        }
        self.priced += decisions.len();
        best.into_iter().chain(spare).take(self.beam).collect()
    }
}

/// In the order of the choices. None reaches from one state's range into another's.
fn families((choices, _, own): Options, floors: &[Floor]) -> Vec<Family> {
    let starts_a_family = |&place: &usize| {
        let (before, choice) = (&choices[place - 1], &choices[place]);
        choice.rounds.is_empty()
            || before.inputs != choice.inputs
            || own.iter().any(|it| it.start == place)
    };
    let starts = (1..choices.len()).filter(starts_a_family);
    let family = |(start, end): (usize, usize)| {
        let members = &floors[start..end];
        let head = start + members.iter().position_min_by(|a, b| a.score.total_cmp(&b.score))?;
        let least_bytes = members.iter().map(Floor::bytes).min_by(|a, b| a[1].total_cmp(&b[1]))?;
        Some(Family { members: start..end, head, least_bytes })
    };
    [0].into_iter()
        .chain(starts)
        .chain([choices.len()])
        .tuple_windows()
        .filter_map(family)
        .collect()
}
