//! Resizing, one axis at a time: each element is a look-up, or a weighted sum of a few.
//!
//! Places are worked out in f32 and in ONNX Runtime's order, since rounding decides which
//! element is the nearest.

use super::{Results, one, reduce};
use crate::Fallible;
use crate::builder::{Builder, Value};
use crate::call::{Call, extents, resolve_axes};
use crate::movement::{along, with_extent};
use ipu_nn::{Binary, DType, NodeId, TensorType};
use itertools::Itertools;

/// Up to this many taps are added elementwise.
const MOST_SEPARATE_TAPS: usize = 4;

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
    scale: f32,
}

#[derive(Clone, Copy)]
enum Filter {
    Nearest(fn(f32, Stretch) -> f32),
    Linear,
    Cubic { a: f32 },
}

struct Method {
    /// From an index of the result to a place in the operand.
    source: fn(f32, Stretch) -> f32,
    filter: Filter,
    excludes_outside: bool,
    antialiases: bool,
}

pub fn resize(builder: &mut Builder, call: &mut Call) -> Results {
    let mut x = call.operand(0)?;
    let method = Method::read(call)?;
    let shape = builder.shape(x);
    let stretches = stretches(builder, call, &shape)?;
    let mut ty = builder.ty(x);
    stretches.iter().for_each(|(axis, stretch)| ty.shape[*axis] = stretch.to);
    if ty.elements() == 0 {
        return one(Value::empty(ty)?);
    }
    if stretches.iter().all(|(_, stretch)| stretch.to == stretch.from) {
        return one(x);
    }
    for (axis, stretch) in stretches.into_iter().filter(|(_, stretch)| stretch.scale != 1.0) {
        let Stretch { from, to, .. } = stretch;
        x = match method.filter {
            Filter::Nearest(round) => builder.take(x, axis, to, |i| {
                (round((method.source)(i as f32, stretch), stretch) as i64)
                    .clamp(0, from as i64 - 1)
            })?,
            _ => method.interpolate(builder, x, axis, stretch)?,
        };
    }
    one(x)
}

