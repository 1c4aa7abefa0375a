//! Pooling, one axis at a time.

use super::lookup::row_major;
use super::reduce::{self, Reducer};
use super::{Results, one};
use crate::call::{Call, absent};
use crate::movement::{along, with_extent};
use crate::sliding::{Slide, spatial_rank};
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId, Op, TensorType, Window};
use ipu_ops::check_unrolled;

/// Up to this many taps are joined elementwise, which keeps the channels in their groups.
const MOST_SEPARATE_TAPS: usize = 5;

pub fn global(builder: &mut Builder, call: &mut Call, reducer: Reducer) -> Results {
    let x = call.operand(0)?;
    let shape = builder.shape(x);
    let rank = spatial_rank(&shape)?;
    one(reducer(builder, x, &Vec::from_iter(2..2 + rank))?)
}

pub fn max_pool(builder: &mut Builder, call: &mut Call) -> Results {
    let is_column_major = call.flag("storage_order", false)?;
    let (x, slides) = read(builder, call)?;
    // An f32 holds any integer of 8 bits, and the padding's -∞.
    let (dtype, is_narrow) =
        (builder.ty(x).dtype, call.typed(0).and_then(|it| it.foreign?.range()).is_some());
    let x = if is_narrow { builder.cast(x, DType::F32)? } else { x };
    builder.float_type(x)?;
    let y = slides.iter().try_fold(x, |x, slide| pool(builder, x, slide, Binary::Max))?;
    let mut results = vec![builder.cast(y, dtype)?.into()];
    if call.wants_result(1) {
        results.push(places_of_maxima(builder, x, &slides, is_column_major)?.into());
    }
    Ok(results)
}

/// Where in the whole of `x` each window has its first maximum.
fn places_of_maxima(
    builder: &mut Builder,
    mut x: NodeId,
    slides: &[Slide],
    is_column_major: bool,
) -> Fallible<NodeId> {
    let shape = builder.shape(x);
    let mut axes = Vec::from_iter(0..shape.len());
    if is_column_major {
        axes[2..].reverse();
    }
    let counts =
        |&axis: &usize| builder.counting(along(DType::I32, shape.len(), axis, shape[axis]));
    let coordinates = axes.iter().map(counts).collect::<Fallible<Vec<_>>>()?;
    let extents = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
    let mut places = row_major(builder, &coordinates, &extents)?;
    // The axis that is pooled last has the last word on ties, and a later tap must be greater.
    for slide in slides.iter().rev() {
        let mut best = None;
        for index in 0..slide.taps {
            let values = tap(builder, x, slide, index)?;
            let mut values = without_padding(builder, values, slide, index)?;
            let mut own = tap(builder, places, slide, index)?;
            if let Some((largest, place)) = best {
                let is_greater = builder.binary(Binary::Less, largest, values)?;
                values = builder.select(is_greater, values, largest)?;
                own = builder.select(is_greater, own, place)?;
            }
            best = Some((values, own));
            check_unrolled(&builder.graph, 0)?;
        }
        (x, places) = best.expect("a kernel has a tap");
    }
    builder.cast(places, DType::I64)
}

pub fn lp_pool(builder: &mut Builder, call: &mut Call, is_global: bool) -> Results {
    let (x, p) = (call.operand(0)?, call.optional_count("p")?.unwrap_or(2) as f32);
    let wide = builder.widened(x)?;
    let sizes = builder.magnitude(wide)?;
    let powers = builder.with_float(Binary::Pow, sizes, p)?;
    let sums = match is_global {
        true => {
            reduce::sum(builder, powers, &Vec::from_iter(2..2 + spatial_rank(&builder.shape(x))?))?
        }
        false => read(builder, call)?
            .1
            .iter()
            .try_fold(powers, |x, slide| pool(builder, x, slide, Binary::Add))?,
    };
    let y = builder.with_float(Binary::Pow, sums, p.recip())?;
    one(builder.cast(y, builder.ty(x).dtype)?)
}

pub fn average_pool(builder: &mut Builder, call: &mut Call) -> Results {
    let (mut x, slides) = read(builder, call)?;
    builder.float_type(x)?;
    let counts_padding = call.flag("count_include_pad", false)?;
    let ty = builder.ty(x);
    for slide in &slides {
        let Slide { window, taps, positions, extent, after } = *slide;
        let counted = match counts_padding {
            true => -(window.before as i64)..(extent + after) as i64,
            false => 0..extent as i64,
        };
        let count = |position: usize| {
            let reaching = |index: i64| {
                let distance = (index - window.index(0, position)).max(0) as usize;
                distance.div_ceil(window.dilation).min(taps)
            };
            (reaching(counted.end) - reaching(counted.start)) as f32
        };
        let is_uniform = [0, positions - 1].map(count) == [taps as f32; 2];
        let shares = match is_uniform {
            true => TensorType::new(ty.dtype, []),
            false => along(ty.dtype, ty.rank(), window.axis, positions),
        };
        let shares = builder.table(shares, |position| count(position).recip())?;
        let sums = pool(builder, x, slide, Binary::Add)?;
        x = builder.binary(Binary::Mul, sums, shares)?;
    }
    one(x)
}

