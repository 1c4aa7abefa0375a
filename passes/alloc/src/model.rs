//! A problem as the algorithms see it: rigid blocks, each with one address to choose.

use crate::memory::{Memory, overlap, shifted};
use crate::problem::Problem;
use crate::ranges::RangeSet;
use crate::timeline::{Part, Timeline};
use crate::validate::LIMIT;
use itertools::Itertools;
use std::ops::Range;

pub(crate) struct Model {
    pub memory: Memory,
    pub sections: usize,
    pub blocks: Vec<Block>,
    /// Each buffer's block, and its offset there.
    pub homes: Vec<(usize, u64)>,
}

/// A buffer with its aliases, or a whole run.
#[derive(Default)]
pub(crate) struct Block {
    /// Its first buffer.
    pub buffer: usize,
    pub alignment: u64,
    /// The addresses that free ranges, classes and pins allow it, alignment aside.
    pub starts: RangeSet,
    /// What it occupies. The parts do not overlap.
    pub parts: Vec<Part>,
    /// From its first section to its last.
    pub time: Range<usize>,
    /// The end of its last buffer or tail, as an offset.
    pub reach: u64,
    pub hint: Option<u64>,
    pub apart: Vec<Apart>,
}

/// Offsets in two blocks that may not share an element.
pub(crate) struct Apart {
    pub other: usize,
    pub mine: Range<u64>,
    pub theirs: Range<u64>,
}

impl Model {
    /// Uses the memory below `capacity`, and makes one block of each of `whole_runs`.
    pub fn new(
        problem: &Problem,
        timeline: &Timeline,
        capacity: u64,
        whole_runs: &[usize],
    ) -> Self {
        let memory = Memory::new(problem, capacity);
        let homes = homes(problem, whole_runs);
        let mut blocks = Vec::<Block>::with_capacity(homes.len());
        for (index, (buffer, &(home, offset))) in problem.buffers.iter().zip(&homes).enumerate() {
            let mut window = buffer.within.clone().unwrap_or(0..LIMIT);
            if let Some(pin) = buffer.pinned {
                window = window.start.max(pin)..window.end.min(pin + buffer.reach());
            }
            let starts = starts(&memory, window, shifted(&(0..buffer.reach()), offset));
            if home == blocks.len() {
                blocks.push(Block { buffer: index, alignment: 1, starts, ..Block::default() });
            } else {
                blocks[home].starts = blocks[home].starts.intersection(&starts);
            }
            let block = &mut blocks[home];
            block.alignment = num_integer::lcm(block.alignment, buffer.alignment);
            if buffer.reach() > 0 {
                block.reach = block.reach.max(offset + buffer.reach());
            }
            block.hint = block.hint.or(buffer.hint.and_then(|hint| hint.checked_sub(offset)));
        }
        for (buffer, Part { time, bytes }) in &timeline.parts {
            let (home, offset) = homes[*buffer];
            blocks[home].parts.push(Part { time: time.clone(), bytes: shifted(bytes, offset) });
        }
        for block in &mut blocks {
            if block.parts.len() > 1 {
                block.parts = disjoint(&block.parts);
            }
            let times = block.parts.iter().map(|part| part.time.clone());
            block.time =
                times.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
        }
        let reach = |buffer: usize| shifted(&(0..problem.buffers[buffer].reach()), homes[buffer].1);
        for (a, b) in problem.apart.iter().flat_map(|&(a, b)| [(a, b), (b, a)]) {
            let apart = Apart { other: homes[b].0, mine: reach(a), theirs: reach(b) };
            blocks[homes[a].0].apart.push(apart);
        }
        Self { memory, sections: timeline.steps.len(), blocks, homes }
    }

    /// The bytes that `blocks` occupy in each section.
    pub fn load<'a>(&self, blocks: impl IntoIterator<Item = &'a Block>) -> Vec<u64> {
        let mut changes = vec![(0, 0); self.sections + 1];
        for part in blocks.into_iter().flat_map(|block| &block.parts) {
            changes[part.time.start].0 += part.size();
            changes[part.time.end].1 += part.size();
        }
        let mut load = 0;
        let after = |&(born, dead): &(u64, u64)| {
            load = load + born - dead;
            load
        };
        changes[..self.sections].iter().map(after).collect()
    }

    pub fn peak(&self) -> u64 {
        self.load(&self.blocks).into_iter().max().unwrap_or(0)
    }

    /// From the addresses of the blocks.
    pub fn buffer_addresses(&self, addresses: &[u64]) -> Vec<u64> {
        self.homes.iter().map(|&(home, offset)| addresses[home] + offset).collect()
    }

    pub fn height(&self, addresses: &[u64]) -> u64 {
        let used = self.blocks.iter().zip(addresses).filter(|(block, _)| block.reach > 0);
        used.map(|(block, address)| address + block.reach).max().unwrap_or(0)
    }
}

