//! What can be wrong with assembly, and where.

use crate::{BundleError, Op, OperandError, RepeatError, Thread};

/// The first mistake in some assembly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {problem}")]
pub struct AssemblyError {
    /// Counted from 1.
    pub line: usize,
    /// Counted in characters, from 1.
    pub column: usize,
    /// What is wrong there.
    pub problem: Problem,
}

/// A mistake in assembly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// Something else had to come here.
    #[error("expected {0}")]
    Expected(&'static str),
    /// A comment or a string has no end.
    #[error("this {0} never ends")]
    Unclosed(&'static str),
    /// No instruction, directive, register or symbol has this name.
    #[error("unknown {0} `{1}`")]
    Unknown(&'static str, String),
    /// A name is given a second meaning.
    #[error("`{0}` is already defined")]
    Redefined(String),
    /// A value that decides where code lies depends on what comes later.
    #[error("this value must be known here, but it depends on a later label or symbol")]
    NotYetKnown,
    /// An expression has no value, or one that does not fit.
    #[error("{0}")]
    Value(&'static str),
    /// No form takes the operands.
    #[error(transparent)]
    Operands(#[from] OperandError),
    /// A pseudo-instruction has too many operands, or too few.
    #[error("`{0}` takes {1} operands")]
    OperandCount(String, usize),
    /// An operand lacks the `+=` or the like that its form has.
    #[error("this operand must be followed by `{0}`")]
    MissingSuffix(&'static str),
    /// An operand has a suffix that its form lacks.
    #[error("this operand takes no suffix")]
    NeedlessSuffix,
    /// The instruction is for the other kind of thread.
    #[error("a {1} cannot run this `{0}`")]
    Thread(Op, Thread),
    /// A named control register is out of the instruction's reach.
    #[error("`{0}` cannot reach `${1}` here")]
    ControlRegister(Op, &'static str),
    /// Two instructions may not be paired.
    #[error(transparent)]
    Bundle(#[from] BundleError),
    /// The body of an `rpt` breaks a rule.
    #[error(transparent)]
    Repeat(#[from] RepeatError),
    /// Something stands where it may not.
    #[error("{0}")]
    Placement(&'static str),
    /// Relocatable code uses its own address in a way that linking cannot mend.
    #[error("only a branch, a `call` or a `setzi` can hold the address of relocatable code")]
    NotRelocatable,
}

/// A problem at a byte offset of the text.
pub(super) struct Located(pub usize, pub Problem);

pub(super) type Result<T> = std::result::Result<T, Located>;

impl Located {
    pub(super) fn in_text(self, text: &str) -> AssemblyError {
        let before = &text[..self.0];
        let line = before.rsplit('\n').next().unwrap_or_default();
        AssemblyError {
            line: before.matches('\n').count() + 1,
            column: line.chars().count() + 1,
            problem: self.1,
        }
    }
}
