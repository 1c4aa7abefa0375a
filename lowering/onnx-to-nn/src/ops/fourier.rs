//! Fourier transforms, as products with a table of waves: the matrix units do that faster than
//! tiles could exchange the operands of butterflies.
//!
//! The last axis of a signal has a real part, and perhaps an imaginary one.

use super::{Results, one};
use crate::call::{Call, extents, missing, resolve_axis};
use crate::movement::with_extent;
use crate::{Fallible, builder::Builder};
use ipu_nn::{DType, NodeId, Op, TensorType, Window};

#[derive(Clone, Copy)]
struct Transform {
    length: usize,
    is_inverse: bool,
    /// The signal is real, so half of its spectrum tells all.
    is_one_sided: bool,
}

pub fn dft(builder: &mut Builder, call: &mut Call) -> Results {
    let x = call.operand(0)?;
    let shape = builder.shape(x);
    let axis = match call.opset {
        ..20 => call.int("axis")?.unwrap_or(1),
        _ => call.known_scalar(builder, 2)?.map_or(-2, |it| it.to_i64()[0]),
    };
    let axis = resolve_axis(axis, shape.len())?;
    if axis + 1 == shape.len() {
        return Err("cannot transform the last axis, which holds each number's parts".into());
    }
    let (is_inverse, is_one_sided) = (call.flag("inverse", false)?, call.flag("onesided", false)?);
    let usual = if is_inverse && is_one_sided { 2 * (shape[axis] - 1) } else { shape[axis] };
    let length = known_count(builder, call, 1)?.unwrap_or(usual);
    let rows = builder.move_axis(x, axis, shape.len() - 2)?;
    let y = Transform { length, is_inverse, is_one_sided }.apply(builder, rows)?;
    one(builder.move_axis(y, shape.len() - 2, axis)?)
}

pub fn stft(builder: &mut Builder, call: &mut Call) -> Results {
    let (mut signal, window) = (call.operand(0)?, call.optional_operand(2)?);
    // torch leaves out the last axis of a real signal.
    if builder.ty(signal).rank() == 2 {
        signal = builder.unsqueeze(signal, 2)?;
    }
    let [batch, samples, parts] = builder.extents(signal)?;
    let stride = known_count(builder, call, 1)?.ok_or_else(|| missing(1))?;
    let length = known_count(builder, call, 3)?.or(window.map(|it| builder.ty(it).elements()));
    let length = length.ok_or("needs a window or a frame_length")?;
    let spare = samples.checked_sub(length);
    let spare =
        spare.ok_or_else(|| format!("a frame of {length} does not fit {samples} samples"))?;
    let windows = vec![Window { axis: 1, stride, dilation: 1, before: 0 }];
    let shape = vec![batch, length, spare / stride + 1, parts];
    let taps = builder.op(Op::Windows { windows, shape }, &[signal])?;
    let mut frames = builder.move_axis(taps, 1, 2)?;
    if let Some(window) = window {
        let window = builder.reshape(window, [length, 1])?;
        frames = builder.mul(frames, window)?;
    }
    let is_one_sided = call.flag("onesided", true)?;
    one(Transform { length, is_inverse: false, is_one_sided }.apply(builder, frames)?)
}

fn known_count(builder: &Builder, call: &mut Call, index: usize) -> Fallible<Option<usize>> {
    let Some(scalar) = call.known_scalar(builder, index)? else { return Ok(None) };
    match extents(&scalar.to_i64())?[0] {
        0 => Err(format!("operand {index} must be at least 1")),
        count => Ok(Some(count)),
    }
}

impl Transform {
    /// Along the last axis but one.
    fn apply(self, builder: &mut Builder, x: NodeId) -> Fallible<NodeId> {
        let (ty, half) = (builder.ty(x), self.length / 2 + 1);
        let axis = ty.rank() - 2;
        let parts = ty.shape[axis + 1];
        let (most, [count, result_parts]) = match (self.is_one_sided, self.is_inverse, parts) {
            (false, _, 1 | 2) => (self.length, [self.length, 2]),
            (true, false, 1) => (self.length, [half, 2]),
            (true, true, 2) if self.length > 0 => (half, [self.length, 1]),
            _ => return Err(format!("cannot transform {ty} in this way")),
        };
        // A signal is cut to the length, and the zeros that would pad it add nothing.
        let read = ty.shape[axis].min(most);
        let x = builder.part(x, axis, 0..read).and_then(|it| builder.widened(it))?;
        let rows = builder.reshape(x, [ty.shape[..axis].iter().product(), read * parts])?;
        let columns = count * result_parts;
        let waves = builder.table(TensorType::new(DType::F32, [read * parts, columns]), |at| {
            let (row, column) = (at / columns, at % columns);
            let (real, imaginary) = self.wave(row / parts, column / result_parts);
            [[real, imaginary], [-imaginary, real]][row % parts][column % result_parts] as f32
        })?;
        let y = builder.contract(rows, waves, "mk,kn->mn".parse()?)?;
        let shape = with_extent(&with_extent(&ty.shape, axis, count), axis + 1, result_parts);
        builder.reshape(y, shape).and_then(|y| builder.cast(y, ty.dtype))
    }

    /// What element `from` of the operand is multiplied by for element `to` of the result.
    fn wave(self, from: usize, to: usize) -> (f64, f64) {
        let length = self.length;
        let step = from * to % length;
        let (sine, cosine) = match (4 * step).is_multiple_of(length) {
            true => [(0.0, 1.0), (1.0, 0.0), (0.0, -1.0), (-1.0, 0.0)][4 * step / length],
            false => libm::sincos(std::f64::consts::TAU * step as f64 / length as f64),
        };
        if !self.is_inverse {
            return (cosine, -sine);
        }
        let has_mirror_image = self.is_one_sided && !(2 * from).is_multiple_of(length);
        let share = if has_mirror_image { 2.0 } else { 1.0 } / length as f64;
        (share * cosine, share * sine)
    }
}
