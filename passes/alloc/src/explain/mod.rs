//! A failure in terms that its reader can act on.

mod map;

use crate::answer::{Answer, NotFound, Proof};
use crate::budget::Budget;
use crate::model::Model;
use crate::problem::{Buffer, Problem};
use crate::reorder::Reorder;
use crate::timeline::Timeline;
use crate::validate::{LIMIT, validate};
use itertools::Itertools;
use serde::Serialize;
use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;

/// How many buffers the text lists. The JSON has them all.
const LISTED: usize = 8;

/// Why a problem was not placed. It displays as a message and serialises as a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// The kind of failure.
    pub cause: Cause,
    /// The failure in one sentence.
    pub summary: String,
    /// The step that the buffers and the map describe.
    pub step: u64,
    /// The bytes that have no room, where that has a meaning.
    pub bytes_short: Option<u64>,
    /// The buffers concerned, largest first.
    pub buffers: Vec<Suspect>,
    /// Lines that draw memory at `step` in a best attempt. Letters stand for `buffers`.
    pub map: Vec<String>,
    /// The buffers that are live at `step` and have no room in that attempt, by their indices.
    #[serde(skip)]
    pub left_out: Vec<usize>,
    /// What to try. A caller may put its own options here.
    pub advice: Vec<String>,
}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Too many bytes are live at once.
    Capacity,
    /// The bytes would fit, but the free ranges are the wrong shape.
    Fragmentation,
    /// Pins, classes, alignment or elements rule out every arrangement.
    Constraints,
    /// Nothing is proved: the search gave up.
    Effort,
}

/// A buffer that has a part in a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Suspect {
    /// Its index in the problem.
    pub index: usize,
    /// Its name.
    pub name: String,
    /// Where it comes from in the source.
    pub location: Option<String>,
    /// Its bytes.
    pub size: u64,
    /// Its lifetime, with any loop that it must outlive.
    pub live: Range<u64>,
}

/// Explains the `answer` that `problem` got, unless it is a placement.
pub fn explain(problem: &Problem, answer: &Answer) -> Option<Explanation> {
    if matches!(answer, Answer::Placed(_)) || validate(problem).is_err() {
        return None;
    }
    let timeline = Timeline::new(problem);
    let model = Model::new(problem, &timeline, LIMIT, &[]);
    let scene = Scene { problem, timeline: &timeline, model: &model };
    let mut explanation = match answer {
        Answer::Placed(_) => return None,
        Answer::NotFound(closest) => scene.not_found(closest),
        Answer::Impossible(proof) => scene.impossible(proof),
    };
    let addresses = best_attempt(problem, answer);
    let listed = explanation.buffers.iter().take(LISTED).map(|buffer| buffer.index).collect_vec();
    let live = scene.parts_at(explanation.step).map(|(index, _)| index).unique();
    explanation.left_out = live.filter(|&index| !scene.has_room(index, &addresses)).collect();
    explanation.map = map::draw(&scene, &addresses, explanation.step, &listed);
    Some(explanation)
}

/// An address for every buffer of a `problem` that got this `answer`. Those that
/// found no room reach past the end of memory.
pub fn best_attempt(problem: &Problem, answer: &Answer) -> Vec<u64> {
    match answer {
        Answer::Placed(placement) => placement.addresses.clone(),
        Answer::NotFound(closest) => closest.attempt.clone(),
        Answer::Impossible(_) => {
            let model = Model::new(problem, &Timeline::new(problem), LIMIT, &[]);
            let attempt = Reorder::new(&model, model.memory.top(), &mut Budget::new(0)).best;
            model.buffer_addresses(&attempt.addresses)
        }
    }
}

struct Scene<'a> {
    problem: &'a Problem,
    timeline: &'a Timeline,
    model: &'a Model,
}

