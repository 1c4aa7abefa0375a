//! An input that holds partial results, and is read as their sum.

use crate::arithmetic::Group;
use crate::emitter::{Emitter, alignment};
use crate::nest::Step;
use crate::walk::{INNER, WIDE_BYTES, Walk};
use inkwell::values::{BasicValueEnum, PointerValue};
use ipu_llvm_to_ipu21::WIDE_SUM;
use ipu_nn::{Binary, DType};

/// The operand that holds the terms.
pub(crate) const TERMS: usize = 1;

#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub dtype: DType,
    /// The place of their number among the call's extras. Their stride follows.
    pub extra: usize,
}

impl Terms {
    /// The step to the next trip's first term, from the end of this trip's.
    pub fn step<'c>(self, e: &Emitter<'c, '_>) -> Step<'c> {
        let moved = move |walk: &Walk| walk.extra(self.extra) * walk.extra(self.extra + 1);
        e.step_after("step_after_terms", TERMS, 1, moved)
    }

    /// Floats are added in f32 and rounded once, whatever is then done with the sum.
    /// Leaves `at` past the last term.
    pub fn sum<'c>(self, e: &Emitter<'c, '_>, at: &mut PointerValue<'c>) -> Group<'c> {
        let (dtype, unit) = (self.dtype, alignment(self.dtype, false));
        let last = e.argument("last_term", move |walk| walk.extra(self.extra) - 1);
        let step = e.argument("term_step", move |walk| walk.extra(self.extra + 1) / unit as i64);
        let in_accumulators = dtype == DType::F16;
        let mut total = Vec::new();
        match in_accumulators {
            true => e.clear_accumulators(),
            false => total.push(e.constant(dtype, 0.0).into()),
        }
        let (end, total) =
            e.trips(("term", last), (&[*at], &[(step, unit)]), total, |at, total| {
                let term = e.load_group(dtype, at[0]);
                if in_accumulators {
                    e.accumulate(term);
                }
                let add = |sum: &BasicValueEnum<'c>| {
                    e.binary(Binary::Add, dtype, sum.into_vector_value(), term).into()
                };
                total.iter().map(add).collect()
            });
        *at = end[0];
        total.first().map_or_else(|| e.accumulated_group(), |sum| sum.into_vector_value())
    }
}

/// The vertex that only adds f16 terms, and loads two groups of one at a time.
pub(crate) fn wide_sum(e: &Emitter, terms: Option<usize>) {
    const LOAD_BYTES: i64 = 2 * WIDE_BYTES as i64;
    e.on_workers(|e| {
        e.clear_accumulators();
        e.each_share_from_its_start(|first, last| {
            let trip = |walk: &Walk, operand| walk.team_size * walk.stride(INNER, operand);
            let steps = [
                terms.map_or_else(
                    || e.argument("middle_terms", |walk| walk.extra(0) - 2),
                    |it| e.int(it - 2),
                ),
                e.argument("term_step", |walk| walk.extra(1) / LOAD_BYTES),
                e.argument("step_from_last_term", move |walk| {
                    (trip(walk, TERMS) - (walk.extra(0) - 1) * walk.extra(1)) / LOAD_BYTES
                }),
                e.argument("store_step", move |walk| trip(walk, 0) / WIDE_BYTES as i64 - 1),
            ];
            let start = [first[0].into(), first[TERMS].into(), last.into()];
            e.call(WIDE_SUM, &[&start[..], &steps.map(Into::into)].concat());
        });
    });
}
