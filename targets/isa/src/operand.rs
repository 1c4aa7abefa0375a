//! Registers and immediates, as assembly writes them.

use std::fmt;
use std::ops::{BitAnd, BitOr};

/// An operand. A pair or a quad is named by its first register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operand {
    /// An integer register, `$m0` to `$m15`.
    M(u8),
    /// Two integer registers, from an even one: `$m2:3`.
    MPair(u8),
    /// A float register, `$a0` to `$a15`.
    A(u8),
    /// Two float registers, from an even one: `$a2:3`.
    APair(u8),
    /// Four float registers, from a multiple of four: `$a4:7`.
    AQuad(u8),
    /// A register's f32 in every lane: `$a1:B`.
    Broadcast(u8),
    /// A register's lower f16 in every lane: `$a1:BL`.
    BroadcastLower(u8),
    /// A register's upper f16 in every lane: `$a1:BU`.
    BroadcastUpper(u8),
    /// A number. A branch's is its target's byte address.
    Imm(i64),
}

impl Operand {
    /// Holds a call's return address, by convention.
    pub const LINK: Self = Self::M(10);
    /// The stack pointer, by convention.
    pub const STACK: Self = Self::M(11);
    /// Reads the address of a worker's scratch area.
    pub const WORKER_BASE: Self = Self::M(12);
    /// Reads the address that a worker was launched with.
    pub const VERTEX_BASE: Self = Self::M(13);
    /// Reads zero.
    pub const MZERO: Self = Self::M(15);
    /// Reads zero.
    pub const AZERO: Self = Self::A(15);
    /// Reads 64 zero bits.
    pub const AZEROS: Self = Self::APair(14);

    /// The number of the first register, or the immediate.
    pub fn value(self) -> i64 {
        match self {
            Self::Imm(value) => value,
            Self::M(first)
            | Self::MPair(first)
            | Self::A(first)
            | Self::APair(first)
            | Self::AQuad(first)
            | Self::Broadcast(first)
            | Self::BroadcastLower(first)
            | Self::BroadcastUpper(first) => first.into(),
        }
    }

    /// The registers that it names.
    pub fn registers(self) -> RegisterSet {
        let run = |first: u8, mask: u16| mask << (first & 15);
        let (m, a) = match self {
            Self::Imm(_) => (0, 0),
            Self::M(first) => (run(first, 1), 0),
            Self::MPair(first) => (run(first, 3), 0),
            Self::APair(first) => (0, run(first, 3)),
            Self::AQuad(first) => (0, run(first, 15)),
            Self::A(first)
            | Self::Broadcast(first)
            | Self::BroadcastLower(first)
            | Self::BroadcastUpper(first) => (0, run(first, 1)),
        };
        RegisterSet { m, a }
    }

    /// The register with this name, which lacks its `$`: `m3`, `sp`, `a0:1` or `a2:BL`.
    pub fn register(name: &str) -> Option<Self> {
        let Some((first, rest)) = name.split_once(':') else { return Self::single(name) };
        let last = |first: u8, count: u8| {
            first.is_multiple_of(count) && rest == (first + count - 1).to_string()
        };
        match (Self::single(first)?, rest) {
            (Self::A(first), "B") => Some(Self::Broadcast(first)),
            (Self::A(first), "BL") => Some(Self::BroadcastLower(first)),
            (Self::A(first), "BU") => Some(Self::BroadcastUpper(first)),
            (Self::A(first), _) if last(first, 2) => Some(Self::APair(first)),
            (Self::A(first), _) if last(first, 4) => Some(Self::AQuad(first)),
            (Self::M(first), _) if last(first, 2) => Some(Self::MPair(first)),
            _ => None,
        }
    }

    fn single(name: &str) -> Option<Self> {
        let numbered = |file: char| {
            let digits = name.strip_prefix(file)?;
            digits.parse().ok().filter(|number: &u8| *number < 16 && number.to_string() == digits)
        };
        match name {
            "bp" => Some(Self::M(8)),
            "fp" => Some(Self::M(9)),
            "lr" => Some(Self::LINK),
            "sp" => Some(Self::STACK),
            "mworker_base" => Some(Self::WORKER_BASE),
            "mvertex_base" => Some(Self::VERTEX_BASE),
            "mzero" => Some(Self::MZERO),
            "azero" => Some(Self::AZERO),
            "azeros" => Some(Self::AZEROS),
            _ => numbered('m').map(Self::M).or_else(|| numbered('a').map(Self::A)),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = self.value();
        match self {
            Self::M(_) => write!(f, "$m{first}"),
            Self::MPair(_) => write!(f, "$m{first}:{}", first + 1),
            Self::A(_) => write!(f, "$a{first}"),
            Self::APair(_) => write!(f, "$a{first}:{}", first + 1),
            Self::AQuad(_) => write!(f, "$a{first}:{}", first + 3),
            Self::Broadcast(_) => write!(f, "$a{first}:B"),
            Self::BroadcastLower(_) => write!(f, "$a{first}:BL"),
            Self::BroadcastUpper(_) => write!(f, "$a{first}:BU"),
            // Large numbers are nearly always addresses or masks.
            Self::Imm(0x1000..) => write!(f, "{first:#x}"),
            Self::Imm(_) => write!(f, "{first}"),
        }
    }
}

/// Some registers of both files. Bit n stands for register n.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegisterSet {
    /// The integer registers.
    pub m: u16,
    /// The float registers.
    pub a: u16,
}

impl RegisterSet {
    /// Whether it holds none.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl BitOr for RegisterSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self { m: self.m | other.m, a: self.a | other.a }
    }
}

impl BitAnd for RegisterSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self { m: self.m & other.m, a: self.a & other.a }
    }
}
