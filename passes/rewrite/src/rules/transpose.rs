//! Transposes cancel, or vanish into contractions.

use crate::matching::{Expr, Match};
use ipu_nn::{Einsum, Op};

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

pub fn past_scale(at: &Match) -> Option<Expr> {
    let scale = at.facts("?scale")?;
    if scale.ty.elements() > 1 || !scale.known_ahead {
        return None;
    }
    let scaled = Expr::op(at.arithmetic()?, [at.value("?x")?, at.value("?scale")?]);
    Some(Expr::op(at.op("?order")?.clone(), [scaled]))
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
    let op = Op::Contract { axes: Einsum::new(lhs, rhs, result).ok()?, partials: None };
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
