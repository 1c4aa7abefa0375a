//! Takes values out of their registers.
//!
//! A constant is loaded again, and any other value gets a place on the stack. A loop that only
//! reads the value gets a copy of its own, made before the loop. If that copy finds no register
//! either, the loops inside get theirs, and in the end each use does.

use crate::flow::Flow;
use crate::ir::{Arg, Code, End, File, Function, Inst, Place, Reg, imm};
use ipu_isa::{Op, Role};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub(crate) struct Spiller {
    /// The values that live for one instruction.
    shortest: FxHashSet<u32>,
    /// For a loop's own copy, the header of that loop.
    copies: FxHashMap<u32, usize>,
}

/// A value that is being spilled.
struct Spilled {
    /// What gives all of it again. Its first operand is to be replaced.
    reload: Inst,
    slot: Option<Reg>,
    written_in: Vec<usize>,
    /// By the header of their loops.
    copies: FxHashMap<usize, Reg>,
}

impl Spilled {
    /// Gives `to` the words of the value that `part` names. `None` if only all can be given.
    fn load(&self, to: Reg, part: Reg) -> Option<Inst> {
        let mut inst = self.reload.clone();
        let whole = std::mem::replace(&mut inst.args[0], to.into()).reg()?;
        match inst.args[1].reg_mut() {
            Some(slot) => (slot.first, slot.words) = (slot.first + part.first, part.words),
            None if part.words < whole.words => return None,
            None => {}
        }
        Some(inst)
    }
}

impl Spiller {
    pub fn can_spill(&self, value: Reg) -> bool {
        let is_scratch = value.words > if value.file == File::M { 1 } else { 2 };
        !is_scratch && !self.shortest.contains(&value.value)
    }

    fn short_value(&mut self, function: &mut Function, like: Reg) -> Reg {
        let value = function.new_value(like.file, like.words);
        self.shortest.insert(value.value);
        value
    }

    pub fn spill(&mut self, function: &mut Function, flow: &Flow, values: &[Reg]) {
        assert!(values.iter().all(|&it| self.can_spill(it)), "one instruction's operands fit");
        let mut spilled: FxHashMap<u32, Spilled> =
            values.iter().map(|&value| (value.value, self.give_home(function, value))).collect();
        let mut before_loops = Vec::new();
        for block in 0..function.blocks.len() {
            let mut insts = std::mem::take(&mut function.blocks[block].insts);
            insts.extend(self.free_the_end(function, block, &spilled));
            for mut inst in insts {
                let is_dropped =
                    |reg: Reg| spilled.get(&reg.value).is_some_and(|it| it.slot.is_none());
                if inst.writes().any(is_dropped) {
                    continue;
                }
                for position in 0..inst.args.len() {
                    let Some(reg) = inst.args[position].reg_mut() else { continue };
                    let Some(home) = spilled.get_mut(&reg.value) else { continue };
                    let own_loop = self.copies.get(&reg.value).copied();
                    let Some(one) = flow.around(block).find(|one| {
                        own_loop.is_none_or(|header| one.header > header)
                            && !home.written_in.iter().any(|&it| one.blocks[it])
                    }) else {
                        continue;
                    };
                    let whole = function.values[reg.index()];
                    let copy = home.copies.get(&one.header).copied().unwrap_or_else(|| {
                        let copy = function.new_value(whole.file, whole.words);
                        before_loops
                            .extend(home.load(copy, whole).map(|load| (one.preheader, load)));
                        self.copies.insert(copy.value, one.header);
                        copy
                    });
                    home.copies.insert(one.header, copy);
                    reg.value = copy.value;
                }
                let around = self.around_one(function, inst, &spilled);
                function.blocks[block].insts.extend(around);
            }
        }
        before_loops.into_iter().for_each(|(block, load)| function.blocks[block].insts.push(load));
    }

