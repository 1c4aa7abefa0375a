//! Instructions in the form that is quickest to execute, and a cache of them by their words.

use crate::Problem;
use ipu_isa::{
    AmpFlags, Instruction, Issue, Kind, Lane, MAX_REPEAT_COUNT, Op, Role, Thread, check_repeat,
};
use ipu_target::Memory;

/// Where `$a0` lies in the one array of registers.
pub(crate) const FLOAT_FILE: u32 = 16;
/// Where writes go that the chip ignores, such as that of `nop`.
const DISCARDED: u32 = 32;
/// Both files and the discarded quad, rounded up so that a mask bounds every index.
pub(crate) const REGISTERS: usize = 64;
const WRITABLE: [u32; 2] = [12, 8];
const CACHED: usize = 1 << 11;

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
    /// Whether it may stand in the body of an `rpt`.
    repeats: bool,
    only_on: Option<Thread>,
}

pub(crate) struct Decoder {
    amp_flags: AmpFlags,
    /// Code may lie at any address and may be overwritten, so the words are the key.
    cache: Vec<Option<(u64, Step)>>,
}

impl Decoder {
    pub fn new(amp_flags: AmpFlags) -> Self {
        Self { amp_flags, cache: vec![None; CACHED] }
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
        let place = words.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHED.ilog2());
        let entry = &mut self.cache[place as usize];
        if entry.as_ref().is_none_or(|(key, _)| *key != words) {
            *entry = Some((words, step(words, &self.amp_flags)?));
        }
        let Some((_, step)) = entry else { unreachable!("it has just been filled") };
        match step.only_on {
            Some(only) if only != thread => {
                Err(Problem::WrongThread(step.issue.first().op(), thread))
            }
            _ => Ok(step),
        }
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

#[cold]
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
