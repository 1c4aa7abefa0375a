//! Follows one tile through a call, and notes what other tiles must do to make it too.

use super::origin::Origin;
use super::{Action, Bases, Kept, Recording, Test, Width, dataflow};
use super::{QUAD_BYTES, REGIONS, STACKS, TABLE};
use crate::amp::Weights;
use crate::decode::{Decoded, FLOAT_FILE, Field, REGISTERS, Step};
use crate::memory::{Access, Bus, Watch};
use crate::supervisor::{Request, Supervisor};
use crate::threads::{Flow, Launch, Surroundings, Threads};
use crate::{Job, Processor};
use ipu_isa::convention::{self, FLAGS_WORD};
use ipu_isa::{Instruction, Kind, Lane, Op, Operand, Role, Thread, csr};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::ops::Range;

/// A longer call is not recorded, which bounds a recording to a few megabytes.
const MOST_ACTIONS: usize = 1 << 17;

/// What is known of one thread's registers.
#[derive(Clone)]
struct Registers {
    origins: [Origin; REGISTERS],
    /// A bit for each fixed one or address that the replay has been given.
    given: u64,
}

impl Registers {
    fn origin(&self, field: Field) -> Origin {
        if field.kind.is_immediate() { Origin::FIXED } else { self.origins[field.value as usize] }
    }

    fn write(&mut self, register: u32, origin: Origin) {
        self.origins[register as usize] = origin;
        self.given &= !(1 << register);
    }
}

/// The accesses of the instruction in hand.
struct Log<'l>(&'l RefCell<Vec<Access>>);

impl Watch for Log<'_> {
    fn allow(&mut self, access: Access) -> Result<(), String> {
        self.0.borrow_mut().push(access);
        Ok(())
    }
}

/// Its methods give `None` at whatever a replay could not do.
struct Recorder {
    actions: Vec<Action>,
    instructions: Vec<Kept>,
    launches: Vec<Launch>,
    bases: Bases,
    reach: [Range<i32>; REGIONS],
    quad_regions: u8,
    written_regions: u8,
    /// By address, the words of the table and of the stacks that were bound or stored.
    words: FxHashMap<u32, Origin>,
    /// By its word, each instruction's place in the recording.
    places: FxHashMap<u32, u16>,
    worker_bytes: u32,
    is_supervisor: bool,
}

