//! Loops, and the order in which a package's steps run.

use crate::{Action, Package, Step};
use ipu_machine::MAX_TRIPS;
use ipu_tensor::F8_SCALES;
use itertools::Itertools;
use std::borrow::Cow;
use std::ops::Range;

/// Steps that run several times over. They name the first trip's buffers.
#[derive(Clone, Debug, PartialEq)]
pub struct Repeat {
    /// How many times the body runs: at least 2.
    pub trips: usize,
    /// The body, as places in [`Package::steps`].
    pub steps: Range<usize>,
    /// For each sequence, the buffer that takes the first one's place in each trip.
    pub sequences: Vec<Vec<usize>>,
    /// Pairs of buffers at one address. A trip writes the second, and the next reads it as the first.
    pub carried: Vec<(usize, usize)>,
    /// Steps, counted from the body's first, with the f8 scales of their calls in each trip.
    pub scales: Vec<(usize, Vec<i8>)>,
}

/// What happens in a run.
pub enum Event<'p> {
    /// A trip starts.
    Trip {
        /// The loop that it is a trip of.
        repeat: &'p Repeat,
        /// Counted from 0.
        trip: usize,
    },
    /// `Package::steps[index]`, with this trip's buffers. `scales` replace its calls' own.
    Step {
        /// The same in every trip.
        index: usize,
        /// In a repeat, a copy that names this trip's member of each sequence.
        step: Cow<'p, Step>,
        /// Empty unless the repeat has a table for this step.
        scales: &'p [i8],
    },
}

impl Event<'_> {
    /// `None` at the start of a trip.
    pub fn step(&self) -> Option<&Step> {
        match self {
            Self::Step { step, .. } => Some(step),
            Self::Trip { .. } => None,
        }
    }
}

impl Repeat {
    /// The sequence that the body names as `buffer`.
    pub fn sequence_of(&self, buffer: usize) -> Option<&[usize]> {
        self.sequences.iter().find(|members| members[0] == buffer).map(Vec::as_slice)
    }

    /// A step of the body, as one trip runs it.
    pub fn event<'p>(&'p self, package: &'p Package, index: usize, trip: usize) -> Event<'p> {
        let mut step = package.steps[index].clone();
        let advance = |buffer: &mut usize| {
            *buffer = self.sequence_of(*buffer).map_or(*buffer, |members| members[trip]);
        };
        match &mut step.action {
            Action::Exchange { moves, .. } => moves.iter_mut().for_each(|(from, _)| advance(from)),
            Action::Compute { operands, .. } => operands.iter_mut().for_each(advance),
            Action::FromHost { .. } | Action::ToHost { .. } => {}
        }
        let table = self.scales.iter().find(|(step, _)| self.steps.start + step == index);
        let scales = table.and_then(|(_, all)| all.chunks(all.len() / self.trips).nth(trip));
        Event::Step { index, step: Cow::Owned(step), scales: scales.unwrap_or_default() }
    }
}

impl Package {
    /// All that its functions do, trip by trip.
    pub fn events(&self) -> Vec<Event<'_>> {
        self.events_of(0..self.steps.len())
    }

    pub(crate) fn events_of(&self, steps: Range<usize>) -> Vec<Event<'_>> {
        let once =
            |index| Event::Step { index, step: Cow::Borrowed(&self.steps[index]), scales: &[] };
        let (mut events, mut done) = (Vec::new(), steps.start);
        for repeat in self.repeats.iter().filter(|it| steps.contains(&it.steps.start)) {
            events.extend((done..repeat.steps.start).map(once));
            for trip in 0..repeat.trips {
                events.push(Event::Trip { repeat, trip });
                events.extend(repeat.steps.clone().map(|index| repeat.event(self, index, trip)));
            }
            done = repeat.steps.end;
        }
        events.extend((done..steps.end).map(once));
        events
    }

    /// The buffers that each trip fills anew: the owners that the body is the first to write.
    pub fn scratch_of(&self, repeat: &Repeat) -> Vec<usize> {
        let written = |steps: Range<usize>| {
            let buffers = self.steps[steps].iter().flat_map(|step| step.action.accesses().1);
            buffers.map(|buffer| self.buffers[buffer].owner)
        };
        let weights = self.weights.iter().map(|weight| self.buffers[weight.buffer].owner);
        let earlier = written(0..repeat.steps.start).chain(weights).sorted().collect_vec();
        let is_new = |buffer: &usize| earlier.binary_search(buffer).is_err();
        written(repeat.steps.clone()).filter(is_new).unique().collect()
    }
}

/// The steps and buffers must have passed the check of their references.
pub(crate) fn check(package: &Package) -> Result<(), String> {
    let mut done = 0;
    for repeat in &package.repeats {
        let body = package.steps.get(repeat.steps.clone()).unwrap_or_default();
        if repeat.steps.start < done || body.is_empty() || !(2..=MAX_TRIPS).contains(&repeat.trips)
        {
            return Err("a repeat needs steps of its own, and two trips or more".into());
        }
        done = repeat.steps.end;
        check_one(package, repeat, body)
            .map_err(|why| format!("the repeat that starts with {:?} {why}", body[0].name))?;
    }
    Ok(())
}

fn check_one(package: &Package, repeat: &Repeat, body: &[Step]) -> Result<(), &'static str> {
    let both = |a: usize, b: usize| package.buffers.get(a).zip(package.buffers.get(b));
    let is_sequence = |members: &Vec<usize>| {
        let is_alike =
            |&member| both(members[0], member).is_some_and(|(a, b)| a.ty.is_stored_as(&b.ty));
        members.len() == repeat.trips && members.iter().all(is_alike)
    };
    let can_repeat = |step: &Step| match &step.action {
        Action::Exchange { moves, .. } => moves.iter().all(|it| repeat.sequence_of(it.1).is_none()),
        Action::Compute { .. } => true,
        Action::FromHost { .. } | Action::ToHost { .. } => false,
    };
    let is_handed_over = |&(initial, next): &(usize, usize)| {
        both(initial, next).is_some_and(|(a, b)| {
            (a.owner, b.owner) == (initial, next)
                && initial != next
                && a.addresses == b.addresses
                && a.ty.check_view(&b.ty).is_ok()
        })
    };
    let has_its_scales = |(step, table): &(usize, Vec<i8>)| match body.get(*step) {
        Some(Step { action: Action::Compute { vertex, .. }, .. }) => {
            let count = package.vertices[*vertex].scales();
            count > 0
                && Some(table.len()) == count.checked_mul(repeat.trips)
                && table.iter().all(|scale| F8_SCALES.contains(scale))
        }
        _ => false,
    };
    if !repeat.sequences.iter().all(is_sequence) {
        Err("has a sequence without a buffer of one type for each trip")
    } else if !body.iter().all(can_repeat) {
        Err("has a host transfer, or receives into a sequence")
    } else if !repeat.carried.iter().all(is_handed_over) {
        Err("does not leave a carried value where the next trip reads it")
    } else if !repeat.scales.iter().all(has_its_scales) {
        Err("has a table of scales that does not suit its step")
    } else {
        Ok(())
    }
}
