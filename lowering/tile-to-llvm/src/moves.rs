//! The vertices that move bits and compute nothing.

use crate::emitter::{Built, Emitter, alignment};
use crate::walk::{WIDE_BYTES, WORD_BYTES, Walk};
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValueEnum, PointerValue};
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
        e.branch(e.is_joined(), ("groups", || collect_groups(e, dtype)), ("elements", elements));
    });
}

/// A trip collects a whole group of the output.
fn collect_groups(e: &Emitter, dtype: DType) {
    let size = dtype.bytes();
    // The float registers load 16 or 32 bits, and store twice as much at once as the others.
    let carrier = if size == 4 { DType::F32 } else { dtype };
    let apart = |walk: &Walk| walk.joined.as_ref().map_or(0, |strides| strides[1]);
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
