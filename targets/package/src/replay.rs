//! The independent check of a memory plan.
//!
//! It works out no lifetimes in advance. It replays the steps on each kind of
//! tile, lets every write destroy what it lands on, and asks at each use whether
//! the buffer is still whole. A repeat is replayed trip by trip.

use crate::{Action, Event, Package, Repeat, Role, Step};
use ipu_machine::ACCESS_BYTES;
use ipu_tensor::MemoryClass;
use ipu_tensor::Support;
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::Range;

/// The most bytes that one tile holds at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// The sum of `tensors` and `support`.
    pub all: u64,
    /// Buffers that are in use, each counted as its largest shard.
    pub tensors: u64,
    /// Stacks, code, tables and exchange programs.
    pub support: u64,
    /// The first tile that is this full.
    #[serde(skip)]
    pub tile: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Unwritten,
    Whole,
    OverwrittenBy(usize),
}

struct Tile<'p> {
    package: &'p Package,
    number: usize,
    /// What each buffer sets aside here.
    ranges: Vec<Range<u32>>,
    contents: Vec<Contents>,
    /// The buffers that are whole, by their first address.
    whole: BTreeMap<u32, usize>,
    time: usize,
    /// When each buffer's present contents were first and last used.
    used: Vec<Option<(usize, usize)>>,
    /// When bytes come into use and go out of it, for contents that are past.
    changes: Vec<(usize, i64)>,
}

pub(crate) fn check(package: &Package, events: &[Event]) -> Result<Usage, String> {
    // Between two of these tiles, no address or size changes.
    let tables = package.buffers.iter().map(|buffer| &buffer.addresses);
    let tables = tables.chain(
        package
            .reservations
            .iter()
            .flat_map(|reservation| [&reservation.addresses, &reservation.bytes]),
    );
    let ends = package.buffers.iter().map(|buffer| buffer.ty.layout.tiles());
    let firsts =
        tables.flat_map(|table| table.runs().iter().map(|run| run.0)).chain(ends).chain([0]);
    let sizes = package
        .buffers
        .iter()
        .map(|buffer| buffer.ty.bytes_per_tile().try_into().unwrap_or(u32::MAX))
        .collect_vec();

    let scratch_of = |repeat: &Repeat| (repeat.steps.start, package.scratch_of(repeat));
    let scratch = package.repeats.iter().map(scratch_of).collect();

    let mut fullest = Usage::default();
    for number in firsts.filter(|&tile| tile < package.target.tiles).sorted().dedup() {
        let starts = package.buffers.iter().map(|buffer| buffer.addresses.get(number));
        let ranges =
            starts.zip(&sizes).map(|(start, &size)| start..start.saturating_add(size)).collect();
        let mut tile = Tile {
            package,
            number,
            ranges,
            contents: vec![Contents::Unwritten; sizes.len()],
            whole: BTreeMap::new(),
            time: 0,
            used: vec![None; sizes.len()],
            changes: Vec::new(),
        };
        let usage =
            tile.replay(events, &scratch).map_err(|why| format!("on tile {number}, {why}"))?;
        if usage.all > fullest.all {
            fullest = usage;
        }
    }
    Ok(fullest)
}

