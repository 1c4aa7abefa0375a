//! What must come before what, among instructions that have their registers.

use crate::ir::{Arg, Code, Inst, Place};
use ipu_isa::{Instruction, Lane, Role};

/// Both register files, the hidden state, and then words of the stack.
const RESOURCES: usize = 128;
const STATE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Why {
    /// The later one reads the earlier one's result.
    Result,
    /// The later one overwrites an operand of the earlier one, so they may share a bundle.
    Operand,
    Order,
}

#[derive(Clone, Copy)]
pub(crate) struct Dependence {
    pub from: usize,
    pub why: Why,
}

impl Dependence {
    /// In a worker's turns.
    pub fn turns(self) -> usize {
        usize::from(self.why != Why::Operand)
    }
}

impl Inst {
    /// With any address as zero. `None` for a template.
    pub fn encoded(&self) -> Option<Instruction> {
        let Code::Op(op) = self.code else { return None };
        let operand = |arg: &Arg| match *arg {
            Arg::Fixed(operand) => operand,
            _ => ipu_isa::Operand::Imm(0),
        };
        let operands: smallvec::SmallVec<[_; 5]> = self.args.iter().map(operand).collect();
        Some(Instruction::new(op, &operands).unwrap_or_else(|error| panic!("selected {error}")))
    }

    /// `None` if it needs a turn of its own.
    pub fn lane(&self) -> Option<Lane> {
        self.encoded().map(Instruction::form).filter(|form| form.pairs).map(|form| form.lane)
    }

    /// What it reads and what it writes, a bit for each resource.
    pub fn resources(&self) -> (u128, u128) {
        let (mut reads, mut writes) = (0, u128::from(self.is_stateful()) << STATE);
        for (role, arg) in self.operands() {
            let Arg::Fixed(operand) = arg else { continue };
            let registers =
                u128::from(operand.registers().m) | u128::from(operand.registers().a) << 16;
            reads |= if role == Role::Write { 0 } else { registers };
            writes |= if role == Role::Read { 0 } else { registers };
        }
        if let Place::Frame { first, words } = self.place {
            let bit = |word: u8| STATE + 1 + (usize::from(first) + usize::from(word)) % 64;
            let slots = (0..words).fold(0, |set, word| set | 1 << bit(word));
            *(if self.stores() { &mut writes } else { &mut reads }) |= slots;
        }
        (reads, writes)
    }
}

fn members(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// For each instruction of so many trips, end to end, the earlier ones that it depends on.
/// Different trips reach different data: the generator promises that of every innermost loop.
pub(crate) fn dependences(insts: &[Inst], trips: usize) -> Vec<Vec<Dependence>> {
    let resources: Vec<_> = insts.iter().map(Inst::resources).collect();
    let (mut writers, mut readers) = ([None; RESOURCES], [const { Vec::new() }; RESOURCES]);
    let mut all = Vec::new();
    for (at, own) in (0..insts.len()).cycle().take(trips * insts.len()).enumerate() {
        let ((reads, writes), mut before) = (resources[own], Vec::new());
        let mut after = |from, why| before.push(Dependence { from, why });
        members(reads).filter_map(|it| writers[it]).for_each(|from| after(from, Why::Result));
        for resource in members(writes) {
            writers[resource].replace(at).into_iter().for_each(|from| after(from, Why::Order));
            readers[resource].drain(..).for_each(|from| after(from, Why::Operand));
        }
        members(reads & !writes).for_each(|resource| readers[resource].push(at));
        if insts[own].is_barrier() || matches!(insts[own].place, Place::Data { .. }) {
            let conflicts = (0..own).filter(|&other| insts[other].conflicts_with(&insts[own]));
            conflicts.for_each(|other| after(at - own + other, Why::Order));
        }
        all.push(before);
    }
    all
}
