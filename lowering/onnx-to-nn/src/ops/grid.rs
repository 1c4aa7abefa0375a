//! Sampling an image at places that are data.

use super::{Results, activation::bounded, lookup::look_up, one, product::multiply};
use crate::call::Call;
use crate::movement::along;
use crate::sliding::spatial_rank;
use crate::{Fallible, builder::Builder};
use ipu_nn::{Binary, DType, NodeId, TensorType, Unary};
use itertools::Itertools;

const CUBIC: f32 = -0.75;
/// Each doubles or quadruples the look-ups.
const MOST_AXES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Zeros,
    Border,
    Reflection,
}

/// How one axis of the image is sampled.
struct Axis {
    extent: f32,
    padding: Padding,
    aligns_corners: bool,
}

/// An index on one axis, whether it is in the image, and its share.
type Tap = (NodeId, Option<NodeId>, NodeId);

pub fn grid_sample(builder: &mut Builder, call: &mut Call) -> Results {
    let (x, grid) = (call.operand(0)?, call.operand(1)?);
    let (ty, own) = (builder.ty(x), builder.shape(grid));
    let rank = spatial_rank(&ty.shape)?;
    if own.len() != rank + 2 || own[0] != ty.shape[0] || own[rank + 1] != rank || rank > MOST_AXES {
        return Err(format!("cannot sample {ty} at {own:?}"));
    }
    let padding = match call.string("padding_mode")?.as_deref() {
        None | Some("zeros") => Padding::Zeros,
        Some("border") => Padding::Border,
        Some("reflection") => Padding::Reflection,
        Some(other) => return Err(format!("the padding_mode {other:?} is not supported")),
    };
    let (mode, aligns_corners) =
        (call.string("mode")?.unwrap_or("linear".into()), call.flag("align_corners", false)?);
    let (grid, mut taps) = (builder.widened(grid)?, Vec::new());
    for (index, &extent) in ty.shape[2..].iter().enumerate() {
        // The grid lists the last axis first.
        let places = builder.at_index(grid, rank + 1, rank - 1 - index)?;
        taps.push(
            Axis { extent: extent as f32, padding, aligns_corners }.taps(builder, places, &mode)?,
        );
    }
    let pixels = builder.widened(x).and_then(|x| builder.move_axis(x, 1, rank + 1))?;
    let images = builder.counting(along(DType::I32, rank + 1, 0, ty.shape[0]))?;
    let (zero, mut sum) = (builder.scalar(DType::F32, 0.0)?, None);
    for corner in taps.iter().multi_cartesian_product() {
        let coordinates = [images].into_iter().chain(corner.iter().map(|it| it.0)).collect_vec();
        let found = look_up(builder, pixels, &coordinates)?;
        let share =
            corner[1..].iter().try_fold(corner[0].2, |share, tap| builder.mul(share, tap.2))?;
        let share = builder.unsqueeze(share, builder.ty(share).rank())?;
        let mut term = builder.mul(found, share)?;
        for is_inside in corner.iter().filter_map(|it| it.1) {
            let is_inside = builder.unsqueeze(is_inside, rank + 1)?;
            term = builder.select(is_inside, term, zero)?;
        }
        sum = Some(builder.plus(term, sum)?);
    }
    let y = builder.move_axis(sum.expect("there is a corner"), rank + 1, 1)?;
    one(builder.cast(y, ty.dtype)?)
}