impl Processor {
    /// Runs a job that starts at a call site. `bound` has the address of each word of its table that
    /// points into an operand, with that. `None` if it faults, or if data decides a count of trips
    /// or a store's address.
    pub fn record(&mut self, job: Job, bases: Bases, bound: &[(u32, usize)]) -> Option<Recording> {
        let bind = |&(address, operand): &(u32, usize)| (address, Origin::within(operand));
        let mut recorder = Recorder {
            actions: Vec::new(),
            instructions: Vec::new(),
            launches: Vec::new(),
            bases,
            reach: Default::default(),
            quad_regions: 0,
            written_regions: 0,
            words: bound.iter().map(bind).collect(),
            places: FxHashMap::default(),
            worker_bytes: job.worker_bytes.max(1),
            is_supervisor: true,
        };
        let starting = |pointers: &[(Operand, usize)]| {
            let mut registers = Registers { origins: [Origin::FIXED; REGISTERS], given: 0 };
            for &(register, region) in pointers {
                registers.write(register.value() as u32, Origin::within(region));
            }
            registers
        };
        let mut own = starting(&[(Operand::STACK, STACKS)]);
        let of_worker = starting(&[(Operand::WORKER_BASE, STACKS)]);
        let mut workers: Vec<_> =
            (0..self.workers).map(|it| (Threads::<1>::new(it, &job), of_worker.clone())).collect();
        let (mut supervisor, mut steps) = (Supervisor::new(&job), 0..job.most_cycles);
        let accesses = RefCell::default();
        let mut log = Log(&accesses);
        let bus = &mut Bus::new(job.memory, &self.map, Some(&mut log));
        let around = &mut Surroundings { bus, weights: &mut Weights::new(), cycle: None };
        while !supervisor.has_returned() {
            steps.next()?;
            let (address, before) = (supervisor.address, supervisor.thread.values());
            let step = *self.decoder.fetch(around.bus.code(), address, Thread::Supervisor).ok()?;
            let request = supervisor.execute(&step, around, false).ok()?;
            recorder.is_supervisor = true;
            let launch = match request {
                Request::Outside(_) => return None,
                Request::Launch(launch) => launch,
                _ => {
                    recorder.follow(&step, &mut own, &before, &accesses.take())?;
                    if address == job.entry {
                        own.write(convention::TABLE.value() as u32, Origin::within(TABLE));
                    }
                    continue;
                }
            };
            let [entry, table, ..] = step.main?.fields.map(|field| own.origin(field));
            (entry == Origin::FIXED && table != Origin::Data).then_some(())?;
            let number = recorder.launches.len().try_into().ok()?;
            recorder.launches.push(launch);
            recorder.is_supervisor = false;
            for (worker, (thread, registers)) in workers.iter_mut().enumerate() {
                thread.launch(&launch);
                registers.write(Operand::VERTEX_BASE.value() as u32, table);
                recorder.push(Action::Start { worker: worker.try_into().ok()?, launch: number })?;
                // Within an `rpt`: its body, and the trips that are left.
                let (mut address, mut body, mut trips) = (launch.entry, 0..0, 0);
                loop {
                    steps.next()?;
                    let step =
                        self.decoder.fetch(around.bus.code(), address, Thread::Worker).ok()?;
                    let (before, next) = (thread.values(), address + step.bytes);
                    let flow = thread.execute((step, address), around).ok()?;
                    // What this tile's own data has raised must not pass for a fixed value.
                    thread.status = [0];
                    recorder.follow(step, registers, &before, &accesses.borrow())?;
                    accesses.borrow_mut().clear();
                    address = match flow {
                        Flow::Exit => break,
                        Flow::Jump(1..) => thread.operand[0],
                        Flow::Repeat(bundles) => {
                            (body, trips) = (next..next + 8 * bundles, thread.operand[0]);
                            let code = around.bus.code();
                            self.decoder.fetch_body(code, (next, bundles), trips, |_| {}).ok()?;
                            if trips == 0 { body.end } else { next }
                        }
                        _ if trips > 0 && next == body.end => {
                            trips -= 1;
                            if trips == 0 { next } else { body.start }
                        }
                        _ => next,
                    };
                }
            }
        }
        Some(Recording {
            flow: dataflow::of(&recorder.actions, &recorder.instructions, &bases)?,
            instructions: recorder.instructions,
            launches: recorder.launches,
            bases,
            reach: recorder.reach,
            quad_regions: recorder.quad_regions,
            written_regions: recorder.written_regions,
            interleaved_start: self.map.interleaved.range.start,
        })
    }
}

fn registers_of(field: Field) -> Range<u32> {
    let count = match field.kind {
        kind if kind.is_immediate() => 0,
        Kind::MPair | Kind::APair => 2,
        Kind::AQuad => 4,
        _ => 1,
    };
    field.value..field.value.wrapping_add(count)
}

/// The registers that an instruction reads, or else those that it writes.
fn operands(it: Instruction, decoded: &Decoded, but: Role) -> impl Iterator<Item = u32> {
    let slots = it.form().slots.iter().zip(decoded.fields);
    slots.filter(move |(slot, _)| slot.role != but).flat_map(|(_, field)| registers_of(field))
}

/// Whether it is a plain load from an address that depends on data.
fn is_fetch(it: &Decoded, registers: &Registers) -> bool {
    use Op::*;
    matches!(it.op, Ld64 | Ld32 | Ldz16 | Lds16 | Ldb16 | Ldz8 | Lds8 | Ldb8)
        && it.fields[1..3].iter().any(|&field| registers.origin(field) == Origin::Data)
}

