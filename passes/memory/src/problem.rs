//! What a program asks of memory: lifetimes, classes, alignment and bank rules.

use crate::SupportBytes;
use ipu_alloc::{Alias, Buffer, Elements, Problem};
use ipu_exchange::Phases;
use ipu_isa::{ADDRESS_LIMIT, convention::TABLE_LIMIT};
use ipu_layout::MemoryClass;
use ipu_machine::{ACCESS_BYTES, Target};
use ipu_nn::{Error, Location, TensorType};
use ipu_tile::{Action, BufferId, Carried, Kernel, Launches, PerTile, Program, Storage, Support};
use itertools::Itertools;
use std::ops::Range;

/// The first buffers of every problem.
pub(crate) const SUPPORT: [Support; 4] =
    [Support::Stacks, Support::Code, Support::ExchangePrograms, Support::Tables];

/// Neighbouring tiles that hold the same buffers, and so get the same addresses.
///
/// Each sets aside a buffer's largest shard. Shards differ by at most one grain,
/// and this keeps the classes to a few dozen.
pub(crate) struct Class {
    pub tiles: Range<usize>,
    /// The buffers of the problem that follow [`SUPPORT`], rising.
    pub buffers: Vec<BufferId>,
    pub problem: Problem,
    /// The most bytes live at once.
    pub peak: u64,
    /// The bytes of code and exchange programs that executable memory has no room for.
    pub code_over: u64,
}

pub(crate) struct Demands<'a> {
    program: &'a Program,
    target: &'a Target,
    /// For each buffer that owns its bytes.
    requests: Vec<Option<Buffer>>,
    apart: Vec<(BufferId, BufferId)>,
    carried: Vec<Carried>,
    pub support: SupportBytes,
    /// `None` if some shard is too large for a tile.
    pub listed: Option<(Launches, Phases)>,
}

pub(crate) fn wide(range: &Range<u32>) -> Range<u64> {
    range.start.into()..range.end.into()
}

/// The part of `range` that a request may already lie in.
fn narrowed(request: &Buffer, range: &Range<u32>) -> Range<u64> {
    let (new, old) = (wide(range), request.within.clone().unwrap_or(0..u64::MAX));
    new.start.max(old.start)..new.end.min(old.end)
}

/// A request with no lifetime or constraint yet, named for messages.
pub(crate) fn request(location: &Location, tensor: &TensorType, size: usize) -> Buffer {
    Buffer {
        name: location.name().map_or(tensor.to_string(), |name| format!("{name} ({tensor})")),
        location: match location {
            Location::File { path, line, column } => Some(format!("{path}:{line}:{column}")),
            _ => None,
        },
        size: size as u64,
        ..Buffer::default()
    }
}

