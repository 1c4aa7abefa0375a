//! Code that can be loaded at any address.

use crate::instruction::BUNDLED;
use crate::{ADDRESS_LIMIT, Instruction, Op, Operand, Thread};

/// Words that are linked for address 0, and what it takes to move them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Object {
    /// The code. A vertex's supervisor enters at the first word.
    pub words: Vec<u32>,
    /// The words that hold an address within the object.
    pub relocations: Vec<Relocation>,
    /// Named places, for listings and traces.
    pub symbols: Vec<Symbol>,
}

/// A word to which the object's address must be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Relocation {
    /// Its index among the object's words.
    pub word: u32,
    /// What it holds.
    pub kind: RelocationKind,
}

/// The instructions that can hold an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RelocationKind {
    /// A branch or a `call`, which holds it in words.
    Branch,
    /// A `setzi`, which holds it in bytes.
    Address,
}

/// A named place in some code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// Its label.
    pub name: String,
    /// The words before it.
    pub word: u32,
    /// What runs the code from here to the next symbol.
    pub thread: Thread,
}

/// Why an object cannot be loaded at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// An `rpt` body would lose its alignment.
    #[error("code must be loaded at a multiple of 8, and {0:#x} is not one")]
    Misaligned(u32),
    /// The relocation of this word names no instruction of its kind.
    #[error("word {0} of the code is relocated, but holds no address")]
    NoAddress(u32),
    /// An instruction could not hold an address.
    #[error("code at {0:#x} is beyond the reach of its instructions")]
    OutOfReach(u32),
}

impl RelocationKind {
    /// How an address in `instruction` is relocated, if it can hold one. It is the last operand.
    pub fn of(instruction: Instruction) -> Option<Self> {
        match instruction.op() {
            Op::Setzi => Some(Self::Address),
            _ => instruction.target().map(|_| Self::Branch),
        }
    }
}

impl Object {
    /// The bytes that it takes in memory.
    pub fn bytes(&self) -> usize {
        self.words.len() * 4
    }

    /// Its words, for loading at `address`.
    pub fn link(&self, address: u32) -> Result<Vec<u32>, LinkError> {
        if !address.is_multiple_of(8) {
            return Err(LinkError::Misaligned(address));
        } else if u64::from(address) + self.bytes() as u64 > ADDRESS_LIMIT.into() {
            return Err(LinkError::OutOfReach(address));
        }
        let mut words = self.words.clone();
        for &Relocation { word: index, kind } in &self.relocations {
            let word = self.words.get(index as usize).ok_or(LinkError::NoAddress(index))?;
            let instruction = Instruction::decode(*word)
                .filter(|&instruction| RelocationKind::of(instruction) == Some(kind))
                .ok_or(LinkError::NoAddress(index))?;
            let moved = instruction.operands().enumerate().last().and_then(|(position, offset)| {
                let moved = Operand::Imm(offset.value() + i64::from(address));
                instruction.with_operand(position, moved)
            });
            words[index as usize] =
                moved.ok_or(LinkError::OutOfReach(address))?.encode() | word & BUNDLED;
        }
        Ok(words)
    }
}
