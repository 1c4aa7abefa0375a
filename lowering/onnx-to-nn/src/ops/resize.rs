//! Resizing, one axis at a time: a look-up for `nearest`, and otherwise a product with a matrix.

use super::{Results, one};
use crate::call::{Call, extents, resolve_axes};
use crate::{Fallible, builder::Builder};
use ipu_nn::{DType, Einsum, NodeId, TensorType};

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Stretch {
    from: usize,
    to: usize,
    scale: f64,
}

#[derive(Clone, Copy)]
enum Filter {
    Nearest(fn(f64, Stretch) -> f64),
    Linear,
    Cubic { a: f64 },
}

struct Method {
    /// From an index of the result to a place in the operand.
    source: fn(f64, Stretch) -> f64,
    aligns_corners: bool,
    filter: Filter,
    excludes_outside: bool,
    antialiases: bool,
}

pub fn resize(builder: &mut Builder, call: &mut Call) -> Results {
    let mut x = call.operand(0)?;
    let method = Method::read(call)?;
    let shape = builder.shape(x);
    for (axis, stretch) in stretches(builder, call, &shape)? {
        let Stretch { from, to, scale } = stretch;
        if to == from && scale == 1.0 && (method.source)(0.0, stretch) == 0.0 {
            continue;
        }
        // The specification and its reference disagree on the length to use there.
        if method.aligns_corners && (scale * from as f64 - to as f64).abs() > 1e-3 {
            return Err(
                "align_corners is not supported with a scale that gives no whole length".into()
            );
        }
        x = match method.filter {
            Filter::Nearest(round) => builder.take(x, axis, to, |i| {
                (round((method.source)(i as f64, stretch), stretch) as i64)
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
    let scales = call.known(builder, if call.opset < 11 { 1 } else { 2 })?;
    let scales = scales.map(|scales| scales.to_f32()).unwrap_or_default();
    let sizes = if call.opset >= 11 { call.known_ints(builder, 3)? } else { None };
    let sizes = extents(&sizes.unwrap_or_default())?;
    if ![[axes.len(), 0], [0, axes.len()]].contains(&[scales.len(), sizes.len()]) {
        return Err(format!("needs either {0} scales or {0} sizes", axes.len()));
    }
    let ratios = axes.iter().zip(&sizes).map(|(&axis, &size)| size as f64 / shape[axis] as f64);
    let policy = if call.opset >= 18 { call.string("keep_aspect_ratio_policy")? } else { None };
    let common = match policy.as_deref() {
        None | Some("stretch") => None,
        Some("not_larger") => ratios.reduce(f64::min),
        Some("not_smaller") => ratios.reduce(f64::max),
        Some(other) => return Err(format!("the policy {other:?} is not supported")),
    };
    let stretch = |(index, &axis): (usize, &usize)| {
        let from = shape[axis];
        let (to, scale) = match (scales.get(index), common) {
            (Some(&scale), _) => ((from as f32 * scale) as usize, scale.into()),
            (None, Some(scale)) => ((from as f64 * scale).round() as usize, scale),
            (None, None) => (sizes[index], sizes[index] as f64 / from as f64),
        };
        (axis, Stretch { from, to, scale })
    };
    Ok(axes.iter().enumerate().map(stretch).collect())
}

fn half_pixel(index: f64, stretch: Stretch) -> f64 {
    (index + 0.5) / stretch.scale - 0.5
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
        let source: fn(f64, Stretch) -> f64 = match coordinates.as_str() {
            "half_pixel" => half_pixel,
            "half_pixel_symmetric" => {
                |i, s| half_pixel(i, s) + (s.from as f64 - s.to as f64 / s.scale) / 2.0
            }
            "pytorch_half_pixel" => |i, s| if s.to > 1 { half_pixel(i, s) } else { 0.0 },
            "align_corners" => |i, s| i * (s.from - 1) as f64 / (s.to.max(2) - 1) as f64,
            "asymmetric" => |i, s| i / s.scale,
            "tf_half_pixel_for_nn" => |i, s| (i + 0.5) / s.scale,
            other => return Err(format!("the coordinate mode {other:?} is not supported")),
        };
        let round: fn(f64, Stretch) -> f64 = match rounding.as_str() {
            "round_prefer_floor" => |x, _| (x - 0.5).ceil(),
            "round_prefer_ceil" => |x, _| (x + 0.5).floor(),
            "floor" => |x, _| x.floor(),
            "ceil" => |x, _| x.ceil(),
            // Opset 10 does not say, so this is what ONNX Runtime does.
            "" if call.opset < 11 => |x, s| if s.scale < 1.0 { x.ceil() } else { x.floor() },
            other => return Err(format!("the nearest_mode {other:?} is not supported")),
        };
        let a = call.float("cubic_coeff_a")?.unwrap_or(-0.75).into();
        let filter = match mode.as_str() {
            "nearest" => Filter::Nearest(round),
            "linear" => Filter::Linear,
            "cubic" => Filter::Cubic { a },
            other => return Err(format!("the mode {other:?} is not supported")),
        };
        call.ignore("extrapolation_value");
        Ok(Self {
            source,
            aligns_corners: coordinates == "align_corners",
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
        let (dtype, shape) = (builder.float_type(x)?, builder.shape(x));
        let Stretch { from, to, .. } = stretch;
        let ty = TensorType::new(DType::F32, [to, from]);
        let matrix = builder.table_by_rows(ty, |index| self.weights(index, stretch))?;
        let matrix = builder.cast(matrix, dtype)?;
        // A contraction needs an axis of rows, which a vector lacks.
        let rows = if shape.len() == 1 { builder.reshape(x, [from, 1])? } else { x };
        let labels = Vec::from_iter(0..shape.len().max(2) as u8);
        let mut result = labels.clone();
        result[axis] = b'n';
        let y =
            builder.contract(rows, matrix, Einsum::new(&labels, &[b'n', axis as u8], &result)?)?;
        if shape.len() == 1 { builder.reshape(y, [to]) } else { Ok(y) }
    }

    /// What each element of the operand gives to element `index` of the result.
    fn weights(&self, index: usize, stretch: Stretch) -> Vec<f32> {
        let centre = (self.source)(index as f64, stretch);
        let squeeze = if self.antialiases { stretch.scale.min(1.0) } else { 1.0 };
        let (reach, last) = (2.0 / squeeze, stretch.from as i64 - 1);
        let mut weights = vec![0.0; stretch.from];
        for tap in (centre - reach).floor() as i64..=(centre + reach).ceil() as i64 {
            let distance = (tap as f64 - centre).abs() * squeeze;
            weights[tap.clamp(0, last) as usize] += match self.filter {
                _ if self.excludes_outside && !(0..=last).contains(&tap) => 0.0,
                Filter::Cubic { a } if distance <= 1.0 => {
                    ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0
                }
                Filter::Cubic { a } if distance < 2.0 => {
                    a * (((distance - 5.0) * distance + 8.0) * distance - 4.0)
                }
                _ => (1.0 - distance).max(0.0),
            };
        }
        let total: f64 = weights.iter().sum();
        weights.iter().map(|weight| (weight / total) as f32).collect()
    }
}