fn stretches(
    builder: &Builder,
    call: &mut Call,
    shape: &[usize],
) -> Fallible<Vec<(usize, Stretch)>> {
    let axes = match if call.opset >= 18 { call.ints("axes")? } else { None } {
        Some(axes) => resolve_axes(&axes, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    // Operand 1, the region, is read by tf_crop_and_resize alone.
    let scales = match call.opset {
        ..9 => call.floats("scales")?.map(<[_]>::to_vec),
        opset => call.known(builder, if opset < 11 { 1 } else { 2 })?.map(|scales| scales.to_f32()),
    };
    let scales = scales.unwrap_or_default();
    let sizes = if call.opset >= 11 { call.known_ints(builder, 3)? } else { None };
    let sizes = extents(&sizes.unwrap_or_default())?;
    if ![[axes.len(), 0], [0, axes.len()]].contains(&[scales.len(), sizes.len()]) {
        return Err(format!("needs either {0} scales or {0} sizes", axes.len()));
    }
    let ratios = axes.iter().zip(&sizes).map(|(&axis, &size)| size as f32 / shape[axis] as f32);
    let policy = if call.opset >= 18 { call.string("keep_aspect_ratio_policy")? } else { None };
    let common = match policy.as_deref() {
        None | Some("stretch") => None,
        Some("not_larger") => ratios.reduce(f32::min),
        Some("not_smaller") => ratios.reduce(f32::max),
        Some(other) => return Err(format!("the policy {other:?} is not supported")),
    };
    let stretch = |(index, &axis): (usize, &usize)| {
        let from = shape[axis];
        let (to, scale) = match (scales.get(index), common) {
            (Some(&scale), _) => ((from as f32 * scale) as usize, scale),
            (None, Some(scale)) => ((from as f32 * scale).round() as usize, scale),
            (None, None) => (sizes[index], sizes[index] as f32 / from as f32),
        };
        (axis, Stretch { from, to, scale })
    };
    Ok(axes.iter().enumerate().map(stretch).collect())
}

fn half_pixel(index: f32, stretch: Stretch) -> f32 {
    (index + 0.5) / stretch.scale - 0.5
}

/// A scale such as 1.3 is not exact, so ONNX Runtime takes a place this near to a half for one.
fn is_tie(place: f32) -> bool {
    (place.fract() - 0.5).abs() <= 1e-6
}

impl Method {
    fn read(call: &mut Call) -> Fallible<Self> {
        let mut text = |name, since, old: &str, default: &str| -> Fallible<String> {
            Ok(if call.opset < since {
                old.into()
            } else {
                call.string(name)?.unwrap_or(default.into())
            })
        };
        let coordinates = text("coordinate_transformation_mode", 11, "asymmetric", "half_pixel")?;
        let rounding = text("nearest_mode", 11, "", "round_prefer_floor")?;
        let mode = text("mode", 0, "", "nearest")?;
        let source: fn(f32, Stretch) -> f32 = match coordinates.as_str() {
            "half_pixel" => half_pixel,
            "half_pixel_symmetric" => |i, s| {
                let adjustment = s.to as f32 / (s.scale * s.from as f32);
                s.from as f32 / 2.0 * (1.0 - adjustment) + (i + 0.5) / s.scale - 0.5
            },
            "pytorch_half_pixel" => |i, s| if s.to > 1 { half_pixel(i, s) } else { 0.0 },
            "align_corners" => |i, s| i * (s.from - 1) as f32 / (s.to.max(2) - 1) as f32,
            "asymmetric" => |i, s| i / s.scale,
            "tf_half_pixel_for_nn" => |i, s| (i + 0.5) / s.scale,
            other => return Err(format!("the coordinate mode {other:?} is not supported")),
        };
        let round: fn(f32, Stretch) -> f32 = match rounding.as_str() {
            "round_prefer_floor" => |x, _| if is_tie(x) { x.floor() } else { x.round() },
            "round_prefer_ceil" => |x, _| if is_tie(x) { x.ceil() } else { x.round() },
            "floor" => |x, _| x.floor(),
            "ceil" => |x, _| x.ceil(),
            // Opset 10 does not say, so this is what ONNX Runtime does.
            "" if call.opset < 11 => |x, s| if s.scale < 1.0 { x.ceil() } else { x.floor() },
            other => return Err(format!("the nearest_mode {other:?} is not supported")),
        };
        let a = call.float("cubic_coeff_a")?.unwrap_or(-0.75);
        let filter = match mode.as_str() {
            "nearest" => Filter::Nearest(round),
            "linear" => Filter::Linear,
            "cubic" => Filter::Cubic { a },
            other => return Err(format!("the mode {other:?} is not supported")),
        };
        call.ignore("extrapolation_value");
        Ok(Self {
            source,
            filter,
            excludes_outside: call.flag("exclude_outside", false)?,
            antialiases: call.opset >= 18 && call.flag("antialias", false)?,
        })
    }

    fn interpolate(
        &self,
        builder: &mut Builder,
        x: NodeId,
        axis: usize,
        stretch: Stretch,
    ) -> Fallible<NodeId> {
        let (dtype, shape, to) = (builder.float_type(x)?, builder.shape(x), stretch.to);
        builder
            .check_table(&TensorType::new(DType::F32, [to, 2 * self.reach(stretch) as usize]))?;
        let all = (0..to).map(|index| self.taps(index, stretch)).collect_vec();
        let count = all.iter().map(Vec::len).max().unwrap_or(1);
        // An element with fewer taps than others shares out its last.
        let tap = |index: usize, tap: usize| {
            let own = &all[index];
            let (place, weight) = own[tap.min(own.len() - 1)];
            (
                place,
                if tap + 1 < own.len() { weight } else { weight / (count + 1 - own.len()) as f32 },
            )
        };
        let weighted = |builder: &mut Builder, length, source: &dyn Fn(usize) -> (i64, f32)| {
            let taken = builder.take(x, axis, length, |at| source(at).0)?;
            let weights =
                builder.table(along(dtype, shape.len(), axis, length), |at| source(at).1)?;
            builder.binary(Binary::Mul, taken, weights)
        };
        if count > MOST_SEPARATE_TAPS {
            let terms = weighted(builder, to * count, &|at| tap(at / count, at % count))?;
            let rows = builder
                .reshape(terms, [&shape[..axis], &[to, count], &shape[axis + 1..]].concat())?;
            let sums = reduce::sum(builder, rows, &[axis + 1])?;
            return builder.reshape(sums, with_extent(&shape, axis, to));
        }
        let first = weighted(builder, to, &|at| tap(at, 0))?;
        (1..count).try_fold(first, |sum, index| {
            let term = weighted(builder, to, &|at| tap(at, index))?;
            builder.binary(Binary::Add, sum, term)
        })
    }

    fn squeeze(&self, stretch: Stretch) -> f32 {
        if self.antialiases { stretch.scale.min(1.0) } else { 1.0 }
    }

    fn reach(&self, stretch: Stretch) -> f32 {
        (if matches!(self.filter, Filter::Cubic { .. }) { 2.0 } else { 1.0 })
            / self.squeeze(stretch)
    }

    /// The places that element `index` of the result is made of, and their weights. None is 0,
    /// so a NaN or an infinity reaches only its neighbours.
    fn taps(&self, index: usize, stretch: Stretch) -> Vec<(i64, f32)> {
        let (centre, last) = ((self.source)(index as f32, stretch), stretch.from as i64 - 1);
        let (reach, squeeze) = (self.reach(stretch), self.squeeze(stretch));
        let weighted = |tap: i64| {
            let distance = (tap as f32 - centre).abs() * squeeze;
            let weight = match self.filter {
                _ if self.excludes_outside && !(0..=last).contains(&tap) => 0.0,
                Filter::Cubic { a } if distance < 1.0 => {
                    ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
                }
                Filter::Cubic { a } if distance < 2.0 => {
                    a * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
                }
                _ => (1.0 - distance).max(0.0),
            };
            (weight != 0.0).then_some((tap.clamp(0, last), weight))
        };
        let places = (centre - reach).floor() as i64..=(centre + reach).ceil() as i64;
        let taps = places.filter_map(weighted).collect_vec();
        let total: f32 = taps.iter().map(|tap| tap.1).sum();
        let nearest = |_| ((centre as i64).clamp(0, last), 1.0);
        taps.into_iter()
            .map(|(place, weight)| (place, weight / total))
            .pad_using(1, nearest)
            .collect()
    }
}