    fn give_home(&self, function: &mut Function, value: Reg) -> Spilled {
        let writes = |inst: &&Inst| inst.writes().any(|reg| reg.value == value.value);
        let mut writers = Vec::new();
        for (index, block) in function.blocks.iter().enumerate() {
            writers.extend(block.insts.iter().filter(writes).map(|inst| (index, Some(inst))));
            writers.extend(block.end.writes().filter(|&reg| reg == value).map(|_| (index, None)));
        }
        let can_repeat = |inst: &Inst| {
            let is_constant = inst.place == Place::Constant && inst.op() != Some(Op::Get);
            inst.args[0] == value.into() && (is_constant || self.copies.contains_key(&value.value))
        };
        let copies = FxHashMap::default();
        match writers[..] {
            [(_, Some(inst))] if can_repeat(inst) => {
                Spilled { reload: inst.clone(), slot: None, written_in: Vec::new(), copies }
            }
            _ => {
                let written_in = writers.iter().map(|it| it.0).collect();
                let slot = function.new_value(File::Frame, value.words);
                Spilled { reload: Inst::copy(value, slot), slot: Some(slot), written_in, copies }
            }
        }
    }

    /// Nothing can follow a branch, so one on a spilled value gets a copy, and counts apart.
    fn free_the_end(
        &mut self,
        function: &mut Function,
        block: usize,
        spilled: &FxHashMap<u32, Spilled>,
    ) -> Vec<Inst> {
        let end = function.blocks[block].end.clone();
        let tested = end.tested().and_then(Arg::reg).filter(|reg| spilled.contains_key(&reg.value));
        let Some(tested) = tested else { return Vec::new() };
        let copy = self.short_value(function, tested);
        let edges = [0, 1].map(|edge| end.edges()[edge].clone());
        function.blocks[block].end = End::Branch(copy.into(), edges);
        let count = |next: Reg, from: Reg| {
            Inst::new(Code::Op(Op::Add), &[next.into(), from.into(), imm(u32::MAX)])
        };
        // If the way back has a block of its own, the last trip need not count.
        let edges = || function.blocks.iter().flat_map(|it| it.end.edges());
        let is_private = |&to: &usize| to > block && edges().filter(|it| it.to == to).count() == 1;
        let again = Some(end.edges()[1].to).filter(is_private);
        match (again, end.writes()) {
            (Some(again), Some(next)) => {
                function.blocks[again].insts.insert(0, count(next, tested));
                vec![Inst::copy(copy, tested)]
            }
            (_, next) => {
                let counted = next.map(|next| count(next, copy));
                std::iter::once(Inst::copy(copy, tested)).chain(counted).collect()
            }
        }
    }

    /// An instruction, between the loads and the stores of its spilled operands.
    fn around_one(
        &mut self,
        function: &mut Function,
        mut inst: Inst,
        spilled: &FxHashMap<u32, Spilled>,
    ) -> Vec<Inst> {
        let home_of = |arg: Arg| arg.reg().and_then(|reg| Some((reg, spilled.get(&reg.value)?)));
        let store = |home: &Spilled, part: Reg, from: Arg| {
            let slot = home.slot.expect("what is written has a slot");
            Inst::copy(Reg { first: part.first, words: part.words, ..slot }, from)
        };
        let is_in_register = |arg: Arg| arg.reg().is_none_or(|reg| reg.file != File::Frame);
        if inst.code == Code::Copy && inst.args.iter().all(|&arg| is_in_register(arg)) {
            let instead = match (home_of(inst.args[0]), home_of(inst.args[1]), inst.args[0].reg()) {
                (Some((part, home)), None, _) => Some(store(home, part, inst.args[1])),
                (None, Some((part, home)), Some(to)) => home.load(to, part),
                _ => None,
            };
            if let Some(instead) = instead {
                return vec![instead];
            }
        }
        let (mut all, mut stores, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
        for position in 0..inst.args.len() {
            let Some((part, home)) = home_of(inst.args[position]) else { continue };
            let (role, whole) = (inst.role(position), function.values[part.index()]);
            let known =
                loaded.iter().find(|(it, _)| *it == part && role == Role::Read).map(|it| it.1);
            let mut short = known.unwrap_or_else(|| self.short_value(function, part));
            if role != Role::Write && known.is_none() {
                all.extend(home.load(short, part).or_else(|| {
                    let both = self.short_value(function, whole);
                    short = both.word(part.first.into());
                    home.load(both, whole)
                }));
                loaded.push((part, short));
            }
            if role != Role::Read {
                stores.push(store(home, part, short.into()));
            }
            *inst.args[position].reg_mut().expect("it is a value") = short;
        }
        all.into_iter().chain([inst]).chain(stores).collect()
    }
}
