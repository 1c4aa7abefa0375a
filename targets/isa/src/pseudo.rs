//! Pseudo-instructions: other names for real ones, as Graphcore's assembler has them.

use crate::Operand::{A, APair, Imm, M};
use crate::{Instruction, Kind, Op, Operand, OperandError};

/// Each pseudo-instruction and what it stands for, for the reference page.
pub(crate) const PSEUDO_INSTRUCTIONS: &[(&str, &str)] = &[
    ("`nop`, `fnop`", "`setzi $m14, 0`, `setzi $a13, 0`"),
    ("`mov d, x`", "`or d, x, 0`; `or64 d, x, $azeros` for pairs; `atom` from a to m"),
    ("`zero d`", "`or` or `or64` of the zero register with itself"),
    ("`ldconst d, n`", "`setzi`, and an `or` if n has more than 20 bits"),
    ("`movnz`", "`movz`, whose name is misleading"),
    ("`swap16 d, x`", "`roll16 d, x, x`"),
    ("`sub d, x, n`", "`add d, x, -n`"),
    ("`addz`, `subz`, `minz`, `maxz`, `cmpeqz`", "the form with an unsigned immediate"),
    ("`adds`, `subs`, `mins`, `maxs`, `cmpeqs`", "the form with a signed immediate"),
    ("`get` and `put` of an a register", "`uget` and `uput`"),
    ("`ld32 d, base, offset`, and its like", "the same with `$mzero` as the delta"),
    ("`f16v4sisov2amp`, `f16v4sisov2slic`", "`f16v4sisoamp`, `f16v4sisoslic`"),
];

impl Instruction {
    /// Does nothing, in the main lane.
    pub fn nop() -> Self {
        Self::new(Op::Setzi, &[M(14), Imm(0)]).expect("setzi takes any integer register")
    }

    /// Does nothing, in the aux lane.
    pub fn fnop() -> Self {
        Self::new(Op::Setzi, &[A(13), Imm(0)]).expect("setzi takes any float register")
    }

    /// Copies a register or a float pair. Nothing copies from m to a.
    pub fn mov(to: Operand, from: Operand) -> Result<Self, OperandError> {
        match (to, from) {
            (M(_), A(_)) => Self::new(Op::Atom, &[to, from]),
            (APair(_), _) => Self::new(Op::Or64, &[to, from, Operand::AZEROS]),
            _ => Self::new(Op::Or, &[to, from, Imm(0)]),
        }
    }

    /// Clears a register or a float pair.
    pub fn zero(to: Operand) -> Result<Self, OperandError> {
        match to {
            APair(_) => Self::new(Op::Or64, &[to, Operand::AZEROS, Operand::AZEROS]),
            A(_) => Self::new(Op::Or, &[to, Operand::AZERO, Operand::AZERO]),
            _ => Self::new(Op::Or, &[to, Operand::MZERO, Operand::MZERO]),
        }
    }

    /// The one or two instructions that put any word in a register.
    pub fn ldconst(to: Operand, value: u32) -> Result<Vec<Self>, OperandError> {
        let (low, high) = (value & 0xf_ffff, value & !0xf_ffff);
        let mut instructions = vec![Self::new(Op::Setzi, &[to, Imm(low.into())])?];
        if high != 0 {
            instructions.push(Self::new(Op::Or, &[to, to, Imm(high.into())])?);
        }
        Ok(instructions)
    }
}

/// The instruction that a line of assembly means, or `None` if the name is unknown
/// or is that of a pseudo-instruction with other operands.
pub(crate) fn resolve(
    name: &str,
    operands: &[Operand],
) -> Option<Result<Instruction, OperandError>> {
    let new = |op| Instruction::new(op, operands);
    Some(match (name, operands) {
        ("nop", []) => Ok(Instruction::nop()),
        ("fnop", []) => Ok(Instruction::fnop()),
        ("mov", &[to, from]) => Instruction::mov(to, from),
        ("zero", &[to]) => Instruction::zero(to),
        ("movnz", _) => new(Op::Movz),
        ("swap16", &[to, from]) => Instruction::new(Op::Roll16, &[to, from, from]),
        ("sub", &[to, from @ M(_), Imm(n)]) => {
            Instruction::with_kind(Op::Add, Kind::Signed, &[to, from, Imm(n.wrapping_neg())])
        }
        ("get", [A(_), _]) => new(Op::Uget),
        ("put", [_, A(_)]) => new(Op::Uput),
        ("f16v4sisov2amp", _) => new(Op::F16v4sisoamp),
        ("f16v4sisov2slic", _) => new(Op::F16v4sisoslic),
        _ => match (name.parse::<Op>(), operands) {
            (Ok(op), &[data, base, offset]) if has_plain_address(op) => {
                Instruction::new(op, &[data, base, Operand::MZERO, offset])
            }
            (Ok(op), _) => new(op),
            (Err(_), _) => {
                let signed = name.strip_suffix('s').map(|stem| (stem, Kind::Signed));
                let (stem, kind) = signed.or(name.strip_suffix('z').zip(Some(Kind::Unsigned)))?;
                let op = stem.parse().ok().filter(|&op| has_both_immediates(op))?;
                Instruction::with_kind(op, kind, operands)
            }
        },
    })
}

/// How many operands a pseudo-instruction takes, if that is fixed.
pub(crate) fn operand_count(name: &str) -> Option<usize> {
    match name {
        "nop" | "fnop" => Some(0),
        "zero" => Some(1),
        "mov" | "swap16" | "ldconst" => Some(2),
        _ => None,
    }
}

fn has_plain_address(op: Op) -> bool {
    let form = &op.forms()[0];
    let plain = form.slots.len() == 4 && form.slots.iter().all(|slot| slot.suffix.is_empty());
    plain && (form.loads || form.stores)
}

pub(crate) fn has_both_immediates(op: Op) -> bool {
    let has = |kind| op.forms().iter().flat_map(|form| form.slots).any(|slot| slot.kind == kind);
    has(Kind::Signed) && has(Kind::Unsigned)
}
