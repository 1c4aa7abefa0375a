//! Removes work that is not needed, or not needed in every trip.

use crate::flow::Flow;
use crate::ir::{End, Function, Inst, Reg};
use rustc_hash::FxHashMap;

/// Selection makes a value in each form that is free to make, and counts on this.
pub(crate) fn remove_unused(function: &mut Function) {
    let mut uses = function.use_counts();
    for block in function.blocks.iter_mut().rev() {
        let mut insts = std::mem::take(&mut block.insts);
        while let Some(inst) = insts.pop() {
            match inst.has_effect() || inst.writes().any(|reg| uses[reg.index()] > 0) {
                true => block.insts.push(inst),
                false => inst.reads().for_each(|reg| uses[reg.index()] -= 1),
            }
        }
        block.insts.reverse();
    }
}

/// Moves what a loop does not change to its preheader, from the innermost loop outwards.
/// The allocator moves back whatever finds no register.
pub(crate) fn hoist(function: &mut Function) {
    let flow = Flow::of(function);
    let mut defined_in = vec![0; function.values.len()];
    for (index, block) in function.blocks.iter().enumerate() {
        let written = block.insts.iter().flat_map(Inst::writes);
        written
            .chain(block.parameters.iter().copied())
            .for_each(|it| defined_in[it.index()] = index);
    }
    for one in flow.loops.iter().rev() {
        for block in one.blocks.ones().filter(|&block| flow.dominates(block, one.latch)) {
            // What lies between two trips costs a loop of one trip nothing.
            if block == one.latch && matches!(function.blocks[block].end, End::Jump(_)) {
                continue;
            }
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                let varies = |reg: Reg| one.blocks[defined_in[reg.index()]];
                let home =
                    if inst.is_pure() && !inst.reads().any(varies) { one.preheader } else { block };
                inst.writes().for_each(|reg| defined_in[reg.index()] = home);
                function.blocks[home].insts.push(inst);
            }
        }
    }
    merge_repeats(function);
    remove_unused(function);
}

/// Two blocks may have hoisted the same work to one.
fn merge_repeats(function: &mut Function) {
    let mut homes = function.values.clone();
    for block in &function.blocks {
        let mut known = FxHashMap::default();
        for inst in block.insts.iter().filter(|inst| inst.is_pure()) {
            let (mut key, result) = (inst.clone(), inst.args[0].reg().expect("it has a result"));
            key.args.remove(0);
            for reg in key.args.iter_mut().filter_map(|arg| arg.reg_mut()) {
                reg.value = homes[reg.index()].value;
            }
            homes[result.index()] =
                *known.entry((key, result.file, result.words)).or_insert(result);
        }
    }
    for block in &mut function.blocks {
        block.insts.retain(|inst| inst.writes().all(|reg| homes[reg.index()].value == reg.value));
    }
    function.rename(&homes);
}
