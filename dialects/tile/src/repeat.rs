//! Steps that run several times over, from one copy of their code.

use crate::link::renumbered;
use crate::{Action, BufferId, Kernel, Program, Storage};
use ipu_nn::{Error, F8_SCALES, Location};
use itertools::Itertools;
use std::ops::Range;

/// A `tile.repeat`. Its body stands once among the program's steps, with the first trip's types.
#[derive(Clone, Debug, PartialEq)]
pub struct Repeat {
    /// How many times the body runs.
    pub trips: usize,
    /// The body, as places in [`Program::steps`].
    pub steps: Range<usize>,
    /// The buffers that the body declares. None keeps its contents from trip to trip:
    /// one whose zeros must last is [hoisted](Program::hoist).
    /// The first ones stand for the sequences, and each is a view of its first member.
    pub buffers: Range<BufferId>,
    /// For each sequence, the weight or the state of each trip.
    pub sequences: Vec<Vec<BufferId>>,
    /// The values that each trip hands to the next.
    pub carried: Vec<Carried>,
    /// The steps of the body whose f8 scales differ from trip to trip, counted from its
    /// first. Each has its calls' [scale arguments](Kernel::scale_arguments), trip after trip.
    pub scales: Vec<(usize, Vec<i8>)>,
    /// Where errors about the loop as a whole point.
    pub location: Location,
}

/// Two buffers at one address. What a trip writes to `next`, the next trip reads as `initial`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Carried {
    /// It holds the first trip's value before the loop starts.
    pub initial: BufferId,
    /// The buffer that the body yields.
    pub next: BufferId,
}

impl Action {
    /// What the step reads, and then what it writes.
    pub fn buffers(&self) -> Vec<BufferId> {
        [self.reads(), self.writes()].concat()
    }
}

impl Program {
    /// The sequence that `buffer` stands for, or is a view of.
    pub fn sequence_of(&self, mut buffer: BufferId) -> Option<&[BufferId]> {
        while let Storage::View(base) = self.buffers[buffer].storage {
            let mut repeats = self.repeats.iter();
            let found =
                repeats.find_map(|it| it.sequences.get(buffer.checked_sub(it.buffers.start)?));
            if let Some(members) = found {
                return Some(members);
            }
            buffer = base;
        }
        None
    }

    /// The buffers whose bytes `buffer` has in one trip or another.
    pub fn owners(&self, buffer: BufferId) -> Vec<BufferId> {
        self.sequence_of(buffer).map_or_else(|| vec![self.owner(buffer)], <[_]>::to_vec)
    }

    /// The owners of each carried pair. A value that is updated in place has one, and is left out.
    pub fn handovers(&self, repeat: &Repeat) -> Vec<Carried> {
        let owners =
            |it: &Carried| Carried { initial: self.owner(it.initial), next: self.owner(it.next) };
        repeat.carried.iter().map(owners).filter(|it| it.initial != it.next).collect()
    }

    /// The steps that use the bytes of `owner`.
    pub fn steps_using(&self, owner: BufferId) -> impl DoubleEndedIterator<Item = usize> {
        let uses =
            move |action: &Action| action.buffers().iter().any(|&it| self.owner(it) == owner);
        self.steps.iter().positions(move |step| uses(&step.action))
    }

    /// Moves some steps of a loop's body to just before it, with the buffers that they write.
    /// `steps` must be rising, and have no scales.
    pub fn hoist(&mut self, repeat: usize, steps: &[usize]) {
        let written = steps.iter().flat_map(|&it| self.steps[it].action.writes());
        let owners = written.map(|it| self.owner(it)).collect_vec();
        let (mut order, body) = ((0..self.buffers.len()).collect_vec(), &self.repeats[repeat]);
        let is_hoisted = |buffer: &BufferId| owners.contains(&self.owner(*buffer));
        let count = body.buffers.clone().filter(is_hoisted).count();
        order[body.buffers.clone()].sort_by_key(|it| !is_hoisted(it));
        self.reorder_buffers(&order);

        let body = &mut self.repeats[repeat];
        for (step, _) in &mut body.scales {
            *step -= steps.partition_point(|&it| it < body.steps.start + *step);
        }
        for &step in steps {
            self.steps[body.steps.start..=step].rotate_right(1);
            body.steps.start += 1;
        }
        body.buffers.start += count;
    }

