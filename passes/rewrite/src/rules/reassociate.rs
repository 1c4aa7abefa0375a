//! A product of three tensors, in another order.
//!
//! Only an order with less work and no larger temporary is added, which keeps the e-graph small.

use crate::matching::{Expr, Match};
use crate::term::Facts;
use ipu_nn::{Einsum, Op};
use std::collections::HashMap;

/// Takes the labels that only the inner product has clear of the outer one's.
const INNER_LABELS: u8 = 128;

struct Factor<'a> {
    value: Expr,
    facts: &'a Facts,
    labels: Vec<u8>,
}

pub fn products(at: &Match) -> Option<Vec<Expr>> {
    let (inner, outer) = (at.einsum("?inner")?, at.einsum("?outer")?);
    let (third, between, labels) = match at.binds("?right") {
        true => ("?right", outer.lhs(), outer.rhs()),
        false => ("?left", outer.rhs(), outer.lhs()),
    };
    let relabel = |labels: &[u8]| {
        let label = |own: &u8| match inner.result().iter().position(|it| it == own) {
            Some(axis) => between[axis],
            None => own + INNER_LABELS,
        };
        labels.iter().map(label).collect()
    };
    let factor = |name: &str, labels| {
        Some(Factor { value: at.value(name)?, facts: at.facts(name)?, labels })
    };
    let [a, b] = [factor("?x", relabel(inner.lhs()))?, factor("?y", relabel(inner.rhs()))?];
    let c = factor(third, labels.to_vec())?;
    // Weights join one at a time. Otherwise a chain of them would be bracketed in every way.
    if (a.facts.known_ahead && b.facts.known_ahead) || (c.facts.known_ahead && at.is_product(third))
    {
        return None;
    }

    let axes = [&a, &b, &c].into_iter().flat_map(|it| it.labels.iter().zip(&it.facts.ty.shape));
    let extents: HashMap<u8, usize> = axes.map(|(&label, &extent)| (label, extent)).collect();
    let size = |labels: &[u8]| labels.iter().map(|it| extents[it] as f64).product::<f64>();
    let work = |a: &[u8], b: &[u8]| size(&union(a, b));
    let work_before = work(&a.labels, &b.labels) + work(between, &c.labels);

    let regroup = |(outside, inside): (&Factor, &Factor)| {
        let mut kept = union(&inside.labels, &c.labels);
        kept.retain(|label| outside.labels.contains(label) || outer.result().contains(label));
        let (inner_work, room) = match inside.facts.known_ahead && c.facts.known_ahead {
            true => (0.0, size(&inside.labels) + size(&c.labels)),
            false => (work(&inside.labels, &c.labels), size(between)),
        };
        if size(&kept) > room || inner_work + work(&outside.labels, &kept) >= work_before {
            return None;
        }
        let contract = |axes, operands| Expr::op(Op::contract(axes), operands);
        let first = Einsum::new(&inside.labels, &c.labels, &kept).ok()?;
        let first = contract(first, [inside.value.clone(), c.value.clone()]);
        let second = Einsum::new(&outside.labels, &kept, outer.result()).ok()?;
        Some(contract(second, [outside.value.clone(), first]))
    };
    Some([(&a, &b), (&b, &a)].into_iter().filter_map(regroup).collect())
}

fn union(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().chain(b.iter().filter(|label| !a.contains(label))).copied().collect()
}