impl Block {
    /// Its lowest allowed address at or above `floor`.
    pub fn first_start(&self, floor: u64) -> Option<u64> {
        self.starts.ranges().iter().filter(|range| floor < range.end).find_map(|range| {
            let start = self.align(floor.max(range.start));
            (start < range.end).then_some(start)
        })
    }

    pub fn align(&self, address: u64) -> u64 {
        if self.alignment.is_power_of_two() {
            (address + self.alignment - 1) & !(self.alignment - 1)
        } else {
            address.next_multiple_of(self.alignment)
        }
    }

    /// The addresses that any of its bytes can have.
    pub fn window(&self) -> Range<u64> {
        let starts = self.starts.hull();
        starts.start..(starts.end + self.reach).saturating_sub(1)
    }

    pub fn is_fixed(&self) -> bool {
        let starts = self.starts.hull();
        starts.end - starts.start == 1
    }

    /// Bytes times sections.
    pub fn area(&self) -> f64 {
        self.parts.iter().map(|part| part.size() as f64 * part.time.len() as f64).sum()
    }

    /// Its parts paired with those of `other` that are live with them.
    pub fn meetings<'a>(&'a self, other: &'a Block) -> impl Iterator<Item = (&'a Part, &'a Part)> {
        self.parts.iter().flat_map(|mine| {
            let live = other.parts.iter().filter(|theirs| overlap(&mine.time, &theirs.time));
            live.map(move |theirs| (mine, theirs))
        })
    }
}

fn homes(problem: &Problem, whole_runs: &[usize]) -> Vec<(usize, u64)> {
    let mut shards = vec![None; problem.buffers.len()];
    for (slot, &run) in whole_runs.iter().enumerate() {
        for (position, &index) in (0..).zip(&problem.runs[run]) {
            let shard = &problem.buffers[index];
            shards[index] = Some((slot, position * shard.size.next_multiple_of(shard.alignment)));
        }
    }
    let mut run_homes = vec![None; whole_runs.len()];
    let mut homes = Vec::<(usize, u64)>::with_capacity(shards.len());
    let mut count = 0;
    for (buffer, shard) in problem.buffers.iter().zip(shards) {
        let home = match (buffer.alias, shard) {
            (Some(alias), _) => (homes[alias.of].0, homes[alias.of].1 + alias.offset),
            (None, Some((slot, offset))) => (*run_homes[slot].get_or_insert(count), offset),
            (None, None) => (count, 0),
        };
        count = count.max(home.0 + 1);
        homes.push(home);
    }
    homes
}

/// The block addresses that put the offsets `bytes` in one hole, inside `window`.
fn starts(memory: &Memory, window: Range<u64>, bytes: Range<u64>) -> RangeSet {
    if bytes.is_empty() {
        // No bytes need no free memory.
        let end = (window.end.min(LIMIT) + 1).saturating_sub(bytes.end);
        return std::iter::once(window.start.saturating_sub(bytes.start)..end).collect();
    }
    let fit = |hole: Range<u64>| {
        hole.start.saturating_sub(bytes.start)..(hole.end + 1).saturating_sub(bytes.end)
    };
    memory.holes_in(window).map(fit).collect()
}

/// The union of `parts`, as parts that do not overlap.
fn disjoint(parts: &[Part]) -> Vec<Part> {
    let cuts = parts.iter().flat_map(|part| [part.time.start, part.time.end]).sorted().dedup();
    let mut waiting = parts.iter().sorted_by_key(|part| part.time.start).peekable();
    let (mut live, mut slices) = (Vec::new(), Vec::new());
    for (start, end) in cuts.tuple_windows() {
        live.retain(|part: &&Part| start < part.time.end);
        live.extend(waiting.peeking_take_while(|part| part.time.start == start));
        slices.push((start..end, live.iter().map(|part| part.bytes.clone()).collect::<RangeSet>()));
    }
    let joined = slices
        .into_iter()
        .coalesce(|a, b| if a.1 == b.1 { Ok((a.0.start..b.0.end, a.1)) } else { Err((a, b)) });
    let mut union = Vec::new();
    for (time, bytes) in joined {
        union
            .extend(bytes.ranges().iter().cloned().map(|bytes| Part { time: time.clone(), bytes }));
    }
    union
}
