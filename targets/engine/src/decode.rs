//! Instructions in the form that is quickest to execute, and a cache of them by their words.

use crate::Problem;
use ipu_isa::timing::Demand;
use ipu_isa::{
    AmpFlags, Instruction, Issue, Kind, Lane, MAX_REPEAT_COUNT, Op, Role, Thread, check_repeat,
};
use ipu_machine::Memory;
use rustc_hash::FxHashMap;

/// Where `$a0` lies in the one array of registers.
pub(crate) const FLOAT_FILE: u32 = 16;
/// Where writes go that the chip ignores, such as that of `nop`.
const DISCARDED: u32 = 32;
/// Two more, in which immediates wait to be read.
pub(crate) const SPARE: u32 = DISCARDED + 4;
/// All of those, rounded up so that a mask bounds every index.
pub(crate) const REGISTERS: usize = 64;
const WRITABLE: [u32; 2] = [12, 8];
/// The words of code that the cache spans before it wraps round.
const CACHED: usize = 1 << 13;
/// Beyond so many different instructions, all are forgotten.
const MOST_STEPS: usize = 1 << 16;

/// No fetch gives these: a word that is not half of a bundle comes alone.
const NO_WORDS: u64 = 1 << 32;

/// An immediate, or the place of a register.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub kind: Kind,
    pub value: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Decoded {
    pub op: Op,
    /// In the order of assembly. The AMP's flags have become the phase.
    pub fields: [Field; 5],
    /// The registers of the first operand, if that is written.
    pub result_words: u8,
}

/// What a thread does in one turn. A no-op is left out.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub main: Option<Decoded>,
    pub aux: Option<Decoded>,
    pub bytes: u32,
    pub turns: u8,
    pub issue: Issue,
    pub demand: Demand,
    /// Whether it may stand in the body of an `rpt`.
    repeats: bool,
    only_on: Option<Thread>,
}

pub(crate) struct Decoder {
    amp_flags: AmpFlags,
    steps: Vec<Step>,
    /// The place in `steps` of some words.
    places: FxHashMap<u64, usize>,
    /// By address, the words that were last met there, and their place. Code may be overwritten.
    cache: Box<[(u64, usize); CACHED]>,
}

impl Decoder {
    pub fn new(amp_flags: AmpFlags) -> Self {
        let cache = Box::new([(NO_WORDS, 0); CACHED]);
        Self { amp_flags, steps: Vec::new(), places: FxHashMap::default(), cache }
    }

    #[inline(always)]
    pub fn fetch(
        &mut self,
        (memory, map): (&[u8], &Memory),
        address: u32,
        thread: Thread,
    ) -> Result<&Step, Problem> {
        let bytes = memory.get(address as usize..).and_then(<[u8]>::first_chunk);
        let is_code = address.is_multiple_of(4) && map.executable.range.contains(&address);
        let (Some(bytes), true) = (bytes, is_code) else { return Err(Problem::NotExecutable) };
        let both = u64::from_le_bytes(*bytes);
        let words = if both as i32 >= 0 { both & u64::from(u32::MAX) } else { both };
        let (known, place) = self.cache[address as usize / 4 % CACHED];
        let place = if known == words { place } else { self.learn(address, words)? };
        let step = &self.steps[place];
        match step.only_on {
            Some(only) if only != thread => {
                Err(Problem::WrongThread(step.issue.first().op(), thread))
            }
            _ => Ok(step),
        }
    }

    #[cold]
    fn learn(&mut self, address: u32, words: u64) -> Result<usize, Problem> {
        if self.steps.len() == MOST_STEPS {
            *self = Self::new(self.amp_flags);
        }
        let place = self.places.get(&words).copied().unwrap_or(self.steps.len());
        if place == self.steps.len() {
            self.steps.push(step(words, &self.amp_flags)?);
            self.places.insert(words, place);
        }
        self.cache[address as usize / 4 % CACHED] = (words, place);
        Ok(place)
    }

    /// Gives `visit` each bundle of the body of an `rpt`, if that keeps the rules.
    #[inline(never)]
    pub fn fetch_body(
        &mut self,
        code: (&[u8], &Memory),
        (start, bundles): (u32, u32),
        trips: u32,
        mut visit: impl FnMut(&Step),
    ) -> Result<(), Problem> {
        if trips > MAX_REPEAT_COUNT {
            return Err(Problem::RepeatCount(trips));
        }
        for bundle in 0..bundles {
            let step = self.fetch(code, start + 8 * bundle, Thread::Worker)?;
            if !step.repeats || !start.is_multiple_of(8) {
                let words: Vec<u32> = step.issue.encode().collect();
                check_repeat(start, 1, &words).map_err(Problem::Repeat)?;
            }
            visit(step);
        }
        Ok(())
    }
}

fn step(words: u64, amp_flags: &AmpFlags) -> Result<Step, Problem> {
    let illegal = Problem::Illegal(words as u32);
    let issue = Issue::decode(&[words as u32, (words >> 32) as u32]).ok_or(illegal)?;
    let in_lane = |lane| {
        let acts = |it: &Instruction| ![Instruction::nop(), Instruction::fnop()].contains(it);
        let half = issue.instructions().filter(acts).find(|it| it.form().lane == lane);
        half.map(|half| decoded(half, amp_flags)).transpose()
    };
    Ok(Step {
        main: in_lane(Lane::Main)?,
        aux: in_lane(Lane::Aux)?,
        bytes: 4 * issue.words() as u32,
        turns: issue.turns(),
        issue,
        demand: issue.first().into(),
        repeats: issue.instructions().filter(|it| it.form().repeats).count() == 2,
        only_on: issue.instructions().find_map(|it| it.form().thread),
    })
}

fn decoded(instruction: Instruction, amp_flags: &AmpFlags) -> Result<Decoded, Problem> {
    let op = instruction.op();
    let mut fields = [Field { kind: Kind::Unsigned, value: 0 }; 5];
    for (field, (slot, operand)) in fields.iter_mut().zip(instruction.slots()) {
        let (kind, number) = (slot.kind, operand.value() as u32);
        let file = usize::from(!matches!(kind, Kind::M | Kind::MPair));
        let value = match slot.role {
            _ if kind == Kind::AmpFlags => {
                amp_flags.phase(op, number as u8).ok_or(Problem::AmpFlags)? as u32
            }
            _ if kind.is_immediate() => number,
            Role::Write if number >= WRITABLE[file] => DISCARDED,
            Role::Update if number >= WRITABLE[file] => {
                return Err(Problem::Illegal(instruction.encode()));
            }
            _ => number + FLOAT_FILE * file as u32,
        };
        *field = Field { kind, value };
    }
    let result = instruction.form().slots.first().filter(|slot| slot.role == Role::Write);
    let result_words = result.map_or(0, |slot| if slot.kind == Kind::APair { 2 } else { 1 });
    Ok(Decoded { op, fields, result_words })
}
