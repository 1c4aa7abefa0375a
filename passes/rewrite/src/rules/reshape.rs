//! Reshapes move towards the inputs, until they cancel or reach a weight.
//!
//! No rule makes two run-time reshapes out of one, which keeps the e-graph small.

use crate::matching::{Expr, Match};
use ipu_nn::{Einsum, Op, broadcast_shapes};
use ipu_ops::{Definitions, OpDefinition, nn::Reduce, nn::Softmax};

/// For each axis of one shape, the extents that it is split into.
type Split<'a> = Vec<&'a [usize]>;

pub fn compose(at: &Match) -> Option<Expr> {
    Some(Expr::op(at.op("?second")?.clone(), [at.value("?x")?]))
}

pub fn before_elementwise(at: &Match) -> Option<Expr> {
    let from = broadcast_shapes(at.shape("?x")?, at.shape("?y").unwrap_or_default())?;
    let mut operands = Vec::new();
    let mut run_time_reshapes = 0;
    for variable in ["?x", "?y"].into_iter().filter(|variable| at.binds(variable)) {
        let shape = reshaped_broadcast(at.shape(variable)?, &from, &at.result().shape)?;
        let (operand, runs) = at.reshaped(variable, &shape)?;
        operands.push(operand);
        run_time_reshapes += usize::from(runs);
    }
    (run_time_reshapes <= 1).then_some(Expr::Op(at.arithmetic()?, operands))
}

pub fn before_softmax(at: &Match) -> Option<Expr> {
    let (from, to, softmax) =
        (at.shape("?x")?, &at.result().shape, at.op("?rows")?.get::<Softmax>()?);
    if softmax.axis + 1 != from.len() || from.last() != to.last() {
        return None;
    }
    let op = Softmax { axis: to.len() - 1, ..*softmax }.into_op();
    Some(Expr::op(op, [at.reshaped("?x", to)?.0]))
}

pub fn past_reduction(at: &Match) -> Option<Expr> {
    let (Op::Reshape { shape }, from) = (at.op("?shape")?, at.shape("?x")?) else { return None };
    let &Reduce { kind, axis } = at.op("?rows")?.get()?;
    let long = |shape: &[usize]| (0..shape.len()).filter(|&it| shape[it] > 1).collect::<Vec<_>>();
    let (before, after) = (long(from), long(shape));
    let are_alike = before.iter().map(|&it| from[it]).eq(after.iter().map(|&it| shape[it]));
    let axis = before[after.iter().position(|&it| it == axis).filter(|_| are_alike)?];
    let terms = match at.shape("?y") {
        None => at.value("?x")?,
        Some(other) if other == from => {
            Expr::binary(ipu_nn::Binary::Mul, at.value("?x")?, at.value("?y")?)
        }
        Some(_) => return None,
    };
    let reduced = Expr::op(Reduce { kind, axis }.into_op(), [terms]);
    Some(Expr::op(Op::Reshape { shape: at.result().shape.clone() }, [reduced]))
}

/// The shape that broadcasts to `to` just as `operand` does to `from`, if there is one.
fn reshaped_broadcast(operand: &[usize], from: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    if operand == from {
        return Some(to.to_vec());
    }
    // Neighbouring axes that are all broadcast, or all not, can be regrouped freely.
    let mut runs: Vec<(bool, usize)> = Vec::new();
    let own_extents = operand.iter().rev().chain(std::iter::repeat(&1));
    for (&extent, &own) in from.iter().rev().zip(own_extents).filter(|(extent, _)| **extent > 1) {
        match runs.last_mut() {
            Some((is_broadcast, length)) if *is_broadcast == (own == 1) => *length *= extent,
            _ => runs.push((own == 1, extent)),
        }
    }
    let mut shape = Vec::new();
    for &extent in to {
        runs.pop_if(|(_, length)| *length == 1);
        shape.push(match runs.last_mut() {
            _ if extent == 1 => 1,
            Some((is_broadcast, length)) if length.is_multiple_of(extent) => {
                *length /= extent;
                if *is_broadcast { 1 } else { extent }
            }
            _ => return None,
        });
    }
    Some(shape.into_iter().skip_while(|&extent| extent == 1).collect())
}

