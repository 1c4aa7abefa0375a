//! Turns a call's actions into steps on values, so that its loads, stores and moves cost nothing.
//!
//! A *slot* holds one word of each tile. Operands are gathered into slots a block at a time, and
//! what the call leaves in them is scattered at the end.

use super::origin::ALIGNMENT;
use super::{Action, Bases, Kept, MOST_OPERANDS, REGIONS, Test, Width};
use crate::decode::REGISTERS;
use ipu_isa::{Kind, Op};
use itertools::Itertools;
use rustc_hash::FxHashMap;

pub(super) const BLOCK_WORDS: usize = 16;

pub(super) type Slot = u16;
/// It is written once. Values get their slots when all their uses are known.
type Value = u32;
/// It stands for a result that nothing reads, and for an operand that is not there.
const NOTHING: Value = 0;

pub(super) struct Dataflow {
    pub steps: Vec<Step<Slot>>,
    pub gathered: Vec<Block<Slot>>,
    pub scattered: Vec<Block<Slot>>,
    pub slots: usize,
    pub hazards: Vec<Hazard>,
    pub depends_on_data: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Step<T> {
    pub work: Work,
    pub reads: [T; 4],
    pub writes: [T; 2],
}

#[derive(Clone, Copy)]
pub(super) enum Work {
    /// As [`Action::Start`].
    Start {
        worker: u8,
        launch: u16,
    },
    Constant(u32),
    /// As [`Action::Point`].
    Point {
        region: u8,
        offset: i32,
    },
    Guard(Test),
    /// A load from the sum of three operands.
    Fetch(Width),
    /// A place in [`Dataflow::gathered`].
    Gather(u32),
    /// What this load of a half or a byte makes of the word that it lies in.
    Extract {
        op: Op,
        shift: u8,
        mask: u16,
    },
    /// As [`Action::Flags`].
    Flags,
    /// With the instruction's place.
    Execute(Op, u16),
}

/// Consecutive words of a region.
pub(super) struct Block<T> {
    pub region: usize,
    pub offset: i32,
    /// Slot 0 for each word that takes no part.
    pub words: [T; BLOCK_WORDS],
}

/// Two regions that must not overlap, since a replay would not see that they do.
pub(super) struct Hazard {
    pub written: usize,
    pub other: usize,
    /// Whether they may still have one base: each word is read before it is written.
    pub may_coincide: bool,
}

#[derive(Default)]
struct Builder {
    steps: Vec<Step<Value>>,
    last_value: Value,
    /// By the work of a step and its operand, for those that need to be done only once.
    constants: FxHashMap<u32, Value>,
    extracts: FxHashMap<(Value, Op, u8), Value>,
    gathered: Vec<Block<Value>>,
    /// By region and block, a place in `gathered`.
    places: FxHashMap<(usize, i32), usize>,
    /// By block, what each region has been given.
    stored: FxHashMap<i32, [[Value; BLOCK_WORDS]; REGIONS]>,
    is_read: [bool; REGIONS],
    is_written: [bool; REGIONS],
    /// Whether one region's word was read after the same word of another was written.
    reads_after: [[bool; REGIONS]; REGIONS],
}

/// `None` if it needs too many slots.
pub(super) fn of(actions: &[Action], instructions: &[Kept], bases: &Bases) -> Option<Dataflow> {
    // Blocks are counted from an aligned address, so that no word straddles two.
    let skew = |region: usize| (bases.0[region] % ALIGNMENT) as i32;
    let (mut builder, mut workers, mut own) = (Builder::default(), Vec::new(), 0);
    for &action in actions {
        match action {
            Action::Start { worker, launch } => {
                own = usize::from(worker);
                workers.resize(workers.len().max(own + 1), [NOTHING; REGISTERS]);
                builder.push(Work::Start { worker, launch }, &[], 0);
            }
            Action::Set { register, value } => {
                workers[own][usize::from(register)] = builder.constant(value)
            }
            Action::Point { register, region, offset } => {
                [workers[own][usize::from(register)], _] =
                    builder.push(Work::Point { region, offset }, &[], 1)
            }
            Action::Guard { register, test } => {
                builder.push(Work::Guard(test), &[workers[own][usize::from(register)]], 0);
            }
            Action::Fetch { register, width, terms, bytes } => {
                let [base, delta] = terms.map(|it| workers[own][usize::from(it)]);
                let terms = [base, delta, builder.constant(bytes)];
                let words = 1 + usize::from(matches!(width, Width::Pair));
                let values = builder.push(Work::Fetch(width), &terms, words);
                workers[own][register.into()..][..words].copy_from_slice(&values[..words]);
            }
            Action::Load { register, width, region, offset } => {
                let (region, to) = (usize::from(region), &mut workers[own][register.into()..]);
                let byte = offset + skew(region);
                let (word, shift) = (builder.load(region, byte >> 2), (byte & 3) as u8 * 8);
                match width {
                    Width::Pair => (to[0], to[1]) = (word, builder.load(region, (byte >> 2) + 1)),
                    Width::Word => to[0] = word,
                    Width::Half(op) => to[0] = builder.extract(word, op, shift, 0xffff),
                    Width::Byte(op) => to[0] = builder.extract(word, op, shift, 0xff),
                }
            }
            Action::Store { register, is_pair, region, offset } => {
                let values = &workers[own][register.into()..][..1 + usize::from(is_pair)];
                for (word, &value) in ((offset + skew(region.into())) >> 2..).zip(values) {
                    builder.store(region.into(), word, value);
                }
            }
            Action::Flags { register } => {
                builder.push(Work::Flags, &[workers[own][usize::from(register)]], 0);
            }
            Action::Execute(place) => {
                builder.execute(&instructions[usize::from(place)], place, &mut workers[own])
            }
        }
    }
    builder.finish(skew)
}

impl Builder {
    fn new_value(&mut self) -> Value {
        self.last_value += 1;
        self.last_value
    }

