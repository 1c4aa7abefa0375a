//! If, Loop and Scan. A program for the chip is straight, so a branch that depends on data runs
//! both ways, and a loop is unrolled here; the planner rolls it again.

use super::Results;
use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::call::{Call, missing, resolve_axis};
use crate::scope::Typed;
use ipu_nn::{Binary, DType, MAX_TRIPS, NodeId};
use ipu_ops::check_unrolled;
use itertools::Itertools;

/// A bool of one element, as a scalar, and its value if that is known ahead.
fn truth(builder: &mut Builder, condition: &Typed) -> Fallible<(NodeId, Option<bool>)> {
    let scalar = builder.reshape(condition.value.node("the condition")?, [])?;
    let scalar = builder.cast(scalar, DType::Bool)?;
    Ok((scalar, builder.evaluate(scalar)?.map(|it| it.to_i64() != [0])))
}

fn chosen(builder: &mut Builder, condition: NodeId, [yes, no]: [&Typed; 2]) -> Fallible<Typed> {
    let types = [yes, no].map(|it| it.value.ty(builder));
    if types[0] != types[1] || yes.grows() || no.grows() {
        return Err(format!(
            "a shape that depends on data is not supported: one result is {} or {}",
            types[0], types[1]
        ));
    }
    let (&Value::Node(a), &Value::Node(b)) = (&yes.value, &no.value) else {
        return Ok(yes.clone());
    };
    Ok(Typed::new(builder.select(condition, a, b)?, yes.foreign))
}

pub fn branch(builder: &mut Builder, call: &mut Call) -> Results {
    let (condition, known) = truth(builder, &call.typed(0).ok_or_else(|| missing(0))?)?;
    let names = ["then_branch", "else_branch"];
    names.into_iter().for_each(|name| call.ignore(name));
    let results = match known {
        Some(holds) => call.body(builder, names[usize::from(!holds)], Vec::new())?,
        None => {
            let [yes, no] = names.map(|name| call.body(builder, name, Vec::new()));
            yes?.iter()
                .zip(&no?)
                .map(|(yes, no)| chosen(builder, condition, [yes, no]))
                .try_collect()?
        }
    };
    call.give(results)
}

/// What the trips have given for one result, along a new axis.
fn stacked(builder: &mut Builder, parts: &[Typed], axis: i64) -> Fallible<Typed> {
    let first = parts
        .first()
        .filter(|it| !it.grows())
        .ok_or("a result of no trips, or one that grows, is not supported")?;
    let axis = resolve_axis(axis, first.value.ty(builder).rank() + 1)?;
    let nodes: Vec<_> = parts.iter().map(|it| it.value.node("a trip's result")).try_collect()?;
    Ok(Typed::new(builder.stack(&nodes, axis)?, first.foreign))
}

fn operands(call: &mut Call, indices: std::ops::Range<usize>) -> Fallible<Vec<Typed>> {
    indices.map(|index| call.typed(index).ok_or_else(|| missing(index))).collect()
}

/// Runs a body. Gives its first `carried` results, and adds each of the others to its list.
fn trip(
    builder: &mut Builder,
    call: &mut Call,
    arguments: Vec<Typed>,
    carried: usize,
    lists: &mut [Vec<Typed>],
) -> Fallible<Vec<Typed>> {
    let mut results = call.body(builder, "body", arguments)?;
    check_unrolled(&builder.graph, 0)?;
    if results.len() < carried + lists.len() {
        return Err(format!(
            "the body gives {} results, not {}",
            results.len(),
            carried + lists.len()
        ));
    }
    lists.iter_mut().zip(results.split_off(carried)).for_each(|(list, own)| list.push(own));
    Ok(results)
}

