//! A function in MLIR's own dialects, as plain Rust.
//!
//! This mirrors MLIR's generic form, and knows no op. The IR need not have been verified.

use ipu_nn::Location;
use std::collections::BTreeMap;

/// A position in [`Function::types`].
pub type ValueId = usize;

/// A function of one block.
#[derive(Clone, Debug)]
pub struct Function {
    /// The name and location of each argument.
    pub inputs: Vec<(String, Location)>,
    /// The name of each result.
    pub outputs: Vec<String>,
    /// It ends in the return.
    pub body: Block,
    /// The type of each value, at any depth.
    pub types: Vec<Type>,
}

/// The first block of a region.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// The values that it is given.
    pub arguments: Vec<ValueId>,
    /// The last is the terminator.
    pub ops: Vec<Operation>,
}

/// An op of any dialect.
#[derive(Clone, Debug)]
pub struct Operation {
    /// With its dialect, as in `linalg.matmul`.
    pub name: String,
    /// The values that it takes.
    pub operands: Vec<ValueId>,
    /// The values that it defines.
    pub results: Vec<ValueId>,
    /// A structured op always has `indexing_maps`, even if its name implies them.
    pub attributes: BTreeMap<String, Attribute>,
    /// The blocks of all its regions.
    pub blocks: Vec<Block>,
    /// Where it came from.
    pub location: Location,
    /// What it is, if it is an nn op other than a loop, a load or a store.
    pub nn: Option<ipu_nn::Op>,
}

/// The type of a value.
#[derive(Clone, Debug)]
pub struct Type {
    /// As MLIR prints it.
    pub text: String,
    /// A tensor's element type, and otherwise the same as `text`.
    pub element: String,
    /// Empty for what is no tensor. `None` for a tensor that is dynamic or has an encoding.
    pub shape: Option<Vec<usize>>,
}

/// The value of an attribute.
#[derive(Clone, Debug)]
pub enum Attribute {
    /// Also a bool, or most of arith's enums.
    Integer(i64),
    /// A float of any width.
    Float(f64),
    /// Also `array<i64: ...>`.
    Array(Vec<Attribute>),
    /// `dense<...>`: all elements, or one if they are equal. Bools are eight to a byte.
    Dense(Vec<u8>),
    /// `dense_resource<...>` whose data is in the file. Bools are one to a byte.
    Resource(Vec<u8>),
    /// The results of an affine map.
    Map(Vec<Affine>),
    /// A reference, without its `@`.
    Symbol(String),
    /// Anything else.
    Other,
}

/// An affine expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Affine {
    /// One of the map's inputs: its dimensions, and then its symbols.
    Input(usize),
    /// A number.
    Constant(i64),
    /// An operator and its two sides.
    Binary(AffineOperator, Box<[Affine; 2]>),
}

/// An operator of an affine expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AffineOperator {
    /// `+`
    Add,
    /// `*`
    Mul,
    /// `mod`, which is never negative.
    Mod,
    /// `floordiv`
    FloorDiv,
    /// `ceildiv`
    CeilDiv,
}

impl Operation {
    /// The values that it or any op inside it takes.
    pub fn uses(&self) -> Vec<ValueId> {
        let inner = self.blocks.iter().flat_map(|block| &block.ops).flat_map(Self::uses);
        self.operands.iter().copied().chain(inner).collect()
    }

    /// An integer attribute.
    pub fn integer(&self, name: &str) -> Result<i64, String> {
        match self.attributes.get(name) {
            Some(Attribute::Integer(value)) => Ok(*value),
            _ => Err(format!("needs the integer `{name}`")),
        }
    }

    /// A list of integers, which is empty if it is absent.
    pub fn integers(&self, name: &str) -> Vec<i64> {
        let integer = |item: &Attribute| match item {
            Attribute::Integer(value) => Some(*value),
            _ => None,
        };
        self.list(name).iter().filter_map(integer).collect()
    }

    /// A list, which is empty if it is absent.
    pub fn list(&self, name: &str) -> &[Attribute] {
        match self.attributes.get(name) {
            Some(Attribute::Array(items)) => items,
            _ => &[],
        }
    }

    /// The operand at `index`.
    pub fn operand(&self, index: usize) -> Result<ValueId, String> {
        self.operands.get(index).copied().ok_or_else(|| "has too few operands".into())
    }
}
