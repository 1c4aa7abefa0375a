//! The Reduce family, and other ops that fold an axis.

use super::{Results, one};
use crate::call::{Call, missing, resolve_axes, resolve_axis};
use crate::movement::along;
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId, Unary};
use ipu_ops::OpDefinition;
use ipu_ops::nn::{Reduce, Reduction};

/// Reduces a tensor over some axes, which rise, and leaves each with extent 1.
pub type Reducer = fn(&mut Builder, NodeId, &[usize]) -> Fallible<NodeId>;

/// The axes became an operand in opset `operand_since`.
pub fn reduce(
    builder: &mut Builder,
    call: &mut Call,
    operand_since: i64,
    reducer: Reducer,
) -> Results {
    let x = call.operand(0)?;
    let rank = builder.ty(x).rank();
    let listed = call.moved_ints(builder, "axes", 1, operand_since)?.unwrap_or_default();
    let none_means_none =
        call.opset >= operand_since && call.flag("noop_with_empty_axes", false)?;
    let mut axes = resolve_axes(&listed, rank)?;
    if axes.is_empty() && !none_means_none {
        axes.extend(0..rank);
    }
    axes.sort_unstable();
    let reduced = reducer(builder, x, &axes)?;
    drop_axes(builder, call, reduced, &axes)
}

fn drop_axes(builder: &mut Builder, call: &mut Call, reduced: NodeId, axes: &[usize]) -> Results {
    if call.flag("keepdims", true)? {
        return one(reduced);
    }
    let shape = builder.shape(reduced);
    let kept = (0..shape.len()).filter(|axis| !axes.contains(axis));
    one(builder.reshape(reduced, kept.map(|axis| shape[axis]).collect::<Vec<_>>())?)
}

fn by_rows(builder: &mut Builder, kind: Reduction, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    // A partial sum can overflow f16 where the whole does not.
    let dtype = builder.float_type(x)?;
    let is_summed_again = kind != Reduction::Max && axes.len() > 1;
    let mut reduced = if is_summed_again { builder.widened(x)? } else { x };
    for &axis in axes.iter().rev() {
        reduced = builder.op(Reduce { kind, axis }.into_op(), &[reduced])?;
    }
    builder.cast(reduced, dtype)
}

/// Folds each axis in half until one element is left. It serves what the row kernels lack.
fn by_halves(
    builder: &mut Builder,
    function: Binary,
    mut x: NodeId,
    axes: &[usize],
) -> Fallible<NodeId> {
    for &axis in axes {
        let mut odd_ones = Vec::new();
        while let extent @ 2.. = builder.shape(x)[axis] {
            let half = extent / 2;
            if extent % 2 == 1 {
                odd_ones.push(builder.part(x, axis, extent - 1..extent)?);
            }
            let (low, high) =
                (builder.part(x, axis, 0..half)?, builder.part(x, axis, half..2 * half)?);
            x = builder.binary(function, low, high)?;
        }
        x = odd_ones.into_iter().try_fold(x, |x, odd| builder.binary(function, x, odd))?;
    }
    Ok(x)
}

pub fn sum(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    match builder.ty(x).dtype.is_float() {
        true => by_rows(builder, Reduction::Sum, x, axes),
        false => by_halves(builder, Binary::Add, x, axes),
    }
}

pub fn mean(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    by_rows(builder, Reduction::Mean, x, axes)
}

pub fn max(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    match builder.ty(x).dtype.is_float() {
        true => by_rows(builder, Reduction::Max, x, axes),
        false => by_halves(builder, Binary::Max, x, axes),
    }
}

pub fn min(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    if !builder.ty(x).dtype.is_float() {
        return by_halves(builder, Binary::Min, x, axes);
    }
    let negated = builder.negate(x)?;
    let largest = max(builder, negated, axes)?;
    builder.negate(largest)
}

pub fn product(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    by_halves(builder, Binary::Mul, x, axes)
}

pub fn l1(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    let sizes = builder.magnitude(x)?;
    sum(builder, sizes, axes)
}

pub fn sum_square(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    let squares = builder.binary(Binary::Mul, x, x)?;
    sum(builder, squares, axes)
}

pub fn l2(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    finished_in_f32(builder, x, axes, sum_square, Unary::Sqrt)
}

