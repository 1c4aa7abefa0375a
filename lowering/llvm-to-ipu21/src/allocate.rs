//! Gives each value its registers.
//!
//! Values choose in order of how densely they are used. Those that find no register are
//! [spilled](crate::spill), which leaves shorter values, and all choose again.

use crate::flow::Flow;
use crate::ir::{Arg, Code, File, Function, Inst, MZERO, Place, Reg, imm};
use crate::liveness::Liveness;
use crate::spill::Spiller;
use fixedbitset::FixedBitSet;
use ipu_isa::convention::FIRST_FRAME_WORD;
use ipu_isa::{Lane, Op, Operand, Thread, convention};
use itertools::Itertools;
use std::cmp::Reverse;
use std::ops::Range;

/// A register that has been idle for so many points holds nothing up.
const IDLE_ENOUGH: usize = 12;

/// The points at which each register is taken.
struct Registers<'r> {
    live: &'r Liveness,
    thread: Thread,
    taken: [Vec<FixedBitSet>; 3],
    /// For each value, its first register.
    chosen: Vec<Option<usize>>,
}

/// Gives the bytes of stack that the function needs.
pub(crate) fn allocate(function: &mut Function) -> u32 {
    let (flow, mut spiller) = (Flow::of(function), Spiller::default());
    loop {
        let live = Liveness::of(function);
        let mut registers = Registers {
            live: &live,
            thread: function.thread,
            taken: Default::default(),
            chosen: vec![None; function.values.len()],
        };
        let mut left_over = by_priority(function, &flow, &live, &spiller);
        left_over.retain(|&value| !registers.take_first_free(value));
        if left_over.is_empty() {
            registers.spread_out(function);
            let words = registers.taken[File::Frame as usize].len().next_multiple_of(2);
            rewrite(function, &registers.chosen);
            return 4 * (FIRST_FRAME_WORD + words) as u32;
        }
        spiller.spill(function, &flow, &left_over);
    }
}

fn by_priority(function: &Function, flow: &Flow, live: &Liveness, spiller: &Spiller) -> Vec<Reg> {
    let mut weights = vec![0; function.values.len()];
    let mut frequencies = Vec::new();
    for (index, block) in function.blocks.iter().enumerate() {
        let frequency = flow.frequency(index);
        frequencies.resize(live.blocks[index].end, frequency);
        for inst in &block.insts {
            inst.reads().for_each(|reg| weights[reg.index()] += frequency);
            // A constant that is spilled is only loaded again.
            let cost = if inst.place == Place::Constant { 1 } else { 2 * frequency };
            inst.writes().for_each(|reg| weights[reg.index()] += cost);
        }
        block.end.reads().for_each(|reg| weights[reg.index()] += 2 * frequency);
    }
    let used = function.values.iter().copied().filter(|value| weights[value.index()] > 0);
    let priority = |&value: &Reg| {
        // A register that is held in a loop is missed in every trip.
        let held = |word: &FixedBitSet| word.ones().map(|point| frequencies[point]).sum::<u64>();
        let length = live.of_reg(value).iter().map(held).max().unwrap_or(0);
        match spiller.can_spill(value) {
            true => (0, (weights[value.index()] << 24) / length.max(1)),
            false => (value.words, 0),
        }
    };
    used.sorted_by_cached_key(|value| Reverse(priority(value))).collect()
}