    /// Buffer `order[n]` becomes buffer `n`.
    fn reorder_buffers(&mut self, order: &[BufferId]) {
        let new = (0..order.len()).sorted_by_key(|&it| order[it]).collect_vec();
        self.buffers = order.iter().map(|&old| self.buffers[old].clone()).collect();
        for buffer in &mut self.buffers {
            if let Storage::View(base) = &mut buffer.storage {
                *base = new[*base];
            }
        }
        let vertices = (0..self.vertices.len()).collect_vec();
        self.steps.iter_mut().for_each(|it| it.action = renumbered(&it.action, 0, &vertices, &new));
        let of_repeats = self.repeats.iter_mut().flat_map(|it| {
            let carried = it.carried.iter_mut().flat_map(|it| [&mut it.initial, &mut it.next]);
            it.sequences.iter_mut().flatten().chain(carried)
        });
        of_repeats.chain(self.states.iter_mut().map(|it| &mut it.1)).for_each(|it| *it = new[*it]);
    }

    /// Checks the rules of `tile.repeat` that only the whole program shows.
    pub fn check_repeats(&self) -> Result<(), Error> {
        let mut is_weight = vec![false; self.buffers.len()];
        for step in &self.steps {
            if let Action::Preload { to, .. } = step.action {
                is_weight[self.owner(to)] = true;
            }
        }
        self.repeats.iter().try_for_each(|repeat| {
            let checked = self.check_body(repeat, &is_weight);
            let checked = checked.and_then(|()| self.check_handovers(repeat, &is_weight));
            checked.map_err(|rule| Error::invalid(&repeat.location, format!("tile.repeat {rule}")))
        })
    }

    fn check_body(&self, repeat: &Repeat, is_weight: &[bool]) -> Result<(), &'static str> {
        let body = &self.steps[repeat.steps.clone()];
        let changes_a_sequence = |action: &Action| match action {
            Action::Compute { vertex, .. }
                if matches!(self.vertices[*vertex].kernel, Kernel::Zero(_)) =>
            {
                false
            }
            Action::Compute { output, .. } => {
                let is_state = |&member: &BufferId| self.state_in(member).is_some();
                self.sequence_of(*output).is_some_and(|members| !members.iter().all(is_state))
            }
            _ => action.writes().into_iter().any(|buffer| self.sequence_of(buffer).is_some()),
        };
        let has_its_scales = |(step, table): &(usize, Vec<i8>)| {
            let first = self.scale_arguments(&body[*step].action, |buffer| {
                self.buffers[buffer].ty.tensor.dtype.scale()
            });
            !first.is_empty()
                && table.len() == first.len() * repeat.trips
                && table.starts_with(&first)
                && table.iter().all(|scale| F8_SCALES.contains(scale))
        };
        if body.is_empty() {
            Err("needs a step in its body")
        } else if !repeat.sequences.iter().flatten().all(|&member| is_weight[member]) {
            Err("needs sequences of buffers that tile.preload fills")
        } else if body.iter().any(|step| changes_a_sequence(&step.action)) {
            Err("writes to a sequence, which only `zero` may do, or a vertex if it is of states")
        } else if !repeat.scales.iter().all(has_its_scales) {
            Err(
                "has `scales` that are not a step's f8 scales for each trip, from its types' own on",
            )
        } else {
            Ok(())
        }
    }

    fn check_handovers(&self, repeat: &Repeat, is_weight: &[bool]) -> Result<(), &'static str> {
        let handovers = self.handovers(repeat);
        if !handovers.iter().flat_map(|it| [it.initial, it.next]).all_unique() {
            return Err("carries one buffer twice");
        }
        for Carried { initial, next } in handovers {
            let first_write = self.steps_using(next).next();
            let first_write = first_write
                .filter(|step| repeat.buffers.contains(&next) && repeat.steps.contains(step))
                .ok_or("must yield a buffer that its body declares and writes")?;
            if self.state_in(initial).is_some() {
                return Err("must carry a state in place: yield it, or a view of it");
            } else if is_weight[initial] {
                return Err("cannot carry a weight, which every run needs whole");
            }
            if self.steps_using(initial).next_back() >= Some(first_write) {
                return Err("overwrites a carried value that is still in use; yield a copy");
            }
        }
        Ok(())
    }

    /// The last arguments of a step's calls, if its buffers had the f8 scales of `scale_of`.
    pub fn scale_arguments(&self, action: &Action, scale_of: impl Fn(BufferId) -> i8) -> Vec<i8> {
        let Action::Compute { vertex, inputs, output, .. } = action else { return Vec::new() };
        let scales = [output].into_iter().chain(inputs).map(|&buffer| scale_of(buffer));
        self.vertices[*vertex].kernel.scale_arguments(&scales.collect_vec())
    }
}
