//! What a thread issues in one turn, and the rules of bundles and of `rpt`.

use crate::instruction::BUNDLED;
use crate::{Instruction, Lane, Op, Thread};

/// What a thread issues at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Issue {
    /// One instruction, of either lane.
    Solo(Instruction),
    /// One of the main lane and one of the other. Both read their operands before either writes.
    /// [`Issue::bundle`] checks the rules.
    Bundle(Instruction, Instruction),
}

/// Why two instructions are no bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BundleError {
    /// One of them never pairs.
    #[error("`{0}` cannot be part of a bundle")]
    Alone(Op),
    /// One of them is in the wrong lane.
    #[error("a bundle is a main instruction and then an aux one, but `{0}` is {1}")]
    Lane(Op, Lane),
    /// Both write one register.
    #[error("both halves of the bundle write $a{0}")]
    SameResult(u32),
}

impl Issue {
    /// Pairs two instructions, if they may be.
    pub fn bundle(main: Instruction, aux: Instruction) -> Result<Self, BundleError> {
        for (form, lane) in [(main.form(), Lane::Main), (aux.form(), Lane::Aux)] {
            if !form.pairs {
                return Err(BundleError::Alone(form.op));
            } else if form.lane != lane {
                return Err(BundleError::Lane(form.op, form.lane));
            }
        }
        match (main.writes() & aux.writes()).a {
            0 => Ok(Self::Bundle(main, aux)),
            both => Err(BundleError::SameResult(both.trailing_zeros())),
        }
    }

    /// What starts at the first of `words`, if that is legal.
    pub fn decode(words: &[u32]) -> Option<Self> {
        match *words {
            [word, ..] if word & BUNDLED == 0 => Instruction::decode(word).map(Self::Solo),
            [first, second, ..] => match Instruction::decode(first) {
                Some(_) if second & BUNDLED == 0 => None,
                Some(main) => Self::bundle(main, Instruction::decode(second)?).ok(),
                None => Instruction::decode_bits(u64::from(second) << 32 | u64::from(first))
                    .map(Self::Solo),
            },
            _ => None,
        }
    }

    /// Its words, in the order of memory.
    pub fn encode(self) -> impl Iterator<Item = u32> {
        let words = match self {
            Self::Solo(only) => [only.encode(), only.second_word()],
            Self::Bundle(main, aux) => [main.encode() | BUNDLED, aux.encode() | BUNDLED],
        };
        words.into_iter().take(self.words())
    }

    /// How many words it takes.
    pub fn words(self) -> usize {
        match self {
            Self::Solo(only) => only.form().words(),
            Self::Bundle(..) => 2,
        }
    }

    /// Its one instruction, or the main half.
    pub fn first(self) -> Instruction {
        let (Self::Solo(first) | Self::Bundle(first, _)) = self;
        first
    }

    /// Its instructions, the main one first.
    pub fn instructions(self) -> impl Iterator<Item = Instruction> {
        let second = match self {
            Self::Solo(_) => None,
            Self::Bundle(_, aux) => Some(aux),
        };
        std::iter::once(self.first()).chain(second)
    }

    /// The turns that it takes a worker: those of its slower half.
    pub fn turns(self) -> u8 {
        self.instructions().map(|it| it.form().turns).max().unwrap_or(1)
    }

    /// Whether this kind of thread may issue it.
    pub fn runs_on(self, thread: Thread) -> bool {
        self.instructions().all(|it| it.form().runs_on(thread))
    }

    /// If it is an `rpt`, the bundles in its body.
    pub fn repeated_bundles(self) -> Option<usize> {
        let first = Some(self.first()).filter(|first| first.op() == Op::Rpt)?;
        first.operands().last().map(|last| last.value() as usize + 1)
    }
}

/// Why some words are not the body of an `rpt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RepeatError {
    /// It does not start at a multiple of 8.
    #[error(
        "the body of `rpt` must start at a multiple of 8; pair it with `fnop` or put `nop` first"
    )]
    Misaligned,
    /// The code ends first.
    #[error("the body of `rpt` runs past the end of the code")]
    Short,
    /// Something else stands at this word of the body.
    #[error("the body of `rpt` may hold only bundles")]
    NotBundle(usize),
    /// A branch or a use of a control register stands at this word of the body.
    #[error("`{1}` cannot stand in the body of `rpt`")]
    Forbidden(usize, Op),
}

/// Checks a body of so many bundles. `words` start at `address`, right after the `rpt`.
pub fn check_repeat(address: u32, bundles: usize, words: &[u32]) -> Result<(), RepeatError> {
    if !address.is_multiple_of(8) {
        return Err(RepeatError::Misaligned);
    }
    for at in (0..bundles).map(|bundle| 2 * bundle) {
        let rest = words.get(at..).filter(|rest| !rest.is_empty()).ok_or(RepeatError::Short)?;
        let Some(bundle @ Issue::Bundle(..)) = Issue::decode(rest) else {
            return Err(RepeatError::NotBundle(at));
        };
        if let Some(half) = bundle.instructions().find(|half| !half.form().repeats) {
            return Err(RepeatError::Forbidden(at, half.op()));
        }
    }
    Ok(())
}
