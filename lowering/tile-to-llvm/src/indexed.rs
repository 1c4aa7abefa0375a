//! The vertices whose addresses depend on indices: look-ups and one-hots.
//!
//! They choose between addresses and never branch on an index, so their time does not depend on it.

use crate::emitter::{Built, Emitter, alignment};
use crate::moves::copy_group;
use crate::nest::{Step, share_word};
use crate::walk::{INNER, WIDE_BYTES, WORD_BYTES, Walk};
use inkwell::IntPredicate::{EQ, ULT};
use inkwell::values::{IntValue, PointerValue};
use ipu_layout::GROUP;
use ipu_llvm_to_ipu21::BAD_INDEX;
use ipu_nn::DType;

/// The name in the table of the whole axis's extent.
pub(crate) const PLACES: &str = "places";

const OUTPUT: usize = 0;
const INDICES: usize = 1;
const OFF: usize = 2;
const ON: usize = 3;

/// The part of an axis that a tile holds.
#[derive(Clone, Copy)]
struct Axis<'c> {
    first: IntValue<'c>,
    here: IntValue<'c>,
    all: IntValue<'c>,
    stride: IntValue<'c>,
}

/// An index, as the two words of an i64.
struct Index<'c> {
    words: [IntValue<'c>; 2],
    /// Whether it fits in the lower word.
    is_short: IntValue<'c>,
    /// Counted from the start, if it is short.
    place: IntValue<'c>,
}

impl<'c> Axis<'c> {
    fn read(e: &Emitter<'c, '_>) -> Self {
        let [first, here, all, stride] =
            [("first_place", 0), ("places_here", 1), (PLACES, 2), ("place_stride", 3)]
                .map(|(name, index)| e.extra(name, index));
        Self { first, here, all, stride }
    }

    fn load_index(self, e: &Emitter<'c, '_>, dtype: DType, at: PointerValue<'c>) -> Index<'c> {
        let b = &e.builder;
        let word = |word| {
            let address = e.offset(at, e.int(word), WORD_BYTES);
            e.load(e.context.i32_type(), address, WORD_BYTES).into_int_value()
        };
        let high = (dtype == DType::I64).then(|| word(1));
        let low = word(0);
        let sign = match dtype.is_signed_integer() {
            true => b.build_right_shift(low, e.int(31), true, "sign").built(),
            false => e.int(0),
        };
        let (high, turn) = (high.unwrap_or(sign), b.build_and(sign, self.all, "").built());
        Index { words: [low, high], is_short: e.compare(EQ, high, sign), place: e.add(low, turn) }
    }

    /// The address of a place, counted from the first here, if it is on this tile and `is_sound`, and otherwise `elsewhere`.
    fn locate(
        self,
        e: &Emitter<'c, '_>,
        (local, is_sound): (IntValue<'c>, Option<IntValue<'c>>),
        start: PointerValue<'c>,
        elsewhere: PointerValue<'c>,
    ) -> PointerValue<'c> {
        let b = &e.builder;
        let is_away = e.compare(ULT, e.subtract(self.here, e.int(1)), local);
        let is_away = is_sound.map_or(is_away, |sound| {
            b.build_or(b.build_not(sound, "").built(), is_away, "").built()
        });
        let address = e.offset(start, e.multiply(local, self.stride), 1);
        b.build_select(is_away, elsewhere, address, "").built().into_pointer_value()
    }
}

/// No index can take a load outside the shard, so the tiles of a table's parts share out the checks.
pub(crate) fn lookup(e: &Emitter, table: DType, index_type: DType) {
    e.on_workers(|e| {
        let zeros = e.scratch("zeros", GROUP * table.bytes() / WORD_BYTES, 0);
        e.each_share(3, |first, last| {
            let (rows, steps) = (Axis::read(e), e.steps_by([WIDE_BYTES, 1, WORD_BYTES]));
            check_some(e, rows, index_type, (first[2], steps[2]));
            e.plain_trips(last, (&first, &steps), |at| {
                let low = e.load(e.context.i32_type(), at[2], WORD_BYTES).into_int_value();
                let to_local =
                    e.either_argument("to_local", e.shift_right(low, 31), |walk, is_negative| {
                        is_negative * walk.extra(2) - walk.extra(0)
                    });
                let local = e.add(low, to_local);
                copy_group(e, table, [at[0], rows.locate(e, (local, None), at[1], zeros)]);
            })
        });
    });
}