impl Axis {
    fn taps(&self, builder: &mut Builder, places: NodeId, mode: &str) -> Fallible<Vec<Tap>> {
        // From between -1 and 1 to indices, in ONNX Runtime's order, since rounding picks the nearest.
        let raised = builder.with_float(Binary::Add, places, 1.0)?;
        let x = match self.aligns_corners {
            true => {
                builder.scale(raised, 0.5).and_then(|it| builder.scale(it, self.extent - 1.0))?
            }
            false => {
                builder.affine(raised, self.extent, -1.0).and_then(|it| builder.scale(it, 0.5))?
            }
        };
        let below = builder.unary(Unary::Floor, x)?;
        let past = builder.sub(x, below)?;
        let left = builder.affine(past, -1.0, 1.0)?;
        let shares = match mode {
            "nearest" => {
                let (nearest, all) = (builder.round(x)?, builder.scalar(DType::F32, 1.0)?);
                return Ok(vec![self.tap(builder, nearest, all)?]);
            }
            "linear" | "bilinear" => vec![(0.0, left), (1.0, past)],
            "cubic" | "bicubic" => vec![
                (-1.0, cubic_share(builder, past, true)?),
                (0.0, cubic_share(builder, past, false)?),
                (1.0, cubic_share(builder, left, false)?),
                (2.0, cubic_share(builder, left, true)?),
            ],
            other => return Err(format!("the mode {other:?} is not supported")),
        };
        let tap = |(offset, share)| {
            builder
                .with_float(Binary::Add, below, offset)
                .and_then(|it| self.tap(builder, it, share))
        };
        shares.into_iter().map(tap).collect()
    }

    fn tap(&self, builder: &mut Builder, mut index: NodeId, share: NodeId) -> Fallible<Tap> {
        let (low, span) =
            if self.aligns_corners { (0.0, self.extent - 1.0) } else { (-0.5, self.extent) };
        if self.padding == Padding::Reflection && span > 0.0 {
            // Its distance from the nearest multiple of twice the span.
            let from_edge = builder.with_float(Binary::Sub, index, low)?;
            let laps = builder
                .affine(from_edge, 0.5 / span, 0.5)
                .and_then(|it| builder.unary(Unary::Floor, it))?;
            let nearest = builder.scale(laps, 2.0 * span)?;
            let distance = builder.sub(from_edge, nearest).and_then(|it| builder.magnitude(it))?;
            index = builder.with_float(Binary::Add, distance, low)?;
        }
        let inside = bounded(builder, index, 0.0, self.extent - 1.0)?;
        let is_inside =
            (self.padding == Padding::Zeros).then(|| builder.binary(Binary::Equal, inside, index));
        Ok((builder.cast(inside, DType::I32)?, is_inside.transpose()?, share))
    }
}

/// Keys's kernel at a distance of `t`, or of `1 + t`.
fn cubic_share(builder: &mut Builder, t: NodeId, is_far: bool) -> Fallible<NodeId> {
    let terms = if is_far {
        [CUBIC, -2.0 * CUBIC, CUBIC, 0.0]
    } else {
        [CUBIC + 2.0, -CUBIC - 3.0, 0.0, 1.0]
    };
    let first = builder.affine(t, terms[0], terms[1])?;
    terms[2..].iter().try_fold(first, |sum, &term| {
        builder.mul(sum, t).and_then(|it| builder.with_float(Binary::Add, it, term))
    })
}

pub fn affine_grid(builder: &mut Builder, call: &mut Call) -> Results {
    let (theta, size) = (call.operand(0)?, call.known_extents(builder, 1)?);
    let (rank, aligns_corners) = (spatial_rank(&size)?, call.flag("align_corners", false)?);
    TensorType::new(DType::F32, size.clone()).check()?;
    let (image, dtype) = (&size[2..], builder.float_type(theta)?);
    let coordinate = |at: usize| {
        let Some(axis) = (rank - 1).checked_sub(at % (rank + 1)) else { return 1.0 };
        let (index, extent) = (
            (at / (rank + 1) / image[axis + 1..].iter().product::<usize>() % image[axis]) as f32,
            image[axis] as f32,
        );
        if aligns_corners {
            2.0 * index / (extent - 1.0).max(1.0) - 1.0
        } else {
            (2.0 * index + 1.0) / extent - 1.0
        }
    };
    let places =
        builder.table(TensorType::new(dtype, [image.iter().product(), rank + 1]), coordinate)?;
    let matrices = builder.transpose(theta, [0, 2, 1])?;
    let grid = multiply(builder, places, matrices)?;
    one(builder.reshape(grid, [&size[..1], image, &[rank]].concat())?)
}
