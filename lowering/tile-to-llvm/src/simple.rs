//! The vertices whose loops have one plain body.

use crate::emitter::{Built, Emitter};
use crate::nest::Nest;
use inkwell::{IntPredicate, values::BasicValueEnum};
use ipu_nn::{Binary, DType};
use ipu_tile::{Expr, shuffle_unit};

/// The supervisor steps through the panels; the AMP block loads each and fans its rows out.
pub(crate) fn amp(e: &Emitter, dtype: DType) {
    let nest = Nest::read(e);
    let (rows, continues) = (nest.extra(0, "rows"), nest.extra(1, "continues"));
    let scale = dtype.is_f8().then(|| nest.extra(2, "scale"));
    nest.all(|at, depth| {
        let accumulate = e.compare(IntPredicate::NE, e.add(depth, continues), e.int(0));
        let [sums, streamed, panel] = [0, 1, 2].map(|operand| e.at(at[operand]).into());
        let mut arguments = vec![sums, streamed, panel, rows.into(), accumulate.into()];
        arguments.extend(scale.map(BasicValueEnum::from));
        e.call(&format!("ipu.amp.{dtype}"), None, &arguments);
    });
}

pub(crate) fn map(e: &Emitter, expr: &Expr) {
    e.on_workers(None, |e, _, worker| {
        Nest::read(e).share(worker, 1, |at| e.store_group(at[0], e.evaluate(expr, &at[1..])));
    });
}

/// Floats are added in f32, and rounded once.
pub(crate) fn sum(e: &Emitter, dtype: DType) {
    let wide = if dtype.is_float() { DType::F32 } else { dtype };
    e.on_workers(None, |e, _, worker| {
        let nest = Nest::read(e);
        let (terms, stride) = (nest.extra(0, "terms"), nest.extra(1, "term_stride"));
        nest.share(worker, 1, |at| {
            let term = |address| e.cast(e.load_group(dtype, address), dtype, wide);
            let total = e.fold(e.int(1)..terms, Some(term(at[1])), |index, total| {
                total.map(|total| {
                    e.binary(Binary::Add, wide, total, term(e.advance(at[1], index, stride)))
                })
            });
            total.into_iter().for_each(|total| e.store_group(at[0], e.cast(total, wide, dtype)));
        });
    });
}

pub(crate) fn lookup(e: &Emitter, table: DType, index_type: DType) {
    e.on_workers(None, |e, _, worker| {
        let (b, nest) = (&e.builder, Nest::read(e));
        let [first, here, all, stride] =
            [(0, "first_row"), (1, "rows_here"), (2, "rows"), (3, "row_stride")]
                .map(|(index, name)| nest.extra(index, name));
        let widen =
            |value| b.build_int_s_extend_or_bit_cast(value, e.context.i64_type(), "").built();
        nest.share(worker, 1, |at| {
            let index = widen(e.load_element(index_type, at[2]).into_int_value());
            let is_negative = e.compare(IntPredicate::SLT, index, widen(e.int(0)));
            let row = e.add(
                index,
                widen(b.build_select(is_negative, all, e.int(0), "").built().into_int_value()),
            );
            let report = || {
                e.call("ipu.bad_index", None, &[index.into()]);
            };
            e.branch(e.compare(IntPredicate::UGE, row, widen(all)), report, || {});
            let local =
                e.subtract(b.build_int_truncate(row, e.context.i32_type(), "").built(), first);
            e.branch(
                e.compare(IntPredicate::ULT, local, here),
                || e.store_group(at[0], e.load_group(table, e.advance(at[1], local, stride))),
                || e.store_group(at[0], e.group_type(table).const_zero()),
            );
        });
    });
}

pub(crate) fn copy(e: &Emitter, dtype: DType) {
    e.on_workers(None, |e, _, worker| {
        Nest::read(e).share(worker, 1, |at| e.store_group(at[0], e.load_group(dtype, at[1])));
    });
}

/// Storing part of a word rewrites all of it, so workers take whole words.
pub(crate) fn shuffle(e: &Emitter, dtype: DType) {
    e.on_workers(None, |e, _, worker| {
        Nest::read(e).share(worker, shuffle_unit(dtype), |at| {
            e.store_element(at[0], e.load_element(dtype, at[1]))
        });
    });
}

pub(crate) fn zero(e: &Emitter, dtype: DType) {
    e.on_workers(None, |e, _, worker| {
        let nest = Nest::read(e);
        let (kept, zeros) = (nest.extra(0, "kept_lanes"), e.group_type(dtype).const_zero());
        let is_kept = e.lanes_below(kept);
        nest.share(worker, 1, |at| {
            e.branch(
                e.compare(IntPredicate::EQ, kept, e.int(0)),
                || e.store_group(at[0], zeros),
                || e.store_group(at[0], e.select(is_kept, e.load_group(dtype, at[0]), zeros)),
            );
        });
    });
}
