//! Machine IR: the chip's instructions in blocks, on values that have no register yet.
//!
//! Until [`leave_ssa`](crate::coalesce::leave_ssa) each value is written once, and blocks have
//! parameters in the place of LLVM's phis. After allocation every operand is [`Arg::Fixed`].

use crate::templates::{ProductEntry, Template};
use ipu_isa::{Op, Operand, Role, Thread};
use itertools::Itertools;
use smallvec::SmallVec;
use std::fmt;

/// Where a value can be. The stack is allocated like a third file, with no end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum File {
    M,
    A,
    Frame,
}

/// Some words of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reg {
    pub file: File,
    pub value: u32,
    pub first: u8,
    pub words: u8,
}

impl Reg {
    pub fn word(self, word: usize) -> Self {
        Self { first: self.first + word as u8, words: 1, ..self }
    }

    pub fn index(self) -> usize {
        self.value as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arg {
    Reg(Reg),
    /// One word, as a float of so many bits in every lane.
    Spread(Reg, u32),
    Fixed(Operand),
    Entry(Entry),
}

/// Where workers can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Entry {
    Function(usize),
    Product(ProductEntry),
}

pub(crate) const MZERO: Arg = Arg::Fixed(Operand::MZERO);

pub(crate) fn imm(value: u32) -> Arg {
    Arg::Fixed(Operand::Imm((value as i32).into()))
}

impl Arg {
    pub fn reg(self) -> Option<Reg> {
        match self {
            Self::Reg(reg) | Self::Spread(reg, _) => Some(reg),
            _ => None,
        }
    }

    pub fn reg_mut(&mut self) -> Option<&mut Reg> {
        match self {
            Self::Reg(reg) | Self::Spread(reg, _) => Some(reg),
            _ => None,
        }
    }

