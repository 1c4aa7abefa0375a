//! The vertices whose loops have one plain body.

use crate::emitter::{Built, Emitter};
use crate::nest::Nest;
use crate::terms::Terms;
use inkwell::{IntPredicate, values::BasicValueEnum};
use ipu_nn::DType;
use ipu_tile::{Expr, Matrices, shuffle_unit};

/// The supervisor steps through the panels; the AMP block loads each and fans its rows out.
pub(crate) fn amp(e: &Emitter, matrices: Matrices) {
    let nest = Nest::read(e);
    let (rows, continues) = (nest.extra(0, "rows"), nest.extra(1, "continues"));
    let scale = matrices.operands.is_f8().then(|| nest.extra(2, "scale"));
    nest.all(|at, depth| {
        let accumulate = e.compare(IntPredicate::NE, e.add(depth, continues), e.int(0));
        let [sums, streamed, panel] = [0, 1, 2].map(|operand| e.at(at[operand]).into());
        let mut arguments = vec![sums, streamed, panel, rows.into(), accumulate.into()];
        arguments.extend(scale.map(BasicValueEnum::from));
        e.call(&matrices.block_name(), None, &arguments);
    });
}

/// With `sums`, input 0 holds partial results.
pub(crate) fn map(e: &Emitter, expr: &Expr, sums: bool) {
    e.on_workers(None, |e, _, worker| {
        let nest = Nest::read(e);
        let terms = sums.then(|| Terms::read(&nest, 0));
        nest.share(worker, 1, |at| e.store_group(at[0], e.evaluate_summed(expr, &at[1..], terms)));
    });
}

pub(crate) fn sum(e: &Emitter, dtype: DType) {
    map(e, &Expr::Input { index: 0, dtype, splat: false }, true);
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
