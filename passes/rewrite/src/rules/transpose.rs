//! Transposes sink towards the outputs, until they cancel or vanish into contractions.

use super::{fold::aligned, reshape::splits};
use crate::matching::{Expr, Match};
use ipu_nn::{Einsum, Op};
use ipu_ops::nn::{Reduce, Softmax};
use ipu_ops::{Definitions, OpDefinition};

pub fn identity(at: &Match) -> Option<Expr> {
    at.value("?x").filter(|_| at.permutation("?order").is_some_and(<[usize]>::is_sorted))
}

pub fn compose(at: &Match) -> Option<Expr> {
    let permutation = permuted(at.permutation("?first")?, at.permutation("?second")?);
    let permutation = with_unit_axes_in_order(&permutation, &at.result().shape);
    Some(Expr::op(Op::Transpose { permutation }, [at.value("?x")?]))
}

pub fn to_reshape(at: &Match) -> Option<Expr> {
    let (x, shape) = (at.value("?x")?, at.shape("?x")?);
    let keeps_order = at.permutation("?order")?.iter().filter(|&&axis| shape[axis] > 1).is_sorted();
    keeps_order.then(|| Expr::op(Op::Reshape { shape: at.result().shape.clone() }, [x]))
}

/// The first reshape merges axes, and the second splits them again.
pub fn between_reshapes(at: &Match) -> Option<Expr> {
    let Op::Reshape { shape: merged } = at.op("?merged")? else { return None };
    let split = splits(merged, at.shape("?x")?).into_iter().next()?;
    let axes = |&axis: &usize| {
        let first = split[..axis].concat().len();
        first..first + split[axis].len()
    };
    let permutation: Vec<_> = at.permutation("?order")?.iter().flat_map(axes).collect();
    if permuted(at.shape("?x")?, &permutation) != at.result().shape {
        return None;
    }
    let permutation = with_unit_axes_in_order(&permutation, &at.result().shape);
    Some(Expr::op(Op::Transpose { permutation }, [at.value("?x")?]))
}

pub fn past_elementwise(at: &Match) -> Option<Expr> {
    let (order, x) = (at.permutation("?order")?, at.facts("?x")?);
    // One that moves only unit axes is a reshape, and those move the other way.
    if x.known_ahead || order.iter().filter(|&&axis| x.ty.shape[axis] > 1).is_sorted() {
        return None;
    }
    let mut operands = vec![at.value("?x")?];
    if at.binds("?right") {
        operands.push(untransposed(at, "?right")?);
    } else if at.binds("?left") {
        operands.insert(0, untransposed(at, "?left")?);
    }
    Some(Expr::op(at.op("?order")?.clone(), [Expr::Op(at.arithmetic()?, operands)]))
}

/// `variable` as it would be before the transpose `?order`, if that takes no run-time op.
fn untransposed(at: &Match, variable: &str) -> Option<Expr> {
    let (transpose, order) = (at.op("?order")?, at.permutation("?order")?);
    if let Some(weight) = at.weight(variable) {
        return aligned(weight, at.shape(variable)?, order, &Vec::from_iter(0..order.len()));
    }
    let (_, operands) = at.ways(variable).find(|(op, _)| **op == *transpose)?;
    Some(Expr::Class(operands[0]))
}

pub fn past_rows(at: &Match) -> Option<Expr> {
    let order = at.permutation("?order")?;
    let rows = at.op("?rows")?;
    let softmax = rows.get().map(|&op: &Softmax| Softmax { axis: order[op.axis], ..op }.into_op());
    let reduce = rows.get().map(|&op: &Reduce| Reduce { axis: order[op.axis], ..op }.into_op());
    let op = softmax.or(reduce)?;
    Some(Expr::op(at.op("?order")?.clone(), [Expr::op(op, [at.value("?x")?])]))
}

pub fn into_operand(at: &Match) -> Option<Expr> {
    let axes = at.einsum("?axes")?;
    let before_transpose = |labels: &[u8], operand: &str, order: &str| {
        let mut before = labels.to_vec();
        if let Some(order) = at.permutation(order) {
            let order = with_unit_axes_in_order(order, &permuted(at.shape(operand)?, order));
            order.iter().zip(labels).for_each(|(&axis, &label)| before[axis] = label);
        }
        Some(before)
    };
    let lhs = before_transpose(axes.lhs(), "?x", "?x_order")?;
    contract(at, &lhs, &before_transpose(axes.rhs(), "?y", "?y_order")?, axes.result())
}

pub fn into_result(at: &Match) -> Option<Expr> {
    let axes = at.einsum("?axes")?;
    let order = with_unit_axes_in_order(at.permutation("?order")?, &at.result().shape);
    contract(at, axes.lhs(), axes.rhs(), &permuted(axes.result(), &order))
}

fn contract(at: &Match, lhs: &[u8], rhs: &[u8], result: &[u8]) -> Option<Expr> {
    let op = Op::contract(Einsum::new(lhs, rhs, result).ok()?);
    Some(Expr::op(op, [at.value("?x")?, at.value("?y")?]))
}

fn permuted<T: Copy>(items: &[T], permutation: &[usize]) -> Vec<T> {
    permutation.iter().map(|&axis| items[axis]).collect()
}

/// An equivalent permutation, for a result of `shape`. Without this, rules would
/// list every order of the unit axes.
fn with_unit_axes_in_order(permutation: &[usize], shape: &[usize]) -> Vec<usize> {
    let places: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] == 1).collect();
    let mut units = permuted(permutation, &places);
    units.sort_unstable();
    let mut ordered = permutation.to_vec();
    places.iter().zip(units).for_each(|(&place, axis)| ordered[place] = axis);
    ordered
}