impl Scene<'_> {
    fn impossible(&self, proof: &Proof) -> Explanation {
        let buffers = &self.problem.buffers;
        match proof {
            &Proof::Capacity { step, bytes_over, ref range, ref live } => {
                let free = self.model.memory.bytes_in(range.clone());
                let class = match free < self.model.memory.bytes_in(0..LIMIT) {
                    true => format!(" in {}", hex(range)),
                    false => String::new(),
                };
                let summary = format!(
                    "at step {step}, {} bytes are live{class} and {free} are free: {bytes_over} over",
                    free + bytes_over
                );
                let advice = "shrink the buffers listed, or end one's life before this step";
                self.report(Cause::Capacity, summary, step, Some(bytes_over), live, advice)
            }
            &Proof::Fragmentation { step, size, ref holes, ref live } => {
                let lengths = holes.iter().map(|hole| hole.end - hole.start);
                let room: u64 = lengths.clone().map(|length| length / size).sum();
                let summary = format!(
                    "at step {step}, the live buffers of {size} bytes or more number {}, but the \
                     {} free bytes open to them hold only {room}: {}",
                    live.len(),
                    lengths.clone().sum::<u64>(),
                    lengths.map(|length| format!("{} in {length} bytes", length / size)).join(", ")
                );
                let short = (live.len() as u64).saturating_sub(room) * size;
                let advice = "cut these buffers into smaller ones, or join the free ranges";
                self.report(Cause::Fragmentation, summary, step, Some(short), live, advice)
            }
            &Proof::NoAddress { buffer } => self.no_address(buffer),
            Proof::Pins { buffers: pair } => {
                let [a, b] = pair.map(|index| &buffers[index]);
                let [x, y] = pair.map(|index| {
                    let (home, offset) = self.model.homes[index];
                    self.model.blocks[home].starts.hull().start + offset
                });
                let summary = format!(
                    "`{}` must be at {x:#x} and `{}` at {y:#x}, where they overlap or share an element",
                    a.name, b.name
                );
                let step = a.live.start.max(b.live.start);
                self.report(Cause::Constraints, summary, step, None, pair, "move or drop a pin")
            }
            Proof::Exhausted { buffers: core } => {
                let summary = format!(
                    "a complete search found no arrangement of these {} buffers",
                    core.len()
                );
                let homes = core.iter().map(|&index| self.model.homes[index].0).sorted().dedup();
                let step = self.fullest_step(homes.clone(), 0..self.model.sections);
                let is_core = |block| homes.clone().contains(&block);
                let mut pairs = homes.clone().flat_map(|home| &self.model.blocks[home].apart);
                let (cause, advice) = match pairs.any(|apart| is_core(apart.other)) {
                    true => (Cause::Constraints, "shrink one, or let two of them share an element"),
                    false => {
                        (Cause::Fragmentation, "shrink one, or loosen a pin, class or alignment")
                    }
                };
                self.report(cause, summary, step, None, core, advice)
            }
        }
    }

    fn no_address(&self, index: usize) -> Explanation {
        let Buffer { name, live, within, pinned, .. } = &self.problem.buffers[index];
        let block = &self.model.blocks[self.model.homes[index].0];
        let holes = self.model.memory.holes_in(within.clone().unwrap_or(0..LIMIT));
        let largest = holes.map(|hole| hole.end - hole.start).max().unwrap_or(0);
        let needs = format!("`{name}` needs {} bytes in one piece", block.reach);
        if block.reach > largest {
            let summary = format!("{needs}, but the largest free range open to it has {largest}");
            let (short, advice) = (Some(block.reach - largest), "cut it into smaller buffers");
            return self.report(Cause::Fragmentation, summary, live.start, short, &[index], advice);
        }
        let pin = pinned.map(|pin| format!(", at {pin:#x}")).unwrap_or_default();
        let class = within.as_ref().map(|class| format!(", in {}", hex(class))).unwrap_or_default();
        let summary =
            format!("{needs}, aligned to {}{class}{pin}: no free address suits", block.alignment);
        let advice = "loosen its pin, class or alignment, or those of its aliases";
        self.report(Cause::Constraints, summary, live.start, None, &[index], advice)
    }

    fn not_found(&self, closest: &NotFound) -> Explanation {
        let NotFound { best_height, unplaced, effort, .. } = closest;
        let largest = unplaced.iter().max_by_key(|&&index| self.problem.buffers[index].size);
        let time = largest.map(|&index| self.model.blocks[self.model.homes[index].0].time.clone());
        let step = self.fullest_step(0..self.model.blocks.len(), time.unwrap_or(0..0));
        let live = self.parts_at(step).map(|(index, _)| index);
        let concerned = largest.copied().into_iter().chain(live).unique().collect_vec();
        let short = best_height.saturating_sub(self.model.memory.top());
        let summary = format!(
            "a placement may exist, but effort {effort} was not enough: the peak is {} of {} \
             free bytes, and the best attempt has height {best_height}, {short} too high, with no \
             room for {}{}",
            self.model.peak(),
            self.model.memory.bytes_in(0..LIMIT),
            largest.map_or(String::new(), |&i| format!("`{}`", self.problem.buffers[i].name)),
            if unplaced.len() > 1 {
                format!(" and {} more", unplaced.len() - 1)
            } else {
                "".into()
            }
        );
        let more = effort.saturating_mul(10).max(crate::DEFAULT_EFFORT);
        let advice = format!("search for longer with --effort {more}");
        self.report(Cause::Effort, summary, step, Some(short), &concerned, &advice)
    }

    fn has_room(&self, index: usize, addresses: &[u64]) -> bool {
        addresses[index] + self.problem.buffers[index].reach() <= self.model.memory.top()
    }

    fn fullest_step(&self, blocks: impl Iterator<Item = usize>, sections: Range<usize>) -> u64 {
        let load = self.model.load(blocks.map(|block| &self.model.blocks[block]));
        let fullest = sections.min_by_key(|&section| Reverse(load[section]));
        fullest.map_or(0, |section| self.timeline.steps[section])
    }

    /// The buffers and their offsets that are live in the first section at or after `step`.
    fn parts_at(&self, step: u64) -> impl Iterator<Item = (usize, &Range<u64>)> {
        let section = self.timeline.steps.partition_point(|&earlier| earlier < step);
        let live = self.timeline.parts.iter().filter(move |(_, part)| part.time.contains(&section));
        live.map(|(index, part)| (*index, &part.bytes))
    }

    fn report(
        &self,
        cause: Cause,
        summary: String,
        step: u64,
        bytes_short: Option<u64>,
        buffers: &[usize],
        advice: &str,
    ) -> Explanation {
        let suspects = buffers.iter().map(|&index| {
            let Buffer { name, location, size, live, .. } = self.problem.buffers[index].clone();
            Suspect { index, name, location, size, live: live.start..self.timeline.ends[index] }
        });
        let buffers = suspects.sorted_by_key(|suspect| Reverse(suspect.size)).collect();
        let advice = vec![advice.into()];
        let (map, left_out) = Default::default();
        Explanation { cause, summary, step, bytes_short, buffers, map, left_out, advice }
    }
}

