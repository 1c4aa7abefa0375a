//! Folds a loop's bookkeeping into other instructions: a load or a store steps its own pointer,
//! and a branch its own counter.

use crate::flow::Flow;
use crate::ir::{Arg, Block, Code, End, File, Function, Inst, MZERO, Place, imm};
use ipu_isa::Op;

pub(crate) fn step(function: &mut Function) {
    for block in &mut function.blocks {
        while let Some(at) = block.insts.iter().position(|inst| inst.code == Code::Index) {
            if fuse(block, at).is_none() {
                let sum = &mut block.insts[at];
                *sum = Inst::new(Code::Op(Op::Add), &sum.args[..3]);
            }
        }
    }
    count_down(function);
}

/// Gives the `Index` at `at` to the last access of the block that goes straight through its pointer.
fn fuse(block: &mut Block, at: usize) -> Option<()> {
    let [next, pointer, _, index, unit] = block.insts[at].args[..] else { return None };
    let is_through = |inst: &Inst| {
        matches!((inst.code, inst.place), (Code::Op(_), Place::Data { .. }))
            && inst.args[1] == pointer
    };
    let access = block.insts.iter().rposition(|inst| is_through(inst) && inst.args[3] == imm(0))?;
    let inst = &block.insts[access];
    let Place::Data { bytes, .. } = inst.place else { return None };
    let step = match index.constant() {
        Some(offset) => {
            let steps = i8::try_from(offset as i32 / bytes).ok();
            imm(steps.filter(|_| offset as i32 % bytes == 0)? as u32)
        }
        None => Some(index).filter(|_| unit == imm(bytes as u32))?,
    };
    let is_integer =
        inst.args[0].reg().is_some_and(|reg| reg.file == File::M) || inst.args[0] == MZERO;
    let op = match inst.op()? {
        Op::St32 if is_integer && step.constant().is_none() => Op::Stm32step,
        op => format!("{op}step").parse().ok()?,
    };
    let (pointer_reg, next_reg) = (pointer.reg()?, next.reg()?);
    let reads = |inst: &Inst, reg| inst.reads().any(|it| it == reg);
    if block.insts[..=access].iter().any(|inst| reads(inst, next_reg)) {
        return None;
    }
    // Its other loads, and the step, have to come first.
    let mut early = Vec::new();
    for (later, other) in block.insts.iter().enumerate().skip(access + 1).filter(|it| it.0 != at) {
        let can_move = || match other.place {
            Place::Constant => true,
            _ => {
                is_through(other)
                    && !other.stores()
                    && !block.insts[access..later].iter().any(|it| it.conflicts_with(other))
            }
        };
        if reads(other, pointer_reg) || other.writes().any(|reg| step == reg.into()) {
            can_move().then(|| early.push(later))?;
        }
    }
    let stepped = Inst {
        code: Code::Stepped(op),
        args: [inst.args[0], next, pointer, step][..].into(),
        place: inst.place,
    };
    let old = std::mem::take(&mut block.insts);
    for (position, inst) in old.iter().enumerate() {
        if position == access {
            block.insts.extend(early.iter().map(|&it| old[it].clone()).chain([stepped.clone()]));
        } else if position != at && !early.contains(&position) {
            block.insts.push(inst.clone());
        }
    }
    Some(())
}

/// Finds loops that end when a counter is zero, and otherwise take 1 from it.
fn count_down(function: &mut Function) {
    let (flow, uses) = (Flow::of(function), function.use_counts());
    for one in &flow.loops {
        let back = function.blocks[one.latch].end.edges().iter().find(|edge| edge.to == one.header);
        let passed = back.expect("a latch goes to its header").args.clone();
        for (counter, next) in
            function.blocks[one.header].parameters.clone().into_iter().zip(passed)
        {
            let decrement = Inst::new(Code::Op(Op::Add), &[next, Arg::Reg(counter), imm(u32::MAX)]);
            let tests_it = |&block: &usize| match &function.blocks[block].end {
                End::Branch(tested, [zero, _]) => *tested == counter.into() && !one.blocks[zero.to],
                _ => false,
            };
            let test = one.blocks.ones().find(tests_it).filter(|&it| flow.dominates(it, one.latch));
            let home = one.blocks.ones().find(|&it| function.blocks[it].insts.contains(&decrement));
            let is_private = next.reg().is_some_and(|reg| uses[reg.index()] == 1);
            if let (Some(test), Some(home), true) = (test, home, is_private) {
                function.blocks[home].insts.retain(|inst| *inst != decrement);
                let end = &mut function.blocks[test].end;
                let edges = [0, 1].map(|edge| end.edges()[edge].clone());
                *end = End::CountDown { counter: counter.into(), next, edges };
            }
        }
    }
}