impl<'a> Demands<'a> {
    pub fn of(
        program: &'a Program,
        (back_end, target): (&dyn ipu_costs::BackEnd, &'a Target),
    ) -> Result<Self, Error> {
        program.check_on(target)?;
        // Listing the calls and transfers of a shard that no tile holds could take for ever.
        let can_be_listed = program
            .buffers
            .iter()
            .all(|buffer| buffer.ty.bytes_per_tile() <= target.memory.usable.len());
        let listed = can_be_listed.then(|| (Launches::of(program), Phases::of(program, target)));
        let support = match &listed {
            Some((launches, phases)) => {
                SupportBytes::of(program, launches, phases, (back_end, target))?
            }
            None => SupportBytes::least(target),
        };
        let mut demands = Self {
            program,
            target,
            requests: Vec::new(),
            apart: Vec::new(),
            carried: program.repeats.iter().flat_map(|repeat| program.handovers(repeat)).collect(),
            support,
            listed,
        };
        demands.add_buffers();
        demands.add_repeats();
        demands.add_bank_rules();
        Ok(demands)
    }

    fn steps(&self) -> Range<u64> {
        0..self.program.steps.len().max(1) as u64
    }

    /// Changes the request for a buffer's bytes, in every trip.
    fn require(&mut self, buffer: BufferId, change: impl Fn(&mut Buffer)) {
        for owner in self.program.owners(buffer) {
            change(self.requests[owner].as_mut().expect("every owner has a request"));
        }
    }

    fn add_buffers(&mut self) {
        let (program, target) = (self.program, self.target);
        let mut lives: Vec<Option<Range<u64>>> = vec![None; program.buffers.len()];
        for (time, step) in (0..).zip(&program.steps) {
            let now = if matches!(step.action, Action::Preload { .. }) {
                self.steps()
            } else {
                time..time + 1
            };
            for buffer in step.action.buffers() {
                let live = lives[program.owner(buffer)].get_or_insert(now.clone());
                *live = live.start.min(now.start)..live.end.max(now.end);
            }
        }
        for (id, (buffer, live)) in program.buffers.iter().zip(lives).enumerate() {
            self.requests.push((program.owner(id) == id).then(|| Buffer {
                alignment: ACCESS_BYTES,
                live: live.unwrap_or(0..1),
                ..request(&buffer.location, &buffer.ty.tensor, buffer.ty.bytes_per_tile())
            }));
            let size = buffer.ty.bytes_per_tile() as u64;
            self.require(id, |owner| {
                owner.size = owner.size.max(size);
                if buffer.ty.layout.class == MemoryClass::Interleaved {
                    owner.within = Some(wide(&target.memory.interleaved.range));
                }
            });
        }
    }

    /// What a body uses from outside lives through the loop. A carried value lives from
    /// the step that writes it to the end of the body, and on from its start to its last use.
    fn add_repeats(&mut self) {
        let program = self.program;
        for repeat in &program.repeats {
            let (start, end) = (repeat.steps.start as u64, repeat.steps.end as u64);
            let mut extend = |buffer, start: u64, end: u64| {
                self.require(buffer, |it| it.live = it.live.start.min(start)..it.live.end.max(end));
            };
            let carried = program.handovers(repeat);
            let used =
                program.steps[repeat.steps.clone()].iter().flat_map(|step| step.action.buffers());
            for owner in used.map(|buffer| program.owner(buffer)) {
                if owner < repeat.buffers.start && carried.iter().all(|it| it.initial != owner) {
                    extend(owner, start, end);
                }
            }
            for Carried { initial, next } in carried {
                extend(initial, start, start);
                extend(next, end, end);
            }
        }
    }

    fn add_bank_rules(&mut self) {
        let (program, target) = (self.program, self.target);
        for step in &program.steps {
            match &step.action {
                // A tile cannot send from an element while it receives into it.
                Action::Exchange(_) => self.apart.extend(
                    step.action.reads().into_iter().cartesian_product(step.action.writes()),
                ),
                // The matrix unit reads a row and stores a sum in one cycle.
                Action::Compute { vertex, inputs, output, .. }
                    if matches!(program.vertices[*vertex].kernel, Kernel::Amp(_)) =>
                {
                    self.apart.push((inputs[0], *output));
                    self.within_pace([inputs[0], *output]);
                    self.require(*output, |it| {
                        it.within = Some(narrowed(it, &target.memory.interleaved.range))
                    });
                    for operand in [inputs[0], inputs[1], *output] {
                        self.require(operand, |it| it.alignment = target.amp.alignment.into());
                    }
                }
                // So does a paced cast.
                Action::Compute { vertex, inputs, output, .. }
                    if matches!(program.vertices[*vertex].kernel, Kernel::Paced { .. }) =>
                {
                    self.apart.push((inputs[0], *output));
                    self.within_pace([inputs[0], *output]);
                }
                Action::Compute { vertex, inputs, .. }
                    if matches!(program.vertices[*vertex].kernel, Kernel::WideSum(_)) =>
                {
                    self.require(inputs[0], |it| it.alignment = it.alignment.max(2 * ACCESS_BYTES));
                }
                _ => {}
            }
        }
        let owners = self
            .apart
            .iter()
            .flat_map(|&(a, b)| program.owners(a).into_iter().cartesian_product(program.owners(b)));
        self.apart = owners.filter(|(a, b)| a != b).sorted().dedup().collect();
    }

    /// A paced access packs three addresses in 64 bits, which a large tile's may not fit in.
    fn within_pace(&mut self, operands: [BufferId; 2]) {
        if self.target.memory.usable.end > ADDRESS_LIMIT {
            for operand in operands {
                self.require(operand, |it| it.within = Some(narrowed(it, &(0..ADDRESS_LIMIT))));
            }
        }
    }

    pub fn classes(&self) -> Vec<Class> {
        let ends = self.program.buffers.iter().map(|buffer| buffer.ty.layout.tiles());
        let pins = (0..self.requests.len()).filter_map(|id| self.pin(id)).flat_map(PerTile::runs);
        let bounds =
            ends.chain(pins.map(|(tile, _)| *tile)).chain([0, self.target.tiles]).sorted().dedup();
        bounds.tuple_windows().map(|(first, end)| self.class(first..end)).collect()
    }

    /// Addresses that the IR already gives are kept.
    fn pin(&self, buffer: BufferId) -> Option<&PerTile> {
        match &self.program.buffers[buffer].storage {
            Storage::Own(addresses) => addresses.as_ref(),
            Storage::View(_) => None,
        }
    }

    fn class(&self, tiles: Range<usize>) -> Class {
        let memory = &self.target.memory;
        let is_here = |&id: &BufferId| {
            self.requests[id].is_some() && tiles.start < self.program.buffers[id].ty.layout.tiles()
        };
        let buffers = (0..self.requests.len()).filter(is_here).collect_vec();
        let index = |id: BufferId| Some(SUPPORT.len() + buffers.binary_search(&id).ok()?);
        let request = |&id: &BufferId| {
            let pinned = self.pin(id).map(|addresses| addresses.get(tiles.start).into());
            let carried = self.carried.iter().find(|carried| carried.next == id);
            let alias = carried.and_then(|it| Some(Alias { of: index(it.initial)?, offset: 0 }));
            Some(Buffer { pinned, alias, ..self.requests[id].clone()? })
        };
        let (support, code_over) = self.support_requests(&tiles);
        let problem = Problem {
            free: vec![wide(&memory.usable)],
            elements: [&memory.executable, &memory.interleaved]
                .map(|region| Elements {
                    range: wide(&region.range),
                    bytes: region.element_bytes.into(),
                })
                .into(),
            buffers: support.into_iter().chain(buffers.iter().filter_map(request)).collect(),
            apart: self.apart.iter().filter_map(|&(a, b)| index(a).zip(index(b))).collect(),
            ..Problem::default()
        };
        let changes = problem.buffers.iter().flat_map(|one| {
            [(one.live.start, one.size as i64), (one.live.end, -(one.size as i64))]
        });
        let peak = changes
            .sorted()
            .fold((0, 0), |(held, most), (_, change)| (held + change, (held + change).max(most)))
            .1 as u64;
        Class { tiles, buffers, problem, peak, code_over }
    }

    /// Code and exchange programs fill whole elements, since fetching them contends
    /// with every other access. They are pinned side by side if they fit at all.
    fn support_requests(&self, tiles: &Range<usize>) -> ([Buffer; 4], u64) {
        let (memory, alignment) = (&self.target.memory, ACCESS_BYTES);
        let most = |bytes: &[u64]| bytes[tiles.clone()].iter().copied().max().unwrap_or(0);
        let code = most(&self.support.code).next_multiple_of(alignment);
        let fetched =
            code + most(&self.support.exchange_programs) + u64::from(memory.fetch_ahead_bytes);
        let element = u64::from(memory.executable.element_bytes);
        let (start, total) =
            (u64::from(memory.code_range().start), fetched.next_multiple_of(element));
        let over = (start + total).saturating_sub(memory.executable.range.end.into());
        let resident = |name: &str, size| Buffer {
            name: name.into(),
            size,
            alignment,
            live: self.steps(),
            ..Buffer::default()
        };
        let tables = match self.support.is_overlaid.contains(&true) {
            true => "tables of arguments, and stored exchange programs",
            false => "tables of arguments",
        };
        let executable = |name, offset: u64, size| Buffer {
            within: Some(wide(&memory.executable.range)),
            pinned: (over == 0).then_some(start + offset),
            ..resident(name, size)
        };
        (
            [
                resident("stacks", memory.stack_bytes.into()),
                executable("code", 0, code),
                executable("exchange programs, padded to a whole element", code, total - code),
                Buffer {
                    within: (memory.usable.end > TABLE_LIMIT).then(|| wide(&(0..TABLE_LIMIT))),
                    ..resident(tables, most(&self.support.tables).max(alignment))
                },
            ],
            over,
        )
    }
}