fn kept(it: Instruction, decoded: &Decoded) -> Option<Kept> {
    let fields = it.form().slots.iter().zip(decoded.fields);
    let sources: Vec<_> = fields
        .filter(|(slot, field)| slot.role != Role::Write && !field.kind.is_immediate())
        .map(|it| it.1)
        .collect();
    let (mut reads, least) = (Vec::new(), if sources.len() > 2 { 1 } else { 2 });
    for field in sources {
        let registers = registers_of(field);
        let words = registers.clone().cycle().take(registers.len().max(least));
        reads.extend(words.map(|register| (register as u8, field.kind)));
    }
    let writes: Vec<_> = operands(it, decoded, Role::Read).map(|it| it as u8).collect();
    let lane = it.form().lane;
    (reads.len() <= 4 && writes.len() <= 2).then_some(Kept {
        decoded: *decoded,
        lane,
        reads,
        writes,
    })
}

impl Recorder {
    fn push(&mut self, action: Action) -> Option<()> {
        let has_room = self.actions.len() < MOST_ACTIONS;
        (has_room && !self.is_supervisor).then(|| self.actions.push(action))
    }

    /// Both halves of a bundle read before either writes, so its loads come last.
    fn follow(
        &mut self,
        step: &Step,
        registers: &mut Registers,
        before: &[u32],
        accesses: &[Access],
    ) -> Option<()> {
        let half = |lane| step.issue.instructions().find(|it| it.form().lane == lane);
        let (mut loads, mut fetch) = ([None; 2], None);
        if let Some(decoded) = &step.main {
            let it = half(Lane::Main)?;
            match it.form().loads || it.form().stores {
                true if is_fetch(decoded, registers) => {
                    fetch = Some(self.fetch(decoded, registers, before, accesses.first()?)?)
                }
                true => {
                    loads = self.access(decoded, registers, before, accesses)?;
                    // An address that steps changes, though its origin does not.
                    let stepped = operands(it, decoded, Role::Read).filter(|&it| it < FLOAT_FILE);
                    stepped.for_each(|it| registers.given &= !(1 << it));
                }
                false => self.main(it, decoded, registers, before)?,
            }
        }
        if let Some(decoded) = &step.aux {
            self.aux(half(Lane::Aux)?, decoded, registers, before)?;
        }
        if let Some(fetch) = fetch {
            let loaded = registers_of(step.main?.fields[0]);
            loaded.for_each(|it| registers.write(it, Origin::Data));
            self.push(fetch)?;
        }
        let mut loads = loads.into_iter().flatten().zip(accesses);
        loads.try_for_each(|(load, access)| self.load(step.main?.op, load, access, registers))
    }

    /// Makes sure that the replay has a register's value.
    fn give(&mut self, register: u32, registers: &mut Registers, before: &[u32]) -> Option<()> {
        let (origin, value) = (registers.origins[register as usize], before[register as usize]);
        if origin == Origin::Data || registers.given >> register & 1 == 1 {
            return Some(());
        }
        registers.given |= 1 << register;
        if origin == Origin::FIXED {
            return self.push(Action::Set { register: register as u8, value });
        }
        let region = origin.region()?;
        let offset = value.wrapping_sub(self.bases.0[usize::from(region)]) as i32;
        self.push(Action::Point { register: register as u8, region, offset })
    }

    fn fetch(
        &mut self,
        it: &Decoded,
        registers: &mut Registers,
        before: &[u32],
        access: &Access,
    ) -> Option<Action> {
        let [to, base, delta, offset, _] = it.fields;
        (registers.origin(offset) == Origin::FIXED).then_some(())?;
        let terms = [base.value, delta.value];
        terms.iter().try_for_each(|&it| self.give(it, registers, before))?;
        let bytes =
            terms.iter().fold(access.address, |rest, &it| rest.wrapping_sub(before[it as usize]));
        let (width, terms) = (Width::of(it.op, access.bytes), terms.map(|it| it as u8));
        Some(Action::Fetch { register: to.value as u8, width, terms, bytes })
    }