fn read(builder: &Builder, call: &mut Call) -> Fallible<(NodeId, Vec<Slide>)> {
    let x = call.operand(0)?;
    let kernel = call.ints("kernel_shape")?.ok_or_else(|| absent("kernel_shape"))?;
    let rounds_up = call.opset >= 10 && call.flag("ceil_mode", false)?;
    Ok((x, Slide::read(call, &builder.shape(x), &kernel, rounds_up)?))
}

/// Joins the taps of each window by `function`, which is `Add` or `Max`.
fn pool(builder: &mut Builder, x: NodeId, slide: &Slide, function: Binary) -> Fallible<NodeId> {
    let Slide { window, taps, positions, .. } = *slide;
    let (whole, axis) = (builder.shape(x), window.axis);
    // A sum may take the padding's zeros, but a maximum must not.
    let masked = |builder: &mut Builder, values, tap| match function {
        Binary::Max => without_padding(builder, values, slide, tap),
        _ => Ok(values),
    };
    if taps > MOST_SEPARATE_TAPS {
        let (x, window) = match function == Binary::Max && !slide.stays_inside() {
            true => {
                let lowest = builder.float_like(x, f32::NEG_INFINITY)?;
                let span = window.index(taps - 1, positions - 1) + 1 + window.before as i64;
                let padded =
                    builder.shifted_among(x, axis, window.before, span as usize, lowest)?;
                (padded, Window { before: 0, ..window })
            }
            false => (x, window),
        };
        let shape = [&whole[..axis], &[taps, positions], &whole[axis + 1..]].concat();
        let all = builder.op(Op::Windows { windows: vec![window], shape }, &[x])?;
        let reducer: Reducer = if function == Binary::Max { reduce::max } else { reduce::sum };
        let joined = reducer(builder, all, &[axis])?;
        return builder.reshape(joined, with_extent(&whole, axis, positions));
    }
    // All the taps come before any arithmetic, so that they share an exchange.
    let each: Vec<_> =
        (0..taps).map(|index| tap(builder, x, slide, index)).collect::<Fallible<_>>()?;
    let mut joined = masked(builder, each[0], 0)?;
    for (index, &values) in each.iter().enumerate().skip(1) {
        let values = masked(builder, values, index)?;
        joined = builder.binary(function, joined, values)?;
    }
    Ok(joined)
}

fn tap(builder: &mut Builder, x: NodeId, slide: &Slide, index: usize) -> Fallible<NodeId> {
    let Slide { window, positions, extent, .. } = *slide;
    let first = window.index(index, 0);
    if window.inside(index, positions, extent).len() == positions {
        return builder.stepped(x, window.axis, first as usize, window.stride as i64, positions);
    }
    if first <= 0 {
        return builder.tap(x, Window { before: -first as usize, ..window }, positions);
    }
    // It starts inside the image and ends outside, as the second tap of a pair does.
    let pair = Window { dilation: first as usize, before: 0, ..window };
    let whole = builder.shape(x);
    let shape = [&whole[..window.axis], &[2, positions], &whole[window.axis + 1..]].concat();
    let both = builder.op(Op::Windows { windows: vec![pair], shape }, &[x])?;
    let second = builder.part(both, window.axis, 1..2)?;
    builder.reshape(second, with_extent(&whole, window.axis, positions))
}

/// Lowers to -∞ whatever `tap` took from the padding.
fn without_padding(
    builder: &mut Builder,
    values: NodeId,
    slide: &Slide,
    tap: usize,
) -> Fallible<NodeId> {
    let Slide { window, positions, extent, .. } = *slide;
    let (inside, ty) = (window.inside(tap, positions, extent), builder.ty(values));
    if inside.len() == positions {
        return Ok(values);
    }
    let mask = along(ty.dtype, ty.rank(), window.axis, positions);
    let mask =
        builder.table(mask, |i| if inside.contains(&i) { 0.0 } else { f32::NEG_INFINITY })?;
    builder.binary(Binary::Add, values, mask)
}