pub fn counted_loop(builder: &mut Builder, call: &mut Call) -> Results {
    let bound = call.known_scalar(builder, 0)?.map(|it| it.to_i64()[0]);
    let (given, always) = (call.typed(1), Typed::from(builder.integer(DType::Bool, 1)?));
    let mut condition = given.clone().unwrap_or(always.clone());
    let mut values = operands(call, 2..call.operand_count())?;
    let mut lists = vec![Vec::new(); call.result_count().saturating_sub(values.len())];
    call.ignore("body");
    for number in 0..bound.unwrap_or(i64::MAX) {
        let (goes_on, known) = truth(builder, &condition)?;
        match known {
            Some(false) => break,
            None if bound.is_none() || !lists.is_empty() => {
                return Err("a number of trips that depends on data is not supported, unless there is a static bound and no scan output".into());
            }
            _ if number == MAX_TRIPS as i64
                || known.is_none() && bound > Some(MAX_TRIPS as i64) =>
            {
                return Err(format!("more than {MAX_TRIPS} trips are not supported"));
            }
            _ => {}
        }
        let arguments =
            [vec![builder.integer(DType::I64, number)?.into(), condition], values.clone()].concat();
        let mut next = trip(builder, call, arguments, 1 + values.len(), &mut lists)?;
        // With no condition among its operands, the loop takes no notice of its body's.
        condition = Some(next.remove(0)).filter(|_| given.is_some()).unwrap_or(always.clone());
        if known.is_none() {
            next = next
                .iter()
                .zip(&values)
                .map(|(new, old)| chosen(builder, goes_on, [new, old]))
                .try_collect()?;
            condition = builder
                .binary(Binary::Min, goes_on, condition.value.node("the condition")?)?
                .into();
        }
        values = next;
    }
    for list in &lists {
        values.push(stacked(builder, list, 0)?);
    }
    call.give(values)
}

pub fn scan(builder: &mut Builder, call: &mut Call) -> Results {
    let count = call.count("num_scan_inputs")?;
    let carried = call.operand_count().checked_sub(count).ok_or("has too few operands")?;
    let (mut values, mut lists) = (
        operands(call, 0..carried)?,
        vec![Vec::new(); call.result_count().saturating_sub(carried)],
    );
    let mut list = |name, length: usize| match call.ints(name)? {
        Some(given) if given.len() < length => Err(format!("{name} needs {length} numbers")),
        given => Ok(given.unwrap_or(vec![0; length])),
    };
    let (axes, reversals) =
        (list("scan_input_axes", count)?, list("scan_input_directions", count)?);
    let (result_axes, result_reversals) =
        (list("scan_output_axes", lists.len())?, list("scan_output_directions", lists.len())?);
    let mut sequences = Vec::new();
    for (sequence, axis) in operands(call, carried..carried + count)?.into_iter().zip(axes) {
        let x = sequence.value.node("a sequence")?;
        sequences.push((x, resolve_axis(axis, builder.ty(x).rank())?, sequence));
    }
    let lengths = sequences
        .iter()
        .map(|(x, axis, own)| Some(builder.shape(*x)[*axis]).filter(|_| !own.grows()));
    let trips = lengths.dedup().exactly_one().ok().flatten().filter(|&it| it <= MAX_TRIPS);
    let trips = trips.ok_or_else(|| {
        format!("needs sequences of one fixed length, which is at most {MAX_TRIPS}")
    })?;
    for number in 0..trips {
        for ((x, axis, own), &is_reversed) in sequences.iter().zip(&reversals) {
            let index = if is_reversed != 0 { trips - 1 - number } else { number };
            values.push(Typed::new(builder.at_index(*x, *axis, index)?, own.foreign));
        }
        values = trip(builder, call, values, carried, &mut lists)?;
    }
    for (mut list, (axis, is_reversed)) in
        lists.into_iter().zip(result_axes.into_iter().zip(result_reversals))
    {
        if is_reversed != 0 {
            list.reverse();
        }
        values.push(stacked(builder, &list, axis)?);
    }
    call.give(values)
}