    /// Has the replay execute an instruction.
    fn keep(
        &mut self,
        (it, decoded): (Instruction, &Decoded),
        registers: &mut Registers,
        before: &[u32],
    ) -> Option<()> {
        operands(it, decoded, Role::Write).try_for_each(|it| self.give(it, registers, before))?;
        operands(it, decoded, Role::Read).for_each(|it| registers.write(it, Origin::Data));
        let place = match self.places.entry(it.encode()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.instructions.push(kept(it, decoded)?);
                *new.insert((self.instructions.len() - 1).try_into().ok()?)
            }
        };
        self.push(Action::Execute(place))
    }

    fn main(
        &mut self,
        it: Instruction,
        decoded: &Decoded,
        registers: &mut Registers,
        before: &[u32],
    ) -> Option<()> {
        let operand = |field: Field| match field.kind.is_immediate() {
            true => (Origin::FIXED, field.value),
            false => {
                (registers.origin(field), before.get(field.value as usize).map_or(0, |it| *it))
            }
        };
        let ([old, x, y, z, _], to) = (decoded.fields.map(operand), decoded.fields[0].value);
        let is_data = |it: u32| registers.origins[it as usize] == Origin::Data;
        let origin = match decoded.op {
            Op::Exitz | Op::Exitnz | Op::Exitneg | Op::Exitpos | Op::Sync => return Some(()),
            Op::Call => Origin::FIXED,
            Op::Put => return (x.0 == Origin::FIXED).then_some(()),
            op @ (Op::Brz | Op::Brnz | Op::Brneg | Op::Brpos) if old.0 == Origin::Data => {
                let test = match op {
                    Op::Brz | Op::Brnz => Test::Zero(old.1 == 0),
                    _ => Test::Negative((old.1 as i32) < 0),
                };
                return self.push(Action::Guard { register: to as u8, test });
            }
            op if it.form().branches || op == Op::Rpt => {
                (old.0 == Origin::FIXED).then_some(())?;
                Origin::FIXED
            }
            Op::Get => match x.1 as u8 {
                csr::VERTEX_BASE => registers.origins[Operand::VERTEX_BASE.value() as usize],
                csr::WORKER_BASE => Origin::within(STACKS),
                _ => Origin::FIXED,
            },
            Op::Tapack => Origin::Packed([x, y, z].map(|it| it.0.region())),
            Op::Movz if x == (Origin::FIXED, 0) => return Some(()),
            Op::Movz if x.0 == Origin::FIXED && y.0 != Origin::Data => y.0,
            Op::Movz if x.0 == Origin::FIXED => {
                self.give(decoded.fields[1].value, registers, before)?;
                registers.write(to, Origin::Data);
                return self.keep((it, decoded), registers, before);
            }
            _ if operands(it, decoded, Role::Write).any(is_data) => {
                return self.keep((it, decoded), registers, before);
            }
            Op::Movz => Origin::Lost,
            op => Origin::of(op, x, y),
        };
        operands(it, decoded, Role::Read).for_each(|it| registers.write(it, origin));
        Some(())
    }

    fn aux(
        &mut self,
        it: Instruction,
        decoded: &Decoded,
        registers: &mut Registers,
        before: &[u32],
    ) -> Option<()> {
        let is_fixed = operands(it, decoded, Role::Write)
            .all(|it| registers.origins[it as usize] == Origin::FIXED);
        match decoded.op {
            // These raise no flag, so they need not run.
            Op::Setzi | Op::Or | Op::Or64 | Op::Sort4x16lo | Op::Sort4x16hi if is_fixed => {
                operands(it, decoded, Role::Read).for_each(|it| registers.write(it, Origin::FIXED));
                Some(())
            }
            Op::Uput if !is_fixed => None,
            _ if decoded.fields.iter().any(|field| field.kind == Kind::AmpFlags) => None,
            _ => self.keep((it, decoded), registers, before),
        }
    }

    /// Notes its store, and gives the register and the region of each load.
    fn access(
        &mut self,
        it: &Decoded,
        registers: &mut Registers,
        before: &[u32],
        accesses: &[Access],
    ) -> Option<[Option<(u32, u8)>; 2]> {
        let origins = it.fields.map(|field| registers.origin(field));
        let [first, second, ..] = it.fields.map(|field| field.value);
        let is_fixed = |field: usize| (origins[field] == Origin::FIXED).then_some(());
        let packed = |field: usize| match origins[field] {
            Origin::Packed(regions) => is_fixed(field + 1).map(|()| regions),
            _ => None,
        };
        let (loaded, stored, regions) = match it.op {
            Op::Ld2x64pace => ([Some(first), Some(second)], None, packed(2)?),
            Op::Ld2xst64pace => ([Some(first), Some(first + 2)], Some(second), packed(2)?),
            Op::Ldst64pace => ([Some(first), None], Some(second), packed(2)?),
            Op::St64pace => ([None; 2], Some(first), packed(1)?),
            Op::Stm32 | Op::Stm32step => {
                is_fixed(2)?;
                ([None; 2], Some(first), [origins[1].region(); 3])
            }
            Op::Ld64putcs | Op::Ld128putcs => return None,
            _ => {
                is_fixed(3)?;
                let (is_store, regions) =
                    (accesses.first()?.is_store, [origins[1].plus(origins[2], 1).region(); 3]);
                ([(!is_store).then_some(first), None], is_store.then_some(first), regions)
            }
        };
        if let Some(register) = stored {
            self.store((register, regions[2]?), accesses.last()?, registers, before)?;
        }
        let load =
            |nth: usize| loaded[nth].map_or(Some(None), |to| Some(Some((to, regions[nth]?))));
        Some([load(0)?, load(1)?])
    }

    /// Whether it is to a thread's [`FLAGS_WORD`]. `None` if to more or less than that.
    fn is_flags(&self, region: u8, access: &Access) -> Option<bool> {
        let within = access.address.wrapping_sub(self.bases.0[STACKS]) % self.worker_bytes;
        let is_flags = usize::from(region) == STACKS && within / 4 == FLAGS_WORD;
        (!is_flags || access.bytes == 4).then_some(is_flags)
    }

    /// The offset of an access that the replay makes.
    fn reach(&mut self, region: u8, access: &Access) -> i32 {
        let offset = access.address.wrapping_sub(self.bases.0[region as usize]) as i32;
        let (reach, end) = (&mut self.reach[region as usize], offset + access.bytes as i32);
        *reach = reach.start.min(offset)..reach.end.max(end);
        offset
    }

    fn store(
        &mut self,
        (first, region): (u32, u8),
        access: &Access,
        registers: &mut Registers,
        before: &[u32],
    ) -> Option<()> {
        let (words, offset) = (first..first + access.bytes / 4, self.reach(region, access));
        self.written_regions |= 1 << region;
        if self.is_flags(region, access)? {
            self.give(first, registers, before)?;
            return self.push(Action::Flags { register: first as u8 });
        }
        let origin = |register: u32| registers.origins[register as usize];
        let is_private = [TABLE, STACKS].contains(&region.into());
        if is_private {
            let addresses = (access.address..).step_by(4);
            self.words.extend(addresses.zip(words.clone().map(origin)));
        }
        if is_private && words.clone().all(|it| origin(it) != Origin::Data) {
            return Some(());
        }
        words.clone().try_for_each(|it| self.give(it, registers, before))?;
        self.push(Action::Store {
            register: first as u8,
            is_pair: words.len() == 2,
            region,
            offset,
        })
    }

    fn load(
        &mut self,
        op: Op,
        (first, region): (u32, u8),
        access: &Access,
        registers: &mut Registers,
    ) -> Option<()> {
        let mut has_data = false;
        for word in 0..access.bytes.div_ceil(4) {
            let known = self.words.get(&((access.address & !3) + 4 * word)).copied();
            let origin = match usize::from(region) {
                TABLE => known.unwrap_or(Origin::FIXED),
                _ if self.is_flags(region, access)? => Origin::FIXED,
                STACKS => known.unwrap_or(Origin::Data),
                _ => Origin::Data,
            };
            let is_whole = access.bytes >= 4 || origin.is_value();
            registers.write(first + word, if is_whole { origin } else { Origin::Lost });
            has_data |= origin == Origin::Data;
        }
        if !has_data {
            return Some(());
        }
        let (width, offset) = (Width::of(op, access.bytes), self.reach(region, access));
        if access.bytes == QUAD_BYTES {
            self.quad_regions |= 1 << region;
            let (register, offset) = (first as u8 + 2, offset + 8);
            self.push(Action::Load { register, width, region, offset })?;
        }
        self.push(Action::Load { register: first as u8, width, region, offset })
    }
}