    fn push(&mut self, work: Work, operands: &[Value], results: usize) -> [Value; 2] {
        let (mut reads, mut writes) = ([NOTHING; 4], [NOTHING; 2]);
        reads[..operands.len()].copy_from_slice(operands);
        writes[..results].fill_with(|| self.new_value());
        self.steps.push(Step { work, reads, writes });
        writes
    }

    fn constant(&mut self, bits: u32) -> Value {
        if let Some(&known) = self.constants.get(&bits) {
            return known;
        }
        let [value, _] = self.push(Work::Constant(bits), &[], 1);
        self.constants.insert(bits, value);
        value
    }

    fn extract(&mut self, word: Value, op: Op, shift: u8, mask: u16) -> Value {
        if let Some(&known) = self.extracts.get(&(word, op, shift)) {
            return known;
        }
        let [value, _] = self.push(Work::Extract { op, shift, mask }, &[word], 1);
        self.extracts.insert((word, op, shift), value);
        value
    }

    fn load(&mut self, region: usize, word: i32) -> Value {
        let (block, within) = split(word);
        self.is_read[region] = true;
        if let Some(stored) = self.stored.get(&block) {
            for (other, words) in stored.iter().enumerate() {
                self.reads_after[region][other] |= words[within] != NOTHING;
            }
            if stored[region][within] != NOTHING {
                return stored[region][within];
            }
        }
        let place = *self.places.entry((region, block)).or_insert(self.gathered.len());
        if place == self.gathered.len() {
            self.gathered.push(Block { region, offset: block, words: [NOTHING; _] });
            self.push(Work::Gather(place as u32), &[], 0);
        }
        if self.gathered[place].words[within] == NOTHING {
            self.gathered[place].words[within] = self.new_value();
        }
        self.gathered[place].words[within]
    }

    fn store(&mut self, region: usize, word: i32, value: Value) {
        let (block, within) = split(word);
        self.is_written[region] = true;
        self.stored.entry(block).or_default()[region][within] = value;
    }

