//! An LLVM module as plain data, with only what selection reads.

pub(crate) use inkwell::llvm_sys::{
    LLVMIntPredicate as IntPredicate, LLVMOpcode as Opcode, LLVMRealPredicate as FloatPredicate,
};

/// A scalar is a vector of one, a pointer an integer, and `void` has no lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Type {
    pub lanes: usize,
    pub bits: u32,
    pub is_float: bool,
}

impl Type {
    pub const WORD: Self = Self { lanes: 1, bits: 32, is_float: false };

    pub fn bytes(self) -> usize {
        (self.lanes * self.bits as usize).div_ceil(8)
    }

    /// With its lanes side by side.
    pub fn words(self) -> usize {
        self.bytes().div_ceil(4)
    }
}

pub(crate) enum Input {
    /// The node with this number.
    Node(usize),
    Parameter(usize),
    /// The bits of each lane.
    Constant(Type, Vec<u64>),
    Function(String),
}

/// What an instruction has besides its inputs.
pub(crate) enum Detail {
    Nothing,
    Integers(IntPredicate),
    Floats(FloatPredicate),
    /// The bytes that a `getelementptr` counts in.
    Unit(u32),
    /// The lanes that a `shufflevector` takes.
    Lanes(Vec<usize>),
    Callee(String),
    /// The block of each input of a `phi`.
    Blocks(Vec<usize>),
    Access {
        alignment: usize,
        is_invariant: bool,
    },
}

/// An instruction.
pub(crate) struct Node {
    pub number: usize,
    pub opcode: Opcode,
    pub ty: Type,
    pub inputs: Vec<Input>,
    pub detail: Detail,
}

pub(crate) struct Block {
    pub name: String,
    /// The last is the terminator.
    pub nodes: Vec<Node>,
    /// For a branch, where it goes if its condition holds, and where if not.
    pub successors: Vec<usize>,
}

pub(crate) struct Function {
    pub name: String,
    pub is_worker: bool,
    pub blocks: Vec<Block>,
}

impl Function {
    /// Each block comes before all that it reaches other than round a loop.
    pub fn reverse_postorder(&self) -> Vec<usize> {
        fn visit(blocks: &[Block], block: usize, seen: &mut [bool], order: &mut Vec<usize>) {
            if !std::mem::replace(&mut seen[block], true) {
                let mut successors = blocks[block].successors.clone();
                successors.sort_unstable();
                successors.iter().rev().for_each(|&next| visit(blocks, next, seen, order));
                order.push(block);
            }
        }
        let mut order = Vec::new();
        visit(&self.blocks, 0, &mut vec![false; self.blocks.len()], &mut order);
        order.reverse();
        order
    }
}