fn hex(range: &Range<u64>) -> String {
    format!("{:#x}..{:#x}", range.start, range.end)
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verdict = match self.cause {
            Cause::Capacity => "impossible (capacity)",
            Cause::Fragmentation => "impossible (fragmentation)",
            Cause::Constraints => "impossible (constraints)",
            Cause::Effort => "not found",
        };
        write!(f, "{verdict}: {}\nlargest buffers concerned:", self.summary)?;
        let (listed, others) = self.buffers.split_at(self.buffers.len().min(LISTED));
        for (letter, Suspect { name, location, size, live, .. }) in ('A'..).zip(listed) {
            write!(f, "\n  {letter} {size:>9}  {name}, live ")?;
            match live.end {
                u64::MAX => write!(f, "{}..", live.start)?,
                _ => write!(f, "{live:?}")?,
            }
            location.iter().try_for_each(|location| write!(f, ", at {location}"))?;
        }
        if !others.is_empty() {
            let bytes: u64 = others.iter().map(|buffer| buffer.size).sum();
            write!(f, "\n  + {bytes:>9}  in {} more", others.len())?;
        }
        self.map.iter().try_for_each(|line| write!(f, "\n{line}"))?;
        self.advice.iter().try_for_each(|advice| write!(f, "\ntry: {advice}"))
    }
}