    fn execute(&mut self, it: &Kept, place: u16, registers: &mut [Value; REGISTERS]) {
        let mut reads = [NOTHING; 4];
        for (read, &(register, kind)) in reads.iter_mut().zip(&it.reads) {
            let word = registers[usize::from(register)];
            *read = match kind {
                Kind::BroadcastLower => self.extract(word, Op::Ldb16, 0, 0xffff),
                Kind::BroadcastUpper => self.extract(word, Op::Ldb16, 16, 0xffff),
                _ => word,
            };
        }
        let ([x0, x1, y0, y1], zero) = (reads, self.constants.get(&0).copied());
        let is_zero = |words: [Value; 2]| words.map(Some) == [zero; 2];
        let results = match it.decoded.op {
            Op::Atom => [x0, x1],
            Op::Or | Op::Or64 if is_zero([y0, y1]) => [x0, x1],
            Op::Or | Op::Or64 if is_zero([x0, x1]) && y0 != NOTHING => [y0, y1],
            Op::Roll32 => [x1, y0],
            Op::Sort4x32lo => [x0, y0],
            Op::Sort4x32hi => [x1, y1],
            op => self.push(Work::Execute(op, place), &reads, it.writes.len()),
        };
        for (&register, value) in it.writes.iter().zip(results) {
            registers[usize::from(register)] = value;
        }
    }

    fn hazards(&self) -> Vec<Hazard> {
        let pairs = (0..REGIONS).cartesian_product(0..REGIONS);
        let meet = |&(written, other): &(usize, usize)| {
            let is_used = self.is_read[other] || self.is_written[other];
            written != other && self.is_written[written] && is_used
        };
        let hazard = |(written, other): (usize, usize)| {
            let may_coincide = !self.is_written[other] && !self.reads_after[other][written];
            Hazard { written, other, may_coincide }
        };
        pairs.filter(meet).map(hazard).collect()
    }

    fn finish(self, skew: impl Fn(usize) -> i32) -> Option<Dataflow> {
        // The table and the stacks are the call's own, and nothing reads them after it.
        let blocks = (0..MOST_OPERANDS).flat_map(|region| {
            let blocks = self.stored.iter().sorted_unstable_by_key(|it| it.0);
            blocks.map(move |(&offset, words)| Block { region, offset, words: words[region] })
        });
        let scattered = blocks.filter(|it| it.words != [NOTHING; _]).collect_vec();
        let (slot_of, slots) = self.slots(&scattered)?;
        let slot = |value: Value| slot_of[value as usize];
        let placed = |it: &Block<Value>| Block {
            region: it.region,
            offset: it.offset * 4 * BLOCK_WORDS as i32 - skew(it.region),
            words: it.words.map(slot),
        };
        let step = |it: &Step<Value>| Step {
            work: it.work,
            reads: it.reads.map(slot),
            writes: it.writes.map(slot),
        };
        let is_checked = |it: &Step<Value>| matches!(it.work, Work::Guard(_) | Work::Fetch(_));
        Some(Dataflow {
            depends_on_data: self.steps.iter().any(is_checked),
            steps: self.steps.iter().map(step).collect(),
            gathered: self.gathered.iter().map(placed).collect(),
            scattered: scattered.iter().map(placed).collect(),
            slots,
            hazards: self.hazards(),
        })
    }

    /// Each value's, and how many there are. It goes backwards, so a value takes a slot at its
    /// last use. The slot that was freed last is taken first, since the host's cache has it.
    fn slots(&self, scattered: &[Block<Value>]) -> Option<(Vec<Slot>, usize)> {
        let (mut slot_of, mut free) = (vec![0; self.last_value as usize + 1], Vec::new());
        let mut last: Slot = 0;
        let mut take = |value: Value, slot_of: &mut [Slot], free: &mut Vec<Slot>| {
            if value != NOTHING && slot_of[value as usize] == 0 {
                last = last.checked_add(free.is_empty().into())?;
                slot_of[value as usize] = free.pop().unwrap_or(last);
            }
            Some(())
        };
        for value in scattered.iter().flat_map(|it| it.words) {
            take(value, &mut slot_of, &mut free)?;
        }
        for step in self.steps.iter().rev() {
            let writes = match step.work {
                Work::Gather(place) => &self.gathered[place as usize].words[..],
                _ => &step.writes,
            };
            free.extend(writes.iter().map(|&it| slot_of[it as usize]).filter(|&it| it != 0));
            step.reads.iter().try_for_each(|&it| take(it, &mut slot_of, &mut free))?;
        }
        Some((slot_of, usize::from(last) + 1))
    }
}

/// A word's block, and its place in that.
fn split(word: i32) -> (i32, usize) {
    (word.div_euclid(BLOCK_WORDS as i32), word.rem_euclid(BLOCK_WORDS as i32) as usize)
}