    pub fn constant(self) -> Option<u32> {
        match self {
            Self::Fixed(Operand::Imm(value)) => Some(value as u32),
            _ => None,
        }
    }
}

impl From<Reg> for Arg {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Code {
    Op(Op),
    /// `to, from`, between any files.
    Copy,
    /// `pair, low, high`
    Join,
    /// `to, condition, yes, no`
    Choose,
    /// `to, base, bytes, index, unit`: adds `bytes`, which is `index` units.
    Index,
    /// `data, next, pointer, step`: a `step` form, which gives the pointer a new name.
    Stepped(Op),
    Template(Template),
}

/// The memory that an instruction reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Nowhere,
    /// What no code changes. It can be read anywhere, and again.
    Constant,
    /// These bytes from a pointer. Two pointers are equal or reach different data.
    Data {
        offset: i32,
        bytes: i32,
    },
    /// These words of the stack.
    Frame {
        first: u8,
        words: u8,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inst {
    pub code: Code,
    pub args: SmallVec<[Arg; 5]>,
    pub place: Place,
}

impl Inst {
    pub fn new(code: Code, args: &[Arg]) -> Self {
        Self { code, args: args.into(), place: Place::Nowhere }
    }

    pub fn copy(to: impl Into<Arg>, from: impl Into<Arg>) -> Self {
        Self::new(Code::Copy, &[to.into(), from.into()])
    }

    pub fn op(&self) -> Option<Op> {
        match self.code {
            Code::Op(op) | Code::Stepped(op) => Some(op),
            _ => None,
        }
    }

    pub fn role(&self, position: usize) -> Role {
        match (self.code, position) {
            (Code::Op(op), _) | (Code::Stepped(op), 0) => op.forms()[0].slots[position].role,
            (Code::Template(template), _) => template.role(position),
            (Code::Stepped(_), 1) | (_, 0) => Role::Write,
            _ => Role::Read,
        }
    }

    pub fn operands(&self) -> impl Iterator<Item = (Role, Arg)> {
        self.args.iter().enumerate().map(|(position, &arg)| (self.role(position), arg))
    }

    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        self.operands().filter(|it| it.0 != Role::Write).filter_map(|it| it.1.reg())
    }

    pub fn writes(&self) -> impl Iterator<Item = Reg> {
        self.operands().filter(|it| it.0 != Role::Read).filter_map(|it| it.1.reg())
    }

    pub fn stores(&self) -> bool {
        self.op().is_some_and(|op| op.forms()[0].stores)
    }

    /// Whether it may reach any memory, itself or through the workers.
    pub fn is_barrier(&self) -> bool {
        matches!(self.code, Code::Template(_) | Code::Op(Op::Runall | Op::Sync | Op::Trap))
    }

    /// Whether it uses state that no operand names.
    pub fn is_stateful(&self) -> bool {
        let is_marked = self.op().is_some_and(|op| op.forms()[0].stateful);
        self.is_barrier() || is_marked && self.place != Place::Constant
    }

    /// Whether it must run even if nothing reads its result.
    pub fn has_effect(&self) -> bool {
        self.stores() || self.is_stateful()
    }

    /// Whether its result follows from its operands alone.
    pub fn is_pure(&self) -> bool {
        !self.has_effect() && matches!(self.place, Place::Nowhere | Place::Constant)
    }

    /// Whether the two may not change places, on account of data in memory.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        match (self.place, other.place) {
            (Place::Data { offset: a, bytes: m }, Place::Data { offset: b, bytes: n }) => {
                (self.stores() || other.stores()) && a < b + n && b < a + m
            }
            (Place::Data { .. }, _) => other.is_barrier(),
            (_, Place::Data { .. }) => self.is_barrier(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub to: usize,
    pub args: Vec<Arg>,
}

/// What one turn issues.
#[derive(Clone, Debug, Default)]
pub(crate) struct Bundle {
    pub main: Option<Inst>,
    pub aux: Option<Inst>,
}

/// How a block ends. Of two edges, the first is for zero.
#[derive(Clone, Debug)]
pub(crate) enum End {
    Return,
    /// A trap has stopped the tile.
    Stop,
    Jump(Edge),
    Branch(Arg, [Edge; 2]),
    /// Branches on `counter`. Unless that is zero, `next` is one less.
    CountDown {
        counter: Arg,
        next: Arg,
        edges: [Edge; 2],
    },
    /// The block was a loop. With `overlaps`, one trip's work lies before and after it.
    Repeat {
        count: Arg,
        body: Vec<Bundle>,
        overlaps: bool,
        exit: Edge,
    },
}

impl End {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Self::Return | Self::Stop => &[],
            Self::Jump(edge) | Self::Repeat { exit: edge, .. } => std::slice::from_ref(edge),
            Self::Branch(_, edges) | Self::CountDown { edges, .. } => edges,
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Self::Return | Self::Stop => &mut [],
            Self::Jump(edge) | Self::Repeat { exit: edge, .. } => std::slice::from_mut(edge),
            Self::Branch(_, edges) | Self::CountDown { edges, .. } => edges,
        }
    }

    /// What it branches on.
    pub fn tested(&self) -> Option<Arg> {
        match *self {
            Self::Branch(tested, _) | Self::CountDown { counter: tested, .. } => Some(tested),
            _ => None,
        }
    }

    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        let passed = self.edges().iter().flat_map(|edge| edge.args.iter().copied());
        self.tested().into_iter().chain(passed).filter_map(Arg::reg)
    }

    pub fn writes(&self) -> Option<Reg> {
        match self {
            Self::CountDown { next, .. } => next.reg(),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub name: String,
    pub parameters: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub end: End,
}

/// Its blocks are in reverse postorder, so only an edge round a loop goes back.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub name: String,
    pub thread: Thread,
    /// All the words of each.
    pub values: Vec<Reg>,
    pub blocks: Vec<Block>,
    /// Whether it keeps its [overflow flag](crate::overflow) as it returns.
    pub records_flags: bool,
}

impl Function {
    pub fn new_value(&mut self, file: File, words: u8) -> Reg {
        let reg = Reg { file, value: self.values.len() as u32, first: 0, words };
        self.values.push(reg);
        reg
    }

