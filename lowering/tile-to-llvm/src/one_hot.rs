//! One-hot: a fill at the rate of the stores, and then one store for each index.

use crate::emitter::{Built, Emitter};
use crate::nest::Nest;
use inkwell::IntPredicate;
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
        let (b, nest) = (&e.builder, Nest::read(e));
        let [first, here, depth, stride] =
            [(0, "first_place"), (1, "places_here"), (2, "depth"), (3, "place_stride")]
                .map(|(index, name)| nest.extra(index, name));
        let widen = |x, is_signed| {
            b.build_int_cast_sign_flag(x, e.context.i64_type(), is_signed, "").built()
        };
        let [first, here, depth, zero] = [first, here, depth, e.int(0)].map(|x| widen(x, true));
        let on = e.load_element(value, e.argument(ON, "address"));
        nest.share(worker, shuffle_unit(value), |at| {
            let index = e.load_element(index_type, at[INDICES]).into_int_value();
            let index = widen(index, index_type.is_signed_integer());
            let turn = b.build_select(e.compare(IntPredicate::SLT, index, zero), depth, zero, "");
            let place = e.subtract(e.add(index, turn.built().into_int_value()), first);
            let mark = || {
                let place = b.build_int_truncate(place, e.context.i32_type(), "").built();
                e.store_element(e.advance(at[OUTPUT], place, stride), on);
            };
            e.branch(e.compare(IntPredicate::ULT, place, here), mark, || {});
        });
    });
}
