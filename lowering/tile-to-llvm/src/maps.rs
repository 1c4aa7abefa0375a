//! The vertices that evaluate an expression for each group.

use crate::emitter::{Emitter, alignment};
use crate::nest::Pointers;
use crate::terms::{TERMS, Terms};
use crate::walk::{INNER, WIDE_BYTES, Walk};
use inkwell::values::{IntValue, PointerValue};
use ipu_llvm_to_ipu21::{PACED_CAST, WIDE_CAST, paced_steps};
use ipu_tile::Expr;

/// With `terms`, input 0 holds partial results.
pub(crate) fn map(e: &Emitter, expr: &Expr, terms: Option<Terms>) {
    e.on_workers(|e| {
        e.prepare_f8(&e.conversions_in(expr));
        e.each_share(e.operands().len(), |first, last| groups(e, expr, terms, &first, last));
    });
}

fn groups<'c>(
    e: &Emitter<'c, '_>,
    expr: &Expr,
    terms: Option<Terms>,
    first: &[PointerValue<'c>],
    last: IntValue<'c>,
) -> Pointers<'c> {
    let step = |(operand, (dtype, is_single))| match terms {
        Some(terms) if operand == TERMS => terms.step(e),
        _ => e.step(operand, alignment(dtype, is_single)),
    };
    let steps: Vec<_> = e.vertex.kernel.operands().into_iter().enumerate().map(step).collect();
    e.plain_trips(last, (first, &steps), |at| {
        let mut loaded = vec![None; at.len() - 1];
        if let Some(terms) = terms {
            loaded[0] = Some(terms.sum(e, &mut at[TERMS]));
        }
        e.store_group(expr.dtype(), at[0], e.evaluate(expr, &at[1..], &mut loaded));
    })
}

/// A cast to f8 that takes two groups a trip, where the call's strides allow that.
pub(crate) fn cast_to_f8(e: &Emitter, expr: &Expr, is_paced: bool) {
    e.on_workers(|e| {
        e.prepare_f8(&e.conversions_in(expr));
        e.each_share_from_its_start(|first, last| {
            let pairs = || {
                let step = |walk: &Walk, operand| {
                    walk.team_size * walk.stride(INNER, operand) / WIDE_BYTES as i64
                };
                let load_step = e.argument("load_step", move |walk| step(walk, 1));
                let (name, steps) = match is_paced {
                    false => (WIDE_CAST, e.step(0, WIDE_BYTES).0),
                    true => (
                        PACED_CAST,
                        e.argument("paced_steps", move |walk| {
                            paced_steps(step(walk, 1) as u32, step(walk, 0) as u32).into()
                        }),
                    ),
                };
                let [to, from] = [first[0].into(), first[1].into()];
                e.call(name, &[to, from, last.into(), load_step.into(), steps.into()]);
            };
            e.branch(
                e.is_joined(),
                ("pairs", pairs),
                ("groups", || drop(groups(e, expr, None, first, last))),
            );
        });
    });
}
