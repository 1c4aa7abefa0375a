//! Instructions as text, in Graphcore's syntax.

use crate::pseudo::has_both_immediates;
use crate::{AmpFlags, Form, Instruction, Issue, Kind, Op, Operand, Slot, Thread, csr};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::fmt;

/// What is known of an instruction's surroundings, and so can be printed as a name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style<'a> {
    /// The thread that runs it, on which the names of control registers depend.
    pub thread: Option<Thread>,
    /// Without them, AMP flags print as numbers.
    pub amp_flags: Option<&'a AmpFlags>,
    /// Names for the addresses in branches and in `setzi`.
    pub labels: Option<&'a BTreeMap<u32, String>>,
}

impl Style<'_> {
    /// An instruction's text.
    pub fn instruction(&self, instruction: Instruction) -> String {
        if let Some(text) = pseudo_text(instruction) {
            return text;
        }
        let op = instruction.op();
        let operands: Vec<_> = instruction.operands().collect();
        let forced = has_both_immediates(op) && Instruction::new(op, &operands) != Ok(instruction);
        let operands =
            instruction.slots().map(|(slot, operand)| match self.name(op, slot, operand) {
                Some(name) => name,
                None => format!("{operand}{}", slot.suffix),
            });
        format!("{op}{} {}", if forced { "z" } else { "" }, { operands }.join(", "))
    }

    /// The text of an instruction or a bundle, on one line.
    pub fn issue(&self, issue: Issue) -> String {
        match issue {
            Issue::Solo(only) => self.instruction(only),
            Issue::Bundle(main, aux) => {
                format!("{{ {}; {} }}", self.instruction(main), self.instruction(aux))
            }
        }
    }

    fn name(&self, op: Op, slot: &Slot, operand: Operand) -> Option<String> {
        let Operand::Imm(value) = operand else { return None };
        let label = || self.labels?.get(&(value as u32)).cloned();
        match slot.kind {
            Kind::Target => label(),
            // Zero is far more often a number than the start of an object.
            Kind::Unsigned if op == Op::Setzi && value != 0 => label(),
            Kind::AmpFlags => self.amp_flags?.name(op, value as u8),
            Kind::Control => {
                let reached = csr::ALL.iter().filter(|it| it.space.is_reached_by(op, self.thread));
                let register = reached.filter(|it| it.index == value as u8).exactly_one().ok()?;
                Some(format!("${}", register.name))
            }
            _ => None,
        }
    }
}

fn pseudo_text(instruction: Instruction) -> Option<String> {
    if instruction == Instruction::nop() {
        return Some("nop".into());
    } else if instruction == Instruction::fnop() {
        return Some("fnop".into());
    } else if !matches!(instruction.op(), Op::Or | Op::Or64) {
        return None;
    }
    let (to, from) = instruction.operands().next_tuple()?;
    if Instruction::zero(to) == Ok(instruction) {
        return Some(format!("zero {to}"));
    }
    (Instruction::mov(to, from) == Ok(instruction)).then(|| format!("mov {to}, {from}"))
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Style::default().instruction(*self))
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Style::default().issue(*self))
    }
}

impl Form {
    /// The kinds of its operands, as the reference page writes them: `m, m, s16`.
    pub fn signature(&self) -> String {
        self.slots.iter().map(|slot| format!("{}{}", kind_text(slot), slot.suffix)).join(", ")
    }
}

fn kind_text(slot: &Slot) -> String {
    match slot.kind {
        Kind::M => "m".into(),
        Kind::MPair => "m:m".into(),
        Kind::A => "a".into(),
        Kind::APair => "a:a".into(),
        Kind::AQuad => "a:::a".into(),
        Kind::Broadcast => "a:B".into(),
        Kind::BroadcastLower => "a:BL".into(),
        Kind::BroadcastUpper => "a:BU".into(),
        Kind::Unsigned => format!("u{}", slot.width()),
        Kind::Signed => format!("s{}", slot.width()),
        Kind::High => format!("u{}<<{}", slot.width(), 32 - slot.width()),
        Kind::Target => "address".into(),
        Kind::Control => "csr".into(),
        Kind::AmpFlags => "flags".into(),
    }
}