fn contains(outer: &Range<u32>, inner: &Range<u32>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn overlap(a: &Range<u32>, b: &Range<u32>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Tile<'_> {
    /// `scratch` has each repeat's, by its first step.
    fn replay(
        &mut self,
        events: &[Event],
        scratch: &BTreeMap<usize, Vec<usize>>,
    ) -> Result<Usage, String> {
        let package = self.package;
        let reserved = self.check_reservations()?;
        (0..self.ranges.len())
            .filter(|&buffer| self.is_here(buffer))
            .try_for_each(|buffer| self.check_place(buffer, &reserved))?;

        // The weights are written first, and must all be there for the next run.
        let weights = package.weights.iter().map(|weight| weight.buffer).collect_vec();
        self.access(&[], &weights)?;
        for event in events {
            match *event {
                Event::Step { ref step, .. } => {
                    self.step(step).map_err(|why| format!("in {:?}, {why}", step.name))?;
                }
                Event::Trip { trip: 0, .. } => {}
                Event::Trip { repeat, trip } => self
                    .start_trip(repeat, &scratch[&repeat.steps.start])
                    .map_err(|why| format!("after trip {} of a repeat, {why}", trip - 1))?,
            }
        }
        self.access(&weights, &[])?;

        (0..self.ranges.len()).for_each(|buffer| self.forget(buffer));
        let changes = self.changes.iter().copied().sorted();
        let tensors = changes
            .fold((0, 0), |(held, most), (_, change)| (held + change, (held + change).max(most)))
            .1 as u64;
        let support = reserved.iter().map(|range| range.len() as u64).sum();
        Ok(Usage { all: tensors + support, tensors, support, tile: self.number })
    }

    fn step(&mut self, step: &Step) -> Result<(), String> {
        let (reads, writes) = step.action.accesses();
        if self.adds_to_output(&step.action) {
            self.owners_here(&writes)
                .into_iter()
                .try_for_each(|buffer| self.require_whole(buffer))?;
        }
        self.access(&reads, &writes)?;
        self.check_product(&step.action)?;
        self.package.check_banks(step, self.number, |buffer| self.ranges[buffer].clone())
    }

    /// Of all that the last trip made, only the carried values are left.
    fn start_trip(&mut self, repeat: &Repeat, scratch: &[usize]) -> Result<(), String> {
        let (initial, next): (Vec<_>, Vec<_>) = repeat.carried.iter().copied().unzip();
        self.access(&next, &[])?;
        scratch.iter().chain(&initial).for_each(|&buffer| self.forget(buffer));
        self.access(&[], &initial)
    }

    /// Reads and writes that happen at once.
    fn access(&mut self, reads: &[usize], writes: &[usize]) -> Result<(), String> {
        let (reads, writes) = (self.owners_here(reads), self.owners_here(writes));
        writes.iter().try_for_each(|&buffer| self.write(buffer))?;
        for &buffer in reads.iter().chain(&writes) {
            self.require_whole(buffer)?;
            self.used[buffer].get_or_insert((self.time, 0)).1 = self.time;
        }
        self.time += 1;
        Ok(())
    }

    fn forget(&mut self, buffer: usize) {
        let range = &self.ranges[buffer];
        if std::mem::replace(&mut self.contents[buffer], Contents::Unwritten) == Contents::Whole {
            self.whole.remove(&range.start);
        }
        if let Some((first, last)) = self.used[buffer].take() {
            self.changes.extend([(first, range.len() as i64), (last + 1, -(range.len() as i64))]);
        }
    }

    fn owners_here(&self, buffers: &[usize]) -> Vec<usize> {
        let here = buffers.iter().filter(|&&buffer| self.is_here(buffer));
        here.map(|&buffer| self.package.buffers[buffer].owner).collect()
    }

    fn is_here(&self, buffer: usize) -> bool {
        self.package.buffers[buffer].is_on(self.number)
    }

    fn check_reservations(&self) -> Result<Vec<Range<u32>>, String> {
        let memory = &self.package.target.memory;
        let mut reserved: Vec<Range<u32>> = Vec::new();
        for reservation in &self.package.reservations {
            let start = reservation.addresses.get(self.number);
            let range = start..start.saturating_add(reservation.bytes.get(self.number));
            let is_allowed = matches!(reservation.purpose, Support::Stacks | Support::Tables)
                || contains(&memory.executable.range, &range);
            if !is_allowed
                || !contains(&memory.usable, &range)
                || reserved.iter().any(|other| overlap(other, &range))
            {
                return Err(format!(
                    "{} cannot lie at {:#x}..{:#x}",
                    reservation.purpose, range.start, range.end
                ));
            }
            reserved.push(range);
        }
        Ok(reserved)
    }

    fn check_place(&self, id: usize, reserved: &[Range<u32>]) -> Result<(), String> {
        let (buffer, range, target) =
            (&self.package.buffers[id], &self.ranges[id], &self.package.target);
        let fault = if !contains(&target.memory.usable, range) {
            "is outside usable memory"
        } else if !u64::from(range.start).is_multiple_of(ACCESS_BYTES) {
            "is misaligned"
        } else if buffer.ty.layout.class == MemoryClass::Interleaved
            && !contains(&target.memory.interleaved.range, range)
        {
            "is outside interleaved memory"
        } else if reserved.iter().any(|other| overlap(other, range)) {
            "overlaps stacks or code"
        } else if !contains(&self.ranges[buffer.owner], range) {
            "is larger than the buffer that it views"
        } else {
            return Ok(());
        };
        Err(format!("{:?} at {:#x}..{:#x} {fault}", buffer.name, range.start, range.end))
    }

    fn adds_to_output(&self, action: &Action) -> bool {
        let Action::Compute { vertex, launch, .. } = *action else { return false };
        let first_call = self.package.launches[launch].calls(self.number).first();
        first_call.is_some_and(|call| self.package.vertices[vertex].adds_to_output(call))
    }

    fn check_product(&self, action: &Action) -> Result<(), String> {
        let target = &self.package.target;
        let Action::Compute { vertex, operands, .. } = action else { return Ok(()) };
        if !matches!(self.package.vertices[*vertex].role, Role::Product { .. })
            || !self.is_here(operands[0])
        {
            return Ok(());
        }
        if !operands
            .iter()
            .all(|&buffer| self.ranges[buffer].start.is_multiple_of(target.amp.alignment))
        {
            Err(format!(
                "an operand of the product is misaligned: it needs {} bytes",
                target.amp.alignment
            ))
        } else if !contains(&target.memory.interleaved.range, &self.ranges[operands[0]]) {
            Err("the product's sums are outside interleaved memory".into())
        } else {
            Ok(())
        }
    }

    /// A buffer may be filled in several steps, so a later write needs the earlier ones too.
    fn write(&mut self, buffer: usize) -> Result<(), String> {
        if self.contents[buffer] != Contents::Unwritten {
            return self.require_whole(buffer);
        }
        let range = &self.ranges[buffer];
        let below = self.whole.range(..range.end).rev().map(|(_, &other)| other);
        for victim in below.take_while(|&other| self.ranges[other].end > range.start).collect_vec()
        {
            self.whole.remove(&self.ranges[victim].start);
            self.contents[victim] = Contents::OverwrittenBy(buffer);
        }
        self.whole.insert(range.start, buffer);
        self.contents[buffer] = Contents::Whole;
        Ok(())
    }

    fn require_whole(&self, buffer: usize) -> Result<(), String> {
        let name = |buffer: usize| &self.package.buffers[buffer].name;
        match self.contents[buffer] {
            Contents::Whole => Ok(()),
            Contents::Unwritten => Err(format!("{:?} is read before it is written", name(buffer))),
            Contents::OverwrittenBy(other) => Err(format!(
                "{:?} is still needed, but {:?} has overwritten it",
                name(buffer),
                name(other)
            )),
        }
    }
}