impl Registers<'_> {
    /// Single float registers are taken from the top, so that they break few pairs.
    fn candidates(&self, value: Reg) -> impl Iterator<Item = usize> + use<> {
        let words = usize::from(value.words);
        let Range { start, end } = match (value.file, self.thread) {
            (File::M, Thread::Supervisor) => convention::SUPERVISOR_SCRATCH,
            (File::M, Thread::Worker) => 0..12,
            (File::A, _) => 0..8,
            (File::Frame, _) => 0..usize::MAX,
        };
        let is_reversed = value.file == File::A && words == 1;
        (start..end)
            .step_by(words)
            .map(move |first| if is_reversed { end - 1 - first } else { first })
    }

    fn is_free(&self, value: Reg, first: usize) -> bool {
        let taken = self.taken[value.file as usize].iter().skip(first);
        taken.zip(self.live.of_reg(value)).all(|(taken, live)| taken.is_disjoint(live))
    }

    /// Takes the registers, or gives them back.
    fn toggle(&mut self, value: Reg, first: usize) {
        let taken = &mut self.taken[value.file as usize];
        let count = taken.len().max(first + usize::from(value.words));
        taken.resize_with(count, || FixedBitSet::with_capacity(self.live.points()));
        for (taken, live) in taken[first..].iter_mut().zip(self.live.of_reg(value)) {
            taken.symmetric_difference_with(live);
        }
        self.chosen[value.index()] = Some(first);
    }

    fn take_first_free(&mut self, value: Reg) -> bool {
        let first = self.candidates(value).find(|&first| self.is_free(value, first));
        first.map(|first| self.toggle(value, first)).is_some()
    }

    /// Packed tightly, a register is written again as soon as it is free, and then nothing can
    /// overlap. So each value of one block moves to where its neighbours are furthest away.
    fn spread_out(&mut self, function: &Function) {
        let live = self.live;
        let span = |value: Reg| {
            let words = live.of_reg(value).iter();
            let ends = words.flat_map(|word| word.minimum().into_iter().chain(word.maximum()));
            ends.minmax().into_option().map(|(first, last)| (first, last, value))
        };
        let values = function.values.iter().filter(|value| value.file != File::Frame);
        for (first, last, value) in values.copied().filter_map(span).sorted_by_key(|it| it.0) {
            let index = live.blocks.iter().position(|it| it.contains(&first) && it.contains(&last));
            let (Some(index), Some(old)) = (index, self.chosen[value.index()]) else { continue };
            let block = &live.blocks[index];
            let is_loop = function.blocks[index].end.edges().iter().any(|it| it.to == index);
            let trip = (block.len() / 2).min(2 * least_turns(&function.blocks[index].insts));
            self.toggle(value, old);
            let room = |&register: &usize| {
                let taken =
                    self.taken[value.file as usize].iter().skip(register).take(value.words.into());
                // In a loop, the end of the block comes before its start.
                let is_idle = |point: usize| {
                    taken
                        .clone()
                        .all(|taken| !taken[block.start + (point - block.start) % block.len()])
                };
                let reach = 1..=IDLE_ENOUGH.min(block.len());
                let before =
                    reach.clone().take_while(|back| is_idle(first + block.len() - back)).count();
                let after = reach.take_while(|ahead| is_idle(last + ahead)).count();
                // A register that is busy for longer than a trip may take keeps the next from starting.
                let busy = block.clone().filter(|&point| !is_idle(point)).chain([first, last]);
                let span = busy.minmax().into_option().map_or(0, |(first, last)| last - first);
                let excess = if is_loop { span.saturating_sub(trip) } else { 0 };
                (Reverse(excess), before.min(after), before + after, register == old)
            };
            let free = self.candidates(value).filter(|&register| self.is_free(value, register));
            self.toggle(value, free.max_by_key(room).unwrap_or(old));
        }
    }
}

/// Of the busier lane.
fn least_turns(insts: &[Inst]) -> usize {
    let is_aux = |inst: &&Inst| inst.op().is_some_and(|op| op.forms()[0].lane == Lane::Aux);
    let in_aux = insts.iter().filter(is_aux).count();
    in_aux.max(insts.len() - in_aux)
}

fn rewrite(function: &mut Function, chosen: &[Option<usize>]) {
    let number = |reg: Reg| chosen[reg.index()].expect("it is used") + usize::from(reg.first);
    let stack = Arg::Fixed(convention::stack(function.thread));
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if inst.code == Code::Copy {
            *inst = real_copy(inst.args[0], inst.args[1], stack, number);
        }
    }
    function.each_arg(|arg| {
        let Some(reg) = arg.reg() else { return };
        let first = number(reg) as u8;
        *arg = Arg::Fixed(match (*arg, reg.file, reg.words) {
            (Arg::Spread(_, 16), ..) => Operand::BroadcastLower(first),
            (Arg::Spread(..), ..) => Operand::Broadcast(first),
            (_, File::M, 1) => Operand::M(first),
            (_, File::M, _) => Operand::MPair(first),
            (.., 1) => Operand::A(first),
            (.., 2) => Operand::APair(first),
            _ => Operand::AQuad(first),
        });
    });
    for block in &mut function.blocks {
        block.insts.retain(|inst| inst.copied().is_none_or(|from| from != inst.args[0]));
    }
}

fn real_copy(to: Arg, from: Arg, stack: Arg, number: impl Fn(Reg) -> usize) -> Inst {
    let in_frame = |ops: [Op; 2], data: Arg, slot: Reg| {
        let (first, words) = (FIRST_FRAME_WORD + number(slot), slot.words);
        let args = [data, stack, MZERO, imm((first / usize::from(words)) as u32)];
        let place = Place::Frame { first: first as u8, words };
        Inst { place, ..Inst::new(Code::Op(ops[usize::from(words) - 1]), &args) }
    };
    match (to.reg().expect("a copy writes a value"), from.reg()) {
        (slot, _) if slot.file == File::Frame => in_frame([Op::St32, Op::St64], from, slot),
        (_, Some(slot)) if slot.file == File::Frame => in_frame([Op::Ld32, Op::Ld64], to, slot),
        (reg, _) if reg.words == 2 => {
            Inst::new(Code::Op(Op::Or64), &[to, from, Arg::Fixed(Operand::AZEROS)])
        }
        _ => Inst::new(Code::Op(Op::Or), &[to, from, imm(0)]),
    }
}

impl Inst {
    /// If it only copies a register, that register.
    pub fn copied(&self) -> Option<Arg> {
        let nothing = [imm(0), Arg::Fixed(Operand::AZEROS)];
        let copies =
            matches!(self.code, Code::Op(Op::Or | Op::Or64)) && nothing.contains(&self.args[2]);
        copies.then(|| self.args[1])
    }
}