pub fn into_result(at: &Match) -> Option<Vec<Expr>> {
    let axes = at.einsum("?axes")?;
    let types = [&at.facts("?x")?.ty, &at.facts("?y")?.ty];
    let shapes = types.map(|ty| &ty.shape[..]);
    let product = at.op("?axes")?.result_type(&types).ok()?;
    let mut splits = splits(&product.shape, &at.result().shape);
    splits.extend(without_unit_axes(&product.shape, &at.result().shape));
    let first_with = |run_time_reshapes| {
        let mut splits = splits.iter();
        splits.find_map(|it| split_contraction(at, shapes, axes.result(), it, run_time_reshapes))
    };
    // A reshape of an operand is worth a try too, since it may cancel further up.
    Some([0, 1].into_iter().filter_map(first_with).collect())
}

pub fn into_operand(at: &Match) -> Option<Expr> {
    let axes = at.einsum("?axes")?;
    let (shapes, labels, merged, source) = match (at.op("?x_shape"), at.op("?y_shape")) {
        (Some(Op::Reshape { shape }), _) => ([shape, at.shape("?y")?], axes.lhs(), shape, "?x"),
        (_, Some(Op::Reshape { shape })) => ([at.shape("?x")?, shape], axes.rhs(), shape, "?y"),
        _ => return None,
    };
    let keeps_result = |split: &&Split| {
        (labels.iter().zip(*split))
            .all(|(it, parts)| parts.len() == 1 || !axes.result().contains(it))
    };
    let splits = splits(merged, at.shape(source)?);
    split_contraction(at, shapes, labels, splits.iter().find(keeps_result)?, 0)
}

/// The matched contraction of operands of `shapes`, with each of `labels` split,
/// if that takes just so many new reshapes at run time.
fn split_contraction(
    at: &Match,
    shapes: [&[usize]; 2],
    labels: &[u8],
    split: &Split,
    run_time_reshapes: usize,
) -> Option<Expr> {
    let axes = at.einsum("?axes")?;
    let parts =
        |label: u8| labels.iter().position(|&it| it == label).map(|axis| (axis, split[axis]));
    // The new labels number the split shape's axes, and so lie below the letters.
    let relabel = |old: &[u8]| -> Vec<u8> {
        let new_labels = |&label: &u8| match parts(label) {
            Some((axis, extents)) => {
                let first = split[..axis].concat().len() as u8;
                first..first + extents.len() as u8
            }
            None => label..label + 1,
        };
        old.iter().flat_map(new_labels).collect()
    };
    let operand = |variable: &str, old: &[u8], shape: &[usize]| {
        let extents = old.iter().zip(shape.chunks(1));
        let extents = extents.flat_map(|(&label, whole)| parts(label).map_or(whole, |it| it.1));
        at.reshaped(variable, &extents.copied().collect::<Vec<_>>())
    };
    let (x, x_runs) = operand("?x", axes.lhs(), shapes[0])?;
    let (y, y_runs) = operand("?y", axes.rhs(), shapes[1])?;
    let [lhs, rhs, result] = [axes.lhs(), axes.rhs(), axes.result()].map(relabel);
    let op = Op::contract(Einsum::new(&lhs, &rhs, &result).ok()?);
    (usize::from(x_runs) + usize::from(y_runs) == run_time_reshapes).then(|| Expr::op(op, [x, y]))
}

/// The split that drops every unit axis of `coarse`. Dropping only some would never end, since
/// other splits add them.
fn without_unit_axes<'a>(coarse: &[usize], fine: &'a [usize]) -> Option<Split<'a>> {
    if !coarse.contains(&1) || fine.contains(&1) {
        return None;
    }
    let others: Vec<_> = coarse.iter().copied().filter(|&extent| extent > 1).collect();
    let mut parts = splits(&others, fine).pop()?.into_iter();
    coarse.iter().map(|&extent| if extent == 1 { Some(&[][..]) } else { parts.next() }).collect()
}

/// The ways to get `fine` by splitting each axis of `coarse` into one or more.
/// There are several only where a unit axis could go to either side.
pub fn splits<'a>(coarse: &[usize], fine: &'a [usize]) -> Vec<Split<'a>> {
    let Some((&extent, others)) = coarse.split_first() else {
        return if fine.is_empty() { vec![Vec::new()] } else { Vec::new() };
    };
    let cuts = (1..=fine.len()).rev().map(|count| fine.split_at(count));
    cuts.filter(|(first, _)| first.iter().product::<usize>() == extent)
        .flat_map(|(first, rest)| {
            splits(others, rest).into_iter().map(move |split| [vec![first], split].concat())
        })
        .collect()
}
