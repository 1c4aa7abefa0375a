//! Sliding windows, as convolution and pooling read them.

use std::ops::Range;
use std::{fmt, str::FromStr};

/// Keeps every index of a window far from overflow.
const LARGEST: usize = 1 << 20;

/// Turns `axis` into an axis of taps and then one of positions.
///
/// Tap `t` at position `p` is index `p·stride + t·dilation - before`. Where that lies
/// outside the axis, the element has no source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// An axis of the source.
    pub axis: usize,
    /// Indices from one position to the next.
    pub stride: usize,
    /// Indices from one tap to the next.
    pub dilation: usize,
    /// Indices of padding ahead of the axis's first.
    pub before: usize,
}

impl Window {
    /// The index that `tap` reads at `position`.
    pub fn index(self, tap: usize, position: usize) -> i64 {
        (position * self.stride + tap * self.dilation) as i64 - self.before as i64
    }

    /// Those of `positions` at which `tap` lies inside an axis of `extent`.
    pub fn inside(self, tap: usize, positions: usize, extent: usize) -> Range<usize> {
        let reaching = |index: usize| {
            let distance = (index + self.before).saturating_sub(tap * self.dilation);
            distance.div_ceil(self.stride).min(positions)
        };
        reaching(0)..reaching(extent)
    }

    /// The first destination axis that a source axis becomes.
    pub fn axis_after(windows: &[Self], axis: usize) -> usize {
        axis + windows.iter().filter(|window| window.axis < axis).count()
    }

    /// Whether some element of `to` has no source.
    pub fn leave_gaps(windows: &[Self], from: &[usize], to: &[usize]) -> bool {
        windows.iter().any(|window| {
            let taps = Self::axis_after(windows, window.axis);
            let last = window.index(to[taps] - 1, to[taps + 1] - 1);
            window.before > 0 || last >= from[window.axis] as i64
        })
    }

    pub(crate) fn fit(windows: &[Self], from: &[usize], to: &[usize]) -> bool {
        let is_sound = |window: &Self| {
            window.axis < from.len()
                && window.before <= LARGEST
                && [window.stride, window.dilation].iter().all(|n| (1..=LARGEST).contains(n))
        };
        let is_kept = |axis: &usize| windows.iter().all(|window| window.axis != *axis);
        windows.is_sorted_by(|a, b| a.axis < b.axis)
            && windows.iter().all(is_sound)
            && to.len() == from.len() + windows.len()
            && (0..from.len())
                .filter(is_kept)
                .all(|axis| from[axis] == to[Self::axis_after(windows, axis)])
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { axis, stride, dilation, before } = self;
        write!(f, "d{axis} stride {stride} dilation {dilation} before {before}")
    }
}

impl FromStr for Window {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let compact: String = text.split_whitespace().collect();
        let (axis, rest) = compact.strip_prefix('d').ok_or(())?.split_once("stride").ok_or(())?;
        let (stride, rest) = rest.split_once("dilation").ok_or(())?;
        let (dilation, before) = rest.split_once("before").ok_or(())?;
        let [axis, stride, dilation, before] =
            [axis, stride, dilation, before].map(|number| number.parse().map_err(|_| ()));
        Ok(Self { axis: axis?, stride: stride?, dilation: dilation?, before: before? })
    }
}