/// Of a worker's indices in one innermost loop, the same share as the tile has of the rows.
fn check_some<'c>(
    e: &Emitter<'c, '_>,
    rows: Axis<'c>,
    dtype: DType,
    (first, step): (PointerValue<'c>, Step<'c>),
) {
    let before = |walk: &Walk, worker, row| walk.trips_of(worker) * row / walk.extra(2).max(1);
    let skipped = move |walk: &Walk, worker| before(walk, worker, walk.extra(0));
    let count = e.own_argument("checked", move |walk, worker| {
        before(walk, worker, walk.extra(0) + walk.extra(1)) - skipped(walk, worker)
    });
    e.when("check", e.is_set(count), Vec::new(), |nothing| {
        let offset = e.own_argument("first_checked", move |walk, worker| {
            skipped(walk, worker) * walk.team_size * walk.stride(INNER, 2)
        });
        let pointers = (&[e.offset(first, offset, 1)][..], &[step][..]);
        e.plain_trips(e.subtract(count, e.int(1)), pointers, |at| {
            let index = rows.load_index(e, dtype, at[0]);
            let is_row =
                e.builder.build_and(index.is_short, e.compare(ULT, index.place, rows.all), "");
            e.stop_unless(is_row.built(), || {
                e.call(BAD_INDEX, &index.words.map(Into::into));
            });
        });
        nothing
    });
}

/// A fill at the rate of the stores, and then one store for each index.
pub(crate) fn one_hot(e: &Emitter, value: DType, index_type: DType) {
    e.on_workers(|e| {
        let (workers, bytes) = (e.vertex.workers, GROUP * value.bytes());
        let word = e.argument("fill_share", move |walk| share_word(walk.extra(4), workers as i64));
        e.with_share(word, e.worker(), Vec::new(), |last, nothing| {
            let off = e.splat(e.load_element(value, e.address(OFF)));
            let first = e.offset(e.address(OUTPUT), e.worker(), bytes);
            e.plain_trips(last, (&[first], &[(e.int(workers), bytes)]), |at| {
                e.store_group(value, at[0], off);
            });
            nothing
        });
    });
    e.on_workers(|e| {
        let mark = marker(e, value, index_type);
        e.each_share(INDICES + 1, |first, last| {
            let steps = e.steps_by([1, WORD_BYTES]);
            e.plain_trips(last, (&first, &steps), |at| mark(at[OUTPUT], at[INDICES]))
        });
    });
}

/// A worker marks only what it has filled itself, so it need not wait for the others.
pub(crate) fn in_columns(e: &Emitter, value: DType, index_type: DType) {
    e.on_workers(|e| {
        let (mark, unit) = (marker(e, value, index_type), alignment(value, false));
        let off = e.splat(e.load_element(value, e.address(OFF)));
        e.each_share(INDICES + 1, |first, last| {
            e.plain_trips(last, (&first, &e.steps_by([1, 1])), |at| {
                let last_place = e.argument("last_place", |walk| walk.extra(1) - 1);
                let step = e.argument("place_step", move |walk| walk.extra(3) / unit as i64);
                e.plain_trips(last_place, (&[at[OUTPUT]], &[(step, unit)]), |place| {
                    e.store_group(value, place[0], off);
                });
                for lane in 0..GROUP {
                    let of = |operand: usize, dtype: DType| {
                        e.offset(at[operand], e.int(lane), dtype.bytes())
                    };
                    mark(of(OUTPUT, value), of(INDICES, index_type));
                }
            })
        });
    });
}

/// Gives what emits one mark, from the address of a column's first place and of its index.
fn marker<'c>(
    e: &Emitter<'c, '_>,
    value: DType,
    index_type: DType,
) -> impl Fn(PointerValue<'c>, PointerValue<'c>) {
    let (places, size) = (Axis::read(e), value.bytes());
    let bits = match value {
        DType::F16 => e.context.i16_type().into(),
        _ => e.element_type(value),
    };
    let (on, unmarked) = (e.load(bits, e.address(ON), size), e.scratch("unmarked", 2, 0));
    move |column, index| {
        let index = places.load_index(e, index_type, index);
        let local = e.subtract(index.place, places.first);
        e.store(places.locate(e, (local, Some(index.is_short)), column, unmarked), on, size);
    }
}
