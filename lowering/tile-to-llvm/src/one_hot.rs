//! One-hot: a fill at the rate of the stores, and then one store for each index.

use crate::emitter::{Built, Emitter};
use crate::nest::Nest;
use inkwell::{IntPredicate, values::IntValue};
use ipu_layout::GROUP;
use ipu_nn::DType;
use ipu_tile::shuffle_unit;

const OUTPUT: usize = 0;
const INDICES: usize = 1;
const OFF: usize = 2;
const ON: usize = 3;

pub(crate) fn one_hot(e: &Emitter, value: DType, index_type: DType) {
    e.on_workers(None, |e, _, worker| {
        let [output, off] = [OUTPUT, OFF].map(|operand| e.argument(operand, "address"));
        let off = e.splat(e.load_element(value, off));
        e.repeat(e.share(Nest::read(e).extra(4, "groups"), worker, 1), |group| {
            e.store_group(e.advance(output, group, e.int(GROUP * value.bytes())), off);
        });
    });
    e.on_workers(None, |e, _, worker| {
        let (nest, mark) = (Nest::read(e), marker(e, value, index_type));
        nest.share(worker, shuffle_unit(value), |at| mark(at[OUTPUT], at[INDICES]));
    });
}

/// A worker marks only what it has filled itself, so it need not wait for the others.
pub(crate) fn in_columns(e: &Emitter, value: DType, index_type: DType) {
    e.on_workers(None, |e, _, worker| {
        let (nest, mark) = (Nest::read(e), marker(e, value, index_type));
        let (here, stride) = (nest.extra(1, "places_here"), nest.extra(3, "place_stride"));
        let off = e.splat(e.load_element(value, e.argument(OFF, "address")));
        nest.share(worker, 1, |at| {
            e.repeat(e.int(0)..here, |place| {
                e.store_group(e.advance(at[OUTPUT], place, stride), off);
            });
            for lane in 0..GROUP {
                let of =
                    |operand: usize, dtype: DType| e.add(at[operand], e.int(lane * dtype.bytes()));
                mark(of(OUTPUT, value), of(INDICES, index_type));
            }
        });
    });
}

/// Gives what emits one mark, from the address of a column's first place and of its index.
fn marker<'c>(
    e: &Emitter<'c, '_>,
    value: DType,
    index_type: DType,
) -> impl Fn(IntValue<'c>, IntValue<'c>) {
    let b = &e.builder;
    let [first, here, depth, stride] =
        [(0, "first_place"), (1, "places_here"), (2, "depth"), (3, "place_stride")]
            .map(|(index, name)| e.extra(index, name));
    let is_signed = index_type.is_signed_integer();
    let width = if is_signed { e.context.i64_type() } else { e.context.i32_type() };
    let widen = move |x| b.build_int_s_extend_or_bit_cast(x, width, "").built();
    let [first, here, depth, zero] = [first, here, depth, e.int(0)].map(widen);
    let on = e.load_element(value, e.argument(ON, "address"));
    move |column, index| {
        let mut index = widen(e.load_element(index_type, index).into_int_value());
        if is_signed {
            let turn = b.build_select(e.compare(IntPredicate::SLT, index, zero), depth, zero, "");
            index = e.add(index, turn.built().into_int_value());
        }
        let place = e.subtract(index, first);
        let mark = || {
            let place = b.build_int_truncate_or_bit_cast(place, e.context.i32_type(), "").built();
            e.store_element(e.advance(column, place, stride), on);
        };
        e.branch(e.compare(IntPredicate::ULT, place, here), mark, || {});
    }
}
