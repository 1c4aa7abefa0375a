//! One instruction: a form and the values of its fields.

use crate::{Form, Kind, Op, Operand, RegisterSet, Role, Slot};
use itertools::Itertools;
use std::sync::LazyLock;

/// Set in both words of a bundle.
pub(crate) const BUNDLED: u32 = 1 << 31;

/// An instruction that can be encoded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Instruction {
    op: Op,
    form: u8,
    /// The second word, where there is one, is the upper half.
    bits: u64,
}

/// No form of a mnemonic takes the operands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{op}` cannot take `{}`; it takes {}", .operands.iter().join(", "), choices(*.op))]
pub struct OperandError {
    /// The mnemonic.
    pub op: Op,
    /// What it was given.
    pub operands: Vec<Operand>,
}

fn choices(op: Op) -> String {
    op.forms().iter().map(|form| format!("`{}`", form.signature())).join(" or ")
}

impl OperandError {
    /// The first operand that is refused by the form that takes the most of them.
    pub fn position(&self) -> usize {
        let taken = |form: &Form| {
            let pairs = form.slots.iter().zip(&self.operands);
            pairs.take_while(|(slot, operand)| slot.encode(**operand).is_some()).count()
        };
        self.op.forms().iter().map(taken).max().unwrap_or(0)
    }
}

struct Pattern {
    mask: u32,
    bits: u32,
    op: Op,
    form: u8,
}

/// The forms that a word can have, by its top byte.
static PATTERNS: LazyLock<[Vec<Pattern>; 256]> = LazyLock::new(|| {
    let mut patterns = std::array::from_fn(|_| Vec::new());
    for &op in Op::ALL {
        for (index, form) in (0..).zip(op.forms()) {
            let (mask, bits) = (form.fixed_mask(), form.bits);
            for top in (0..256).filter(|top| (top << 24 ^ bits) & mask & 0xff00_0000 == 0) {
                patterns[top as usize].push(Pattern { mask, bits, op, form: index });
            }
        }
    }
    patterns
});

impl Instruction {
    /// The first form of `op` that takes the operands, which are in the order of assembly.
    /// So a 16-bit immediate is signed if it can be.
    pub fn new(op: Op, operands: &[Operand]) -> Result<Self, OperandError> {
        Self::choose(op, operands, |_| true)
    }

    /// As [`Instruction::new`], among the forms that have an operand of this kind.
    pub fn with_kind(op: Op, kind: Kind, operands: &[Operand]) -> Result<Self, OperandError> {
        Self::choose(op, operands, |form| form.slots.iter().any(|slot| slot.kind == kind))
    }

    fn choose(
        op: Op,
        operands: &[Operand],
        allowed: impl Fn(&Form) -> bool,
    ) -> Result<Self, OperandError> {
        (0..)
            .zip(op.forms())
            .filter(|(_, form)| form.slots.len() == operands.len() && allowed(form))
            .find_map(|(index, form)| {
                let mut fields = form.slots.iter().zip(operands).map(|(slot, &it)| slot.encode(it));
                let bits = fields.try_fold(form.bits.into(), |bits, field| Some(bits | field?))?;
                Some(Self { op, form: index, bits })
            })
            .ok_or_else(|| OperandError { op, operands: operands.to_vec() })
    }

    /// The instruction of one word, whether or not that is half of a bundle.
    pub fn decode(word: u32) -> Option<Self> {
        let instruction = Self::decode_bits((word & !BUNDLED).into())?;
        (word & BUNDLED == 0 || instruction.form().pairs).then_some(instruction)
    }

    pub(crate) fn decode_bits(bits: u64) -> Option<Self> {
        let word = bits as u32;
        let patterns = &PATTERNS[word as usize >> 24];
        let &Pattern { op, form, .. } = patterns.iter().find(|it| word & it.mask == it.bits)?;
        let instruction = Self { op, form, bits };
        // A pair or a quad may start at a register that it cannot.
        let mut slots = instruction.slots();
        slots.all(|(slot, operand)| slot.encode(operand).is_some()).then_some(instruction)
    }

    /// Its word, outside a bundle. [`Issue::encode`](crate::Issue::encode) also gives
    /// bundles, and the second word of `sendpicp`.
    pub fn encode(self) -> u32 {
        self.bits as u32
    }

    pub(crate) fn second_word(self) -> u32 {
        (self.bits >> 32) as u32
    }

    /// Its mnemonic.
    pub fn op(self) -> Op {
        self.op
    }

    /// Its row of the table: lane, turns, rules and the operands' roles.
    pub fn form(self) -> &'static Form {
        &self.op.forms()[usize::from(self.form)]
    }

    /// Its operands, in the order of assembly.
    pub fn operands(self) -> impl ExactSizeIterator<Item = Operand> {
        self.slots().map(|(_, operand)| operand)
    }

    /// Its operands, each with its place in the form.
    pub fn slots(self) -> impl ExactSizeIterator<Item = (&'static Slot, Operand)> {
        self.form().slots.iter().map(move |slot| (slot, slot.decode(self.bits)))
    }

    /// The same form with another operand at `position`, if it can stand there.
    pub fn with_operand(self, position: usize, operand: Operand) -> Option<Self> {
        let slot = self.form().slots.get(position)?;
        Some(Self { bits: self.bits & !slot.mask() | slot.encode(operand)?, ..self })
    }

    /// The byte address that it jumps to, if it holds one.
    pub fn target(self) -> Option<u32> {
        let (_, target) = self.slots().find(|(slot, _)| slot.kind == Kind::Target)?;
        Some(target.value() as u32)
    }

    /// The registers that it reads.
    pub fn reads(self) -> RegisterSet {
        self.registers_but(Role::Write)
    }

    /// The registers that it may write.
    pub fn writes(self) -> RegisterSet {
        self.registers_but(Role::Read)
    }

    fn registers_but(self, role: Role) -> RegisterSet {
        let others = self.slots().filter(|(slot, _)| slot.role != role);
        others.fold(RegisterSet::default(), |set, (_, operand)| set | operand.registers())
    }
}