    pub fn each_arg(&mut self, mut change: impl FnMut(&mut Arg)) {
        for block in &mut self.blocks {
            block.insts.iter_mut().flat_map(|inst| &mut inst.args).for_each(&mut change);
            block.end.edges_mut().iter_mut().flat_map(|edge| &mut edge.args).for_each(&mut change);
            match &mut block.end {
                End::Branch(tested, _) => change(tested),
                End::CountDown { counter, next, .. } => {
                    [counter, next].into_iter().for_each(&mut change)
                }
                _ => {}
            }
        }
    }

    /// `homes` has, for each value, where its first word now is.
    pub fn rename(&mut self, homes: &[Reg]) {
        self.each_arg(|arg| {
            if let Some(reg) = arg.reg_mut() {
                let home = homes[reg.index()];
                (reg.value, reg.first) = (home.value, home.first + reg.first);
            }
        });
    }

    /// How often each value is read.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        for block in &self.blocks {
            let reads = block.insts.iter().flat_map(Inst::reads).chain(block.end.reads());
            reads.for_each(|reg| counts[reg.index()] += 1);
        }
        counts
    }
}

/// A vertex. Its first function is the supervisor's.
pub(crate) struct Unit {
    pub functions: Vec<Function>,
    pub constants: Vec<u32>,
    /// The matrix unit's instruction, if the vertex launches the product's workers.
    pub product: Option<Op>,
    pub merges_words: bool,
    /// What [`Template::Row`] calls.
    pub row: Option<std::sync::Arc<crate::subroutine::Subroutine>>,
}

struct Shown<'f>(&'f Function, Arg);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Arg::Reg(reg) => {
                write!(f, "%{}{}", ["m", "a", "s"][reg.file as usize], reg.value)?;
                let is_whole = self.0.values[reg.index()] == reg;
                if is_whole { Ok(()) } else { write!(f, ".{}", reg.first) }
            }
            Arg::Spread(reg, bits) => {
                write!(f, "{}:{}", Shown(self.0, reg.into()), if bits == 16 { "BL" } else { "B" })
            }
            Arg::Fixed(operand) => write!(f, "{operand}"),
            Arg::Entry(Entry::Function(function)) => write!(f, "@{function}"),
            Arg::Entry(Entry::Product(entry)) => write!(f, "@{entry}"),
        }
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |args: &[Arg]| args.iter().map(|&arg| Shown(self, arg)).join(", ");
        let label = |block: usize, args: &[Arg]| match (&self.blocks[block].name, args) {
            (name, []) => name.clone(),
            (name, _) => format!("{name}({})", list(args)),
        };
        let edges = |edges: &[Edge]| edges.iter().map(|it| label(it.to, &it.args)).join(" else ");
        let line = |inst: &Inst| match inst.code {
            Code::Op(op) | Code::Stepped(op) => format!("{op} {}", list(&inst.args)),
            Code::Template(template) => format!("{template} {}", list(&inst.args)),
            code => format!("{} {}", format!("{code:?}").to_lowercase(), list(&inst.args)),
        };
        writeln!(f, "{} {}", self.thread, self.name)?;
        for (index, block) in self.blocks.iter().enumerate() {
            let parameters = block.parameters.iter().map(|&it| it.into()).collect_vec();
            writeln!(f, "{}:", label(index, &parameters))?;
            block.insts.iter().try_for_each(|inst| writeln!(f, "  {}", line(inst)))?;
            let to = edges(block.end.edges());
            match &block.end {
                End::Return => writeln!(f, "  return"),
                End::Stop => Ok(()),
                End::Jump(_) => writeln!(f, "  jump {to}"),
                End::Branch(tested, _) => writeln!(f, "  if zero {}: {to}", list(&[*tested])),
                End::CountDown { counter, next, .. } => {
                    writeln!(f, "  count down {}: {to}", list(&[*next, *counter]))
                }
                End::Repeat { count, body, .. } => {
                    writeln!(f, "  repeat {}", list(&[*count]))?;
                    for Bundle { main, aux } in body {
                        writeln!(f, "    {}", main.iter().chain(aux).map(line).join("; "))?;
                    }
                    writeln!(f, "  jump {to}")
                }
            }?;
        }
        Ok(())
    }
}
