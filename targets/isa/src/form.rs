//! What the table says of one encoding: its bits, its operands and its rules.

use crate::{Op, Operand};

/// The two kinds of thread on a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Thread {
    /// The one thread that launches workers and exchanges data. It has no float registers.
    Supervisor,
    /// One of the threads that compute.
    Worker,
}

/// The two pipelines. A bundle holds an instruction for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Lane {
    /// Integers, branches and memory.
    Main,
    /// Everything that computes in the float registers.
    Aux,
}

/// What an instruction does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It only reads it. Immediates are read.
    Read,
    /// It only writes it.
    Write,
    /// It reads it, and may write it.
    Update,
}

/// What may stand in an operand's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// [`Operand::M`].
    M,
    /// [`Operand::MPair`].
    MPair,
    /// [`Operand::A`].
    A,
    /// [`Operand::APair`].
    APair,
    /// [`Operand::AQuad`].
    AQuad,
    /// [`Operand::Broadcast`].
    Broadcast,
    /// [`Operand::BroadcastLower`].
    BroadcastLower,
    /// [`Operand::BroadcastUpper`].
    BroadcastUpper,
    /// A number that is extended with zeros.
    Unsigned,
    /// A number that is extended with its sign.
    Signed,
    /// A word of which the field holds the top bits. The others are zero.
    High,
    /// A byte address of code, which the field holds in words.
    Target,
    /// The index of a control register.
    Control,
    /// The flags of the matrix unit.
    AmpFlags,
}

impl Kind {
    /// Whether it is some sort of [`Operand::Imm`].
    #[inline]
    pub const fn is_immediate(self) -> bool {
        use Kind::*;
        matches!(self, Unsigned | Signed | High | Target | Control | AmpFlags)
    }

    pub(crate) const fn is_float(self) -> bool {
        !self.is_immediate() && !matches!(self, Self::M | Self::MPair)
    }
}

/// Runs of bits as (lowest bit, width), the least significant first.
pub(crate) type Field = &'static [(u32, u32)];

/// One operand's place in a form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// What may stand there.
    pub kind: Kind,
    /// Whether it is read, written or both.
    pub role: Role,
    /// What assembly writes after it, such as `+=`.
    pub suffix: &'static str,
    pub(crate) field: Field,
}

impl Slot {
    /// The bits in its field.
    pub fn width(&self) -> u32 {
        self.field.iter().map(|&(_, width)| width).sum()
    }

    pub(crate) fn mask(&self) -> u64 {
        self.scatter(u32::MAX)
    }

    fn scatter(&self, mut value: u32) -> u64 {
        let mut bits = 0;
        for &(lowest, width) in self.field {
            bits |= u64::from(value & ((1 << width) - 1)) << lowest;
            value >>= width;
        }
        bits
    }

    /// The operand that an instruction's bits hold here.
    pub(crate) fn decode(&self, bits: u64) -> Operand {
        let runs = self.field.iter().rev();
        let value =
            runs.fold(0, |high, &(at, width)| high << width | bits >> at & ((1 << width) - 1));
        let (register, number) = (value as u8, value as i64);
        match self.kind {
            Kind::M => Operand::M(register),
            Kind::MPair => Operand::MPair(register),
            Kind::A => Operand::A(register),
            Kind::APair => Operand::APair(register),
            Kind::AQuad => Operand::AQuad(register),
            Kind::Broadcast => Operand::Broadcast(register),
            Kind::BroadcastLower => Operand::BroadcastLower(register),
            Kind::BroadcastUpper => Operand::BroadcastUpper(register),
            Kind::Unsigned | Kind::Control | Kind::AmpFlags => Operand::Imm(number),
            Kind::Signed => Operand::Imm(number << (64 - self.width()) >> (64 - self.width())),
            Kind::High => Operand::Imm(number << (32 - self.width())),
            Kind::Target => Operand::Imm(number * 4),
        }
    }

    /// The bits of `operand`, if it may stand here.
    pub(crate) fn encode(&self, operand: Operand) -> Option<u64> {
        // The machine has 32 bits, so -1 and 0xffffffff are one number.
        let value = operand.value();
        let word = u32::try_from(value).or(i32::try_from(value).map(|value| value as u32)).ok()?;
        let bits = self.scatter(match self.kind {
            Kind::High => word >> (32 - self.width()),
            Kind::Target => word / 4,
            Kind::MPair | Kind::APair => word & !1,
            Kind::AQuad => word & !3,
            _ => word,
        });
        match (self.decode(bits), operand) {
            (Operand::Imm(held), Operand::Imm(_)) => (held as u32 == word).then_some(bits),
            (held, _) => (held == operand).then_some(bits),
        }
    }
}

/// One encoding of a mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    /// Its mnemonic.
    pub op: Op,
    /// Its word when every field is zero.
    pub bits: u32,
    /// Its operands, in the order of assembly.
    pub slots: &'static [Slot],
    /// The pipeline that runs it.
    pub lane: Lane,
    /// The kind of thread that may run it, unless both may.
    pub thread: Option<Thread>,
    /// Whether it may be half of a bundle.
    pub pairs: bool,
    /// Whether it may stand in the body of an `rpt`.
    pub repeats: bool,
    /// A worker's turns. Where they depend on the data, the most.
    pub turns: u8,
    /// Whether it may go on elsewhere than at the next instruction, or end the thread.
    pub branches: bool,
    /// Whether it reads memory.
    pub loads: bool,
    /// Whether it writes memory.
    pub stores: bool,
    /// Whether it uses state that no operand names: accumulators, control registers or random bits.
    pub stateful: bool,
}

impl Form {
    /// Whether this kind of thread may run it.
    pub fn runs_on(&self, thread: Thread) -> bool {
        self.thread.is_none_or(|only| only == thread)
    }

    /// Its words: one, but for `sendpicp`.
    pub fn words(&self) -> usize {
        1 + usize::from(self.op == Op::Sendpicp)
    }

    /// The bits of the first word that no operand changes.
    pub(crate) fn fixed_mask(&self) -> u32 {
        !self.slots.iter().fold(0, |mask, slot| mask | slot.mask()) as u32
    }
}
