//! The vertices that move bits and compute nothing.

use crate::emitter::{Built, Emitter, alignment};
use crate::walk::{WIDE_BYTES, WORD_BYTES, Walk};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValueEnum, IntValue, PointerValue};
use ipu_layout::GROUP;
use ipu_nn::DType;

/// Runs `body` on each trip, once for each access that its bytes take, with the access's size.
fn in_accesses<'c>(e: &Emitter<'c, '_>, dtype: DType, body: impl Fn(&[PointerValue<'c>], usize)) {
    let trips = |bytes: usize| {
        let units = vec![bytes.min(WIDE_BYTES); e.operands().len()];
        e.each_trip(|| e.steps_by(units), |at| each_part(e, at, bytes, &body));
    };
    match GROUP * dtype.bytes() {
        WORD_BYTES => e.branch(
            e.is_joined(),
            ("pairs", || trips(WIDE_BYTES)),
            ("groups", || trips(WORD_BYTES)),
        ),
        bytes => trips(bytes),
    }
}

/// The first part comes last, since its access also steps the pointer.
fn each_part<'c>(
    e: &Emitter<'c, '_>,
    at: &[PointerValue<'c>],
    bytes: usize,
    body: impl Fn(&[PointerValue<'c>], usize),
) {
    let unit = bytes.min(WIDE_BYTES);
    for part in (0..bytes / unit).rev() {
        body(&at.iter().map(|&at| e.offset(at, e.int(part), unit)).collect::<Vec<_>>(), unit);
    }
}

fn bits<'c>(e: &Emitter<'c, '_>, bytes: usize) -> BasicTypeEnum<'c> {
    match bytes {
        WIDE_BYTES => e.wide_type().into(),
        _ => e.context.f32_type().vec_type(1).into(),
    }
}

pub(crate) fn copy_group<'c>(e: &Emitter<'c, '_>, dtype: DType, at: [PointerValue<'c>; 2]) {
    each_part(e, &at, GROUP * dtype.bytes(), |at, bytes| copy_part(e, at, bytes));
}

fn copy_part<'c>(e: &Emitter<'c, '_>, at: &[PointerValue<'c>], bytes: usize) {
    e.store(at[0], e.load(bits(e, bytes), at[1], bytes), bytes);
}

pub(crate) fn copy(e: &Emitter, dtype: DType) {
    e.on_workers(|e| in_accesses(e, dtype, |at, bytes| copy_part(e, at, bytes)));
}

pub(crate) fn shuffle(e: &Emitter, dtype: DType) {
    e.on_workers(|e| {
        let elements = || {
            let (size, half) = (dtype.bytes(), e.context.i16_type().into());
            let ty = if size == 2 { half } else { e.element_type(dtype) };
            e.each_trip(
                || e.steps_by([size; 2]),
                |at| e.store(at[0], e.load(ty, at[1], size), size),
            );
        };
        let others = || {
            e.branch(e.is_joined(), ("groups", || collect_groups(e, dtype)), ("elements", elements))
        };
        if 2 * dtype.bytes() != WORD_BYTES {
            return others();
        }
        let to_second = e.argument("second_step", |walk| joined(walk, 0) / WIDE_BYTES as i64);
        let two = || collect_two_groups(e, to_second);
        e.branch(e.is_set(to_second), ("two_groups", two), ("others", others));
    });
}

/// From one group of a trip to the next in the output, or from one lane to the next in the input.
fn joined(walk: &Walk, operand: usize) -> i64 {
    walk.joined.as_ref().map_or(0, |strides| strides[operand])
}

/// A trip loads a word for each lane. The lower halves make one group, and the upper another.
fn collect_two_groups<'c>(e: &Emitter<'c, '_>, to_second: IntValue<'c>) {
    let steps = || {
        let lanes = |walk: &Walk| joined(walk, 1) * (GROUP as i64 - 1);
        vec![
            e.step_after("step_after_second", 0, WIDE_BYTES, |walk| joined(walk, 0)),
            e.step_after("step_after_words", 1, WORD_BYTES, lanes),
        ]
    };
    e.each_trip(steps, |at| {
        let apart = e.argument("word_step", |walk| joined(walk, 1) / WORD_BYTES as i64);
        let mut sides = [e.wide_type().get_poison(); 2];
        for lane in 0..GROUP {
            if lane > 0 {
                at[1] = e.offset(at[1], apart, WORD_BYTES);
            }
            let (side, word) = (&mut sides[lane % 2], e.load_element(DType::F32, at[1]));
            *side = e.builder.build_insert_element(*side, word, e.int(lane / 2), "").built();
        }
        let halves = |name| e.call_for(e.wide_type(), name, &sides.map(Into::into));
        e.store(at[0], halves("ipu.sort4x16lo"), WIDE_BYTES);
        at[0] = e.offset(at[0], to_second, WIDE_BYTES);
        e.store(at[0], halves("ipu.sort4x16hi"), WIDE_BYTES);
    });
}

/// A trip collects a whole group of the output.
fn collect_groups(e: &Emitter, dtype: DType) {
    let size = dtype.bytes();
    // The float registers load 16 or 32 bits, and store twice as much at once as the others.
    let carrier = if size == 4 { DType::F32 } else { dtype };
    let apart = |walk: &Walk| joined(walk, 1);
    let moved = move |walk: &Walk| apart(walk) * (GROUP as i64 - 1);
    let steps = || {
        vec![e.step(0, alignment(dtype, false)), e.step_after("step_after_lanes", 1, size, moved)]
    };
    e.each_trip(steps, |at| {
        let apart = e.argument("lane_step", move |walk| apart(walk) / size as i64);
        let mut group = e.group_type(carrier).get_poison();
        for lane in 0..GROUP {
            if lane > 0 {
                at[1] = e.offset(at[1], apart, size);
            }
            let element = e.load_element(carrier, at[1]);
            group = e.builder.build_insert_element(group, element, e.int(lane), "").built();
        }
        e.store_group(carrier, at[0], group);
    });
}

pub(crate) fn zero(e: &Emitter, dtype: DType) {
    e.on_workers(|e| {
        let whole = || {
            in_accesses(e, dtype, |at, bytes| e.store(at[0], bits(e, bytes).const_zero(), bytes));
        };
        let keeps_lanes = e.is_set(e.extra("kept_lanes", 0));
        e.branch(keeps_lanes, ("lanes", || zero_lanes(e, dtype)), ("whole", whole));
    });
}

/// Clears all but the first few lanes of each group.
fn zero_lanes(e: &Emitter, dtype: DType) {
    let (b, size, unit) = (&e.builder, dtype.bytes(), alignment(dtype, false));
    let words = e.context.i32_type().vec_type((GROUP * size / WORD_BYTES) as u32);
    let mask = (0..words.get_size() as usize).fold(words.get_poison(), |mask, word| {
        let kept = e.argument(&format!("kept{word}"), move |walk| {
            let bytes = walk.extra(0) * size as i64 - (word * WORD_BYTES) as i64;
            (1 << (8 * bytes.clamp(0, WORD_BYTES as i64))) - 1
        });
        b.build_insert_element(mask, kept, e.int(word), "").built()
    });
    e.each_trip(
        || e.steps_by([unit]),
        |at| {
            let group = e.load(words, at[0], unit);
            let kept: BasicValueEnum = match unit {
                WIDE_BYTES => e.call_for(words, "ipu.and64", &[group, mask.into()]),
                _ => b.build_and(group.into_vector_value(), mask, "").built().into(),
            };
            e.store(at[0], kept, unit);
        },
    );
}
