//! A vertex as it has been read. It prints in a form that LLVM 15 and LLVM 22 both accept.

use std::fmt;

pub(crate) const LANES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Void,
    /// By its name, as `half`.
    Scalar(&'static str),
    /// [`LANES`] of a scalar.
    Group(&'static str),
    /// To a vertex's arguments, its frame or its code.
    Pointer,
    TilePointer,
}

pub(crate) const WORD: Type = Type::Scalar("i32");

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'t> {
    /// Names keep their `%` or `@`.
    Local(&'t str),
    Function(&'t str),
    /// A number, or a word such as `undef`.
    Literal(&'t str),
    Lanes([&'t str; LANES]),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Operand<'t> {
    pub ty: Type,
    pub value: Value<'t>,
}

/// A stretch of an instruction's text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece<'t> {
    Word(&'t str),
    Type(Type),
    /// Written without its type.
    Operand(Operand<'t>),
    Label(&'t str),
}

#[derive(Clone, Debug)]
pub(crate) struct Instruction<'t> {
    pub line: usize,
    pub result: Option<&'t str>,
    pub ty: Type,
    pub opcode: &'t str,
    pub pieces: Vec<Piece<'t>>,
}

pub(crate) struct Block<'t> {
    /// Without a `%`.
    pub label: &'t str,
    pub instructions: Vec<Instruction<'t>>,
}

pub(crate) struct Function<'t> {
    pub name: &'t str,
    pub is_worker: bool,
    pub blocks: Vec<Block<'t>>,
}

impl Type {
    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Pointer | Self::TilePointer)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Scalar("half" | "float") | Self::Group("half" | "float"))
    }

    pub fn is_group(self) -> bool {
        matches!(self, Self::Group(_))
    }
}

impl<'t> Operand<'t> {
    pub fn local(&self) -> Option<&'t str> {
        if let Value::Local(name) = self.value { Some(name) } else { None }
    }

    pub fn number(&self) -> Option<i64> {
        if let Value::Literal(text) = self.value { text.parse().ok() } else { None }
    }
}

impl<'t> Instruction<'t> {
    pub fn operands(&self) -> impl Iterator<Item = &Operand<'t>> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Operand(operand) => Some(operand),
            _ => None,
        })
    }

    /// The grammar has fixed how many there are.
    pub fn operand(&self, index: usize) -> &Operand<'t> {
        self.operands().nth(index).expect("the instruction has this operand")
    }

    pub fn labels(&self) -> impl Iterator<Item = &'t str> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Label(label) => Some(*label),
            _ => None,
        })
    }

    /// The name of the helper that it calls.
    pub fn callee(&self) -> Option<&'t str> {
        match self.pieces.get(1) {
            Some(Piece::Word(name)) if self.opcode == "call" => name.strip_prefix('@'),
            _ => None,
        }
    }

    pub fn ends_block(&self) -> bool {
        matches!(self.opcode, "br" | "ret")
    }

    pub fn fault(&self, why: impl fmt::Display) -> String {
        format!("line {}: {why}", self.line)
    }
}

impl<'t> Function<'t> {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction<'t>> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Scalar(name) => f.write_str(name),
            Self::Group(lane) => write!(f, "<{LANES} x {lane}>"),
            Self::Pointer => f.write_str("ptr"),
            Self::TilePointer => f.write_str("ptr addrspace(1)"),
        }
    }
}

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.value, self.ty) {
            (Value::Local(text) | Value::Function(text) | Value::Literal(text), _) => {
                f.write_str(text)
            }
            (Value::Lanes(lanes), Type::Group(ty)) => {
                write!(f, "<{}>", lanes.map(|lane| format!("{ty} {lane}")).join(", "))
            }
            _ => unreachable!("only a group has lanes"),
        }
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.result.iter().try_for_each(|result| write!(f, "{result} = "))?;
        f.write_str(self.opcode)?;
        let mut is_opened = false;
        for piece in &self.pieces {
            if !is_opened && !matches!(piece, Piece::Word("," | "(" | ")")) {
                f.write_str(" ")?;
            }
            is_opened = *piece == Piece::Word("(");
            match piece {
                Piece::Word(word) => f.write_str(word),
                Piece::Type(ty) => write!(f, "{ty}"),
                Piece::Operand(operand) => write!(f, "{operand}"),
                Piece::Label(label) => write!(f, "%{label}"),
            }?;
        }
        Ok(())
    }
}
