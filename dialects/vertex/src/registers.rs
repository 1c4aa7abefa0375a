//! Counts the registers that a function's code holds at once.
//!
//! Integers are counted in each loop that touches tile memory: its counters, and all that it
//! takes from outside. The outer loops' state can wait in the arguments. Floats and groups are
//! counted at every instruction. Constants take no register.

use crate::loops::{Flow, Loop, definitions};
use crate::syntax::{Function, Instruction, Operand, Type, Value};
use ipu_target::Registers;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

pub(crate) fn of(function: &Function) -> Registers {
    let flow = Flow::of(function).expect("the module has been checked");
    let needed = needed_values(function);
    let integers = flow.loops.iter().map(|one| integers(function, &flow, one, &needed));
    Registers { integer: integers.max().unwrap_or(0), float: floats(function, &flow) }
}

/// The values on which a store, a branch or another effect depends. A back end drops the rest,
/// such as the addresses of the operands that one pass does not read.
fn needed_values<'t>(function: &Function<'t>) -> HashSet<&'t str> {
    let (definitions, mut needed) = (definitions(function), HashSet::new());
    let mut waiting = function.instructions().filter(|it| it.result.is_none()).collect_vec();
    while let Some(instruction) = waiting.pop() {
        let names = instruction.operands().filter_map(Operand::local);
        waiting.extend(
            names
                .filter(|name| needed.insert(*name))
                .filter_map(|name| Some(definitions.get(name)?.1)),
        );
    }
    needed
}

fn integers(function: &Function, flow: &Flow, one: &Loop, needed: &HashSet<&str>) -> usize {
    let nested = flow.loops.iter().filter(|it| it.header != one.header && one.holds[it.header]);
    let blocks = || (0..function.blocks.len()).filter(|&block| one.holds[block]);
    let instructions = |block: usize| &function.blocks[block].instructions;
    let own = blocks().filter(|&block| !nested.clone().any(|it| it.holds[block]));
    let mut operands = own.flat_map(instructions).flat_map(Instruction::operands);
    if !operands.any(|operand| operand.ty == Type::TilePointer) {
        return 0;
    }
    let definitions = definitions(function);
    let is_from_outside = |name: &&str| definitions.get(name).is_none_or(|it| !one.holds[it.0]);
    // The header's start and bound become one count that runs down.
    let body = blocks().filter(|&block| block != one.header).flat_map(instructions);
    let body = body.filter(|it| it.result.is_none_or(|name| needed.contains(name)));
    let used = body.flat_map(Instruction::operands);
    let used = used.filter(|it| matches!(it.ty, Type::Scalar(_)) && !it.ty.is_float());
    1 + nested.count() + used.filter_map(Operand::local).filter(is_from_outside).unique().count()
}

/// A value is held from the instruction `from` until the instruction `until` reads it.
struct Life {
    from: usize,
    until: usize,
    /// For a loop's phi, when it is held again after the loop.
    again: Range<usize>,
    block: usize,
    registers: usize,
}

fn floats(function: &Function, flow: &Flow) -> usize {
    let (mut timeline, mut ends) = (Vec::new(), HashMap::new());
    for &block in &flow.order {
        timeline.extend(function.blocks[block].instructions.iter().map(|it| (block, it)));
        ends.insert(function.blocks[block].label, (block, timeline.len() - 1));
    }
    let (mut lives, mut uniform) = (HashMap::new(), HashSet::new());
    for (from, &(block, instruction)) in timeline.iter().enumerate() {
        let ty = instruction.ty;
        let Some(name) = instruction.result.filter(|_| ty.is_group() || ty.is_float()) else {
            continue;
        };
        // An instruction can broadcast one register to all lanes.
        let is_one = !ty.is_group() || is_uniform(instruction, &uniform);
        uniform.extend(is_one.then_some(name));
        let registers = if is_one { 1 } else { Registers::PER_VALUE };
        lives.insert(name, Life { from, until: from + 1, again: 0..0, block, registers });
    }
    let end_of = |one: &Loop| ends.values().filter(|it| one.holds[it.0]).map(|it| it.1).max();
    let loop_ends = flow.loops.iter().map(|one| (one, end_of(one).unwrap_or(0))).collect_vec();
    for (time, &(block, instruction)) in timeline.iter().enumerate() {
        for (place, operand) in instruction.operands().enumerate() {
            let Some(life) = operand.local().and_then(|name| lives.get_mut(name)) else { continue };
            // A phi reads its operand where the block that gives it ends.
            let giver = instruction.labels().nth(place).filter(|_| instruction.opcode == "phi");
            let (block, time) =
                giver.and_then(|label| ends.get(label)).map_or((block, time), |it| *it);
            let entered =
                loop_ends.iter().filter(|(one, _)| one.holds[block] && !one.holds[life.block]);
            let carried =
                loop_ends.iter().find(|(one, _)| one.header == life.block && !one.holds[block]);
            match carried {
                // After the loop, the last trip's value is in the phi's place.
                Some((_, end)) => life.again = *end..life.again.end.max(time),
                _ => life.until = entered.map(|it| it.1).fold(life.until.max(time), usize::max),
            }
        }
    }
    let mut held = vec![0; timeline.len()];
    for life in lives.into_values() {
        (life.from..life.until).chain(life.again).for_each(|time| held[time] += life.registers);
    }
    held.into_iter().max().unwrap_or(0)
}

fn is_uniform(instruction: &Instruction, uniform: &HashSet<&str>) -> bool {
    let is_same_in_all_lanes = |operand: &Operand| match &operand.value {
        Value::Local(name) => !operand.ty.is_group() || uniform.contains(name),
        Value::Lanes(lanes) => lanes.iter().all_equal(),
        _ => true,
    };
    match instruction.opcode {
        "load" | "phi" => false,
        "insertelement" => {
            matches!(instruction.operand(0).value, Value::Literal("undef" | "poison"))
        }
        _ => instruction.operands().all(is_same_in_all_lanes),
    }
}