pub fn log_sum(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    finished_in_f32(builder, x, axes, sum, Unary::Log)
}

/// The total may overflow f16 where `finish` of it does not.
fn finished_in_f32(
    builder: &mut Builder,
    x: NodeId,
    axes: &[usize],
    reducer: Reducer,
    finish: Unary,
) -> Fallible<NodeId> {
    let wide = builder.widened(x)?;
    let total = reducer(builder, wide, axes)?;
    let result = builder.unary(finish, total)?;
    builder.cast(result, builder.ty(x).dtype)
}

/// `log(Σ exp(x))`, for an `x` that is at most 0.
pub fn log_of_summed_powers(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    let powers = builder.unary(Unary::Exp, x)?;
    log_sum(builder, powers, axes)
}

pub fn log_sum_exp(builder: &mut Builder, x: NodeId, axes: &[usize]) -> Fallible<NodeId> {
    // An infinite shift would give NaN.
    let limit = if builder.float_type(x)? == DType::F16 { 65504.0 } else { f32::MAX };
    let largest = max(builder, x, axes)?;
    let shift = builder.with_float(Binary::Min, largest, limit)?;
    let shift = builder.with_float(Binary::Max, shift, -limit)?;
    let centred = builder.binary(Binary::Sub, x, shift)?;
    let total = log_of_summed_powers(builder, centred, axes)?;
    builder.binary(Binary::Add, total, shift)
}

/// Where `extreme` finds its value, or else where a NaN is.
pub fn position_of(builder: &mut Builder, call: &mut Call, extreme: Reducer) -> Results {
    let x = call.operand(0)?;
    let axis = call.axis(0, builder.ty(x).rank())?;
    let is_last = call.opset >= 12 && call.flag("select_last_index", false)?;
    let position = place_of(builder, x, axis, extreme, is_last)?;
    let position = builder.cast(position, DType::I64)?;
    drop_axes(builder, call, position, &[axis])
}

/// The same, as an f32, with the axis kept.
pub fn place_of(
    builder: &mut Builder,
    x: NodeId,
    axis: usize,
    extreme: Reducer,
    is_last: bool,
) -> Fallible<NodeId> {
    let ty = builder.ty(x);
    let best = extreme(builder, x, &[axis])?;
    let mut is_best = builder.binary(Binary::Equal, x, best)?;
    if ty.dtype.is_float() {
        let is_nan = builder.is_nan(x)?;
        is_best = builder.binary(Binary::Max, is_best, is_nan)?;
    }
    let (pick, never): (Reducer, _) =
        if is_last { (max, -1.0) } else { (min, ty.shape[axis] as f32) };
    // No table is so long that f32 could not count through it.
    let positions = builder.counting(along(DType::F32, ty.rank(), axis, ty.shape[axis]))?;
    let never = builder.scalar(DType::F32, never)?;
    let candidates = builder.select(is_best, positions, never)?;
    pick(builder, candidates, &[axis])
}

/// Joins the running sums or products with themselves at doubling distances.
pub fn cumulative(builder: &mut Builder, call: &mut Call, function: Binary) -> Results {
    let x = call.operand(0)?;
    let ty = builder.ty(x);
    let axis = call.known_scalar(builder, 1)?.ok_or_else(|| missing(1))?.to_i64()[0];
    let axis = resolve_axis(axis, ty.rank())?;
    let (extent, is_reversed) = (ty.shape[axis], call.flag("reverse", false)?);
    let in_order = |builder: &mut Builder, x| match is_reversed {
        true => builder.stepped(x, axis, extent - 1, -1, extent),
        false => Ok(x),
    };
    let neutral = builder.integer(ty.dtype, (function == Binary::Mul).into())?;
    let mut sums = in_order(builder, x)?;
    if call.flag("exclusive", false)? {
        sums = builder.shifted_among(sums, axis, 1, extent, neutral)?;
    }
    for distance in (0..).map(|level| 1 << level).take_while(|&distance| distance < extent) {
        let earlier = builder.shifted_among(sums, axis, distance, extent, neutral)?;
        sums = builder.binary(function, sums, earlier)?;
    }
    one(in_order(builder, sums)?)
}
