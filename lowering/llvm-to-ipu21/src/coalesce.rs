//! Leaves SSA form. Whatever must share a register is first tied by a copy, and then as many copies
//! as possible are removed by giving both sides one name.

use crate::flow::Flow;
use crate::ir::{Arg, Code, End, File, Function, Inst, MZERO, Reg};
use crate::liveness::Liveness;
use ipu_isa::Op;
use itertools::Itertools;
use std::cmp::Reverse;

pub(crate) fn leave_ssa(function: &mut Function) {
    for block in 0..function.blocks.len() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let tied = tie(function, inst);
            function.blocks[block].insts.extend(tied);
        }
    }
    pass_by_copies(function);
    coalesce(function);
}

fn tie(function: &mut Function, inst: Inst) -> Vec<Inst> {
    let with = |op, args: &[Arg]| Inst { place: inst.place, ..Inst::new(Code::Op(op), args) };
    match (inst.code, &inst.args[..]) {
        (Code::Join, &[Arg::Reg(pair), low, high]) => {
            vec![Inst::copy(pair.word(0), low), Inst::copy(pair.word(1), high)]
        }
        (Code::Choose, &[to, condition, yes, no]) => {
            vec![Inst::copy(to, no), with(Op::Movz, &[to, condition, yes])]
        }
        (Code::Stepped(op @ Op::Stm32step), &[data, next, pointer, step]) => {
            vec![Inst::copy(next, pointer), with(op, &[data, next, step])]
        }
        (Code::Stepped(op), &[data, next, pointer, step]) => {
            vec![Inst::copy(next, pointer), with(op, &[data, MZERO, next, step])]
        }
        // Only memory leads from the integer registers to the float ones.
        (Code::Copy, &[Arg::Reg(to), from]) if to.file == File::A => {
            let slot = function.new_value(File::Frame, 1);
            vec![Inst::copy(slot, from), Inst::copy(to, slot)]
        }
        _ => vec![inst],
    }
}

/// Each parameter gets a value of its own to arrive in, as in Sreedhar's first method. So the
/// copies cannot disturb each other, and may stand before a branch that is not taken.
fn pass_by_copies(function: &mut Function) {
    let mut arrivals = Vec::new();
    for block in 0..function.blocks.len() {
        let parameters = std::mem::take(&mut function.blocks[block].parameters);
        let own = parameters.iter().map(|it| function.new_value(it.file, it.words)).collect_vec();
        let copies = parameters.iter().zip(&own).map(|(&to, &from)| Inst::copy(to, from));
        function.blocks[block].insts.splice(..0, copies);
        arrivals.push(own);
    }
    for block in &mut function.blocks {
        let mut counted = block.end.writes();
        for edge in block.end.edges_mut() {
            for (&arrival, passed) in arrivals[edge.to].iter().zip(edge.args.drain(..)) {
                match counted.is_some_and(|next| passed == next.into()) {
                    true => counted = Some(arrival),
                    false => block.insts.push(Inst::copy(arrival, passed)),
                }
            }
        }
        if let (End::CountDown { counter, next, .. }, Some(counted)) = (&mut block.end, counted) {
            block.insts.push(Inst::copy(counted, *counter));
            (*counter, *next) = (counted.into(), counted.into());
        }
    }
}

fn coalesce(function: &mut Function) {
    let (flow, mut live) = (Flow::of(function), Liveness::of(function));
    let mut homes = function.values.clone();
    let find = |homes: &[Reg], mut reg: Reg| {
        while homes[reg.index()].value != reg.value {
            let home = homes[reg.index()];
            (reg.value, reg.first) = (home.value, home.first + reg.first);
        }
        reg
    };
    let busiest_first = (0..function.blocks.len()).sorted_by_key(|&it| Reverse(flow.frequency(it)));
    let starts = live.blocks.iter().map(|points| points.start).collect_vec();
    let with_points =
        |block: usize| function.blocks[block].insts.iter().zip((starts[block] + 1..).step_by(2));
    for (inst, point) in busiest_first.flat_map(with_points) {
        let (Code::Copy, &[Arg::Reg(to), Arg::Reg(from)]) = (inst.code, &inst.args[..]) else {
            continue;
        };
        let (to, from) = (find(&homes, to), find(&homes, from));
        let is_whole = |reg: Reg| function.values[reg.index()] == reg;
        let (into, part) = if is_whole(from) { (to, from) } else { (from, to) };
        if to.file == from.file
            && to.value != from.value
            && is_whole(part)
            && live.merge(into, part, point)
        {
            homes[part.index()] = into;
        }
    }
    let homes = function.values.iter().map(|&value| find(&homes, value)).collect_vec();
    function.rename(&homes);
    for block in &mut function.blocks {
        block.insts.retain(|inst| inst.code != Code::Copy || inst.args[0] != inst.args[1]);
    }
}
