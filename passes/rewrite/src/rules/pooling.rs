//! Attention with one query and many keys, as in a pooling head. With the biases of its keys and values out of
//! the way, `reassociate` projects the query and the result instead of every token.

use super::fold::aligned;
use crate::matching::{Expr, Match};
use ipu_nn::{Binary, Einsum, Op};
use ipu_ops::Definitions;
use ipu_ops::nn::Softmax;

/// A bias of the keys adds the same to every score of a row, which softmax ignores. The shares of
/// a row sum to one, so a bias of the values can be added to the result.
pub fn bias(at: &Match) -> Option<Expr> {
    let (axes, softmax) = (at.einsum("?axes")?, at.op("?rows")?);
    let &Softmax { axis, masked: false } = softmax.get()? else { return None };
    let (bias, tokens) = (at.weight("?bias")?, at.value("?y")?);
    let product = |first| Expr::op(Op::contract(axes.clone()), [first, tokens]);
    let of_bias = |to: &[u8]| aligned(bias, at.shape("?bias")?, axes.rhs(), to);
    if at.shape("?y")?.len() != axes.rhs().len() {
        return None;
    }
    if at.binds("?query") {
        let key = &axes.result()[axis];
        let others: Vec<_> = axes.rhs().iter().copied().filter(|label| label != key).collect();
        of_bias(&others).filter(|_| !axes.lhs().contains(key))?;
        (has_one_row(axes, at.shape("?query")?) && at.result().shape[axis] > 1)
            .then_some(Expr::op(softmax.clone(), [product(at.value("?query")?)]))
    } else {
        let summed = axes.lhs().iter().filter(|label| !axes.result().contains(label));
        let bias = of_bias(axes.result()).filter(|_| summed.eq([&axes.lhs()[axis]]))?;
        let shares = Expr::op(softmax.clone(), [at.value("?scores")?]);
        (has_one_row(axes, at.shape("?scores")?) && at.shape("?scores")?[axis] > 1)
            .then(|| Expr::binary(Binary::Add, product(shares), bias))
    }
}

/// Whether the axes that only the left operand has are all of extent 1.
fn has_one_row(axes: &Einsum, lhs: &[usize]) -> bool {
    axes.lhs().iter().zip(lhs).all(|(label, &extent)| extent == 1 || axes.rhs().contains(label))
}
