//! The attributes that say how a kernel slides over an image.

use crate::Fallible;
use crate::call::Call;
use ipu_nn::Window;

/// The most that an extent of a kernel, a stride, a dilation or a pad may be.
const LARGEST: i64 = 1 << 16;

/// How a kernel slides along one axis.
#[derive(Clone, Copy)]
pub struct Slide {
    pub window: Window,
    pub taps: usize,
    pub positions: usize,
    /// The extent of the image.
    pub extent: usize,
    /// The padding at the end.
    pub after: usize,
}

impl Slide {
    /// One for each axis of `shape` but the batch and the channels.
    pub fn read(
        call: &mut Call,
        shape: &[usize],
        kernel: &[i64],
        rounds_up: bool,
    ) -> Fallible<Vec<Self>> {
        let rank = spatial_rank(shape)?;
        let mut list = |name, length, least| list(call, name, length, least);
        let (strides, dilations) = (list("strides", rank, 1)?, list("dilations", rank, 1)?);
        let (pads, kernel) =
            (list("pads", 2 * rank, 0)?, checked("kernel_shape", kernel, rank, 1)?);
        let auto_pad =
            call.string("auto_pad")?.filter(|it| !it.is_empty()).unwrap_or("NOTSET".into());
        let slide = |i: usize| {
            let (axis, stride, dilation, taps) = (i + 2, strides[i], dilations[i], kernel[i]);
            let (extent, span) = (shape[axis], (taps - 1) * dilation + 1);
            let same = ((extent.div_ceil(stride) - 1) * stride + span).saturating_sub(extent);
            let (before, after) = match auto_pad.as_str() {
                "NOTSET" => (pads[i], pads[rank + i]),
                "VALID" => (0, 0),
                "SAME_UPPER" => (same / 2, same.div_ceil(2)),
                "SAME_LOWER" => (same.div_ceil(2), same / 2),
                other => return Err(format!("the auto_pad {other:?} is not supported")),
            };
            let rounds_up = rounds_up && auto_pad == "NOTSET";
            let slack = if rounds_up { stride - 1 } else { 0 };
            let room = (before + extent + after + slack).checked_sub(span).ok_or_else(|| {
                format!("a kernel that spans {span} does not fit axis {axis} of {shape:?}")
            })?;
            let mut positions = room / stride + 1;
            // Rounding up adds no window that would start in the padding.
            positions -= usize::from(rounds_up && (positions - 1) * stride >= before + extent);
            let window = Window { axis, stride, dilation, before };
            Ok(Self { window, taps, positions, extent, after })
        };
        (0..rank).map(slide).collect()
    }

    /// Whether every tap lies inside the image.
    pub fn stays_inside(&self) -> bool {
        self.window.before == 0
            && self.window.index(self.taps - 1, self.positions - 1) < self.extent as i64
    }
}

pub fn spatial_rank(shape: &[usize]) -> Fallible<usize> {
    let rank = shape.len().checked_sub(2).filter(|&rank| rank > 0);
    rank.ok_or_else(|| format!("needs a batch, channels and an image, not {shape:?}"))
}

/// An attribute of `length` numbers, each of which is `least` unless it is given.
pub fn list(
    call: &mut Call,
    name: &'static str,
    length: usize,
    least: i64,
) -> Fallible<Vec<usize>> {
    checked(name, &call.ints(name)?.unwrap_or(vec![least; length]), length, least)
}

fn checked(name: &str, values: &[i64], length: usize, least: i64) -> Fallible<Vec<usize>> {
    if values.len() != length || !values.iter().all(|value| (least..=LARGEST).contains(value)) {
        return Err(format!("{name} must be {length} numbers from {least} to {LARGEST}"));
    }
    Ok(values.iter().map(|&value| value as usize).collect())
}
