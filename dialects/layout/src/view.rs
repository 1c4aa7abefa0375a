//! How the indices of a move's source relate to its destination's.

use crate::Window;
use itertools::Itertools;
use std::{fmt, str::FromStr};

/// Which source element each destination element is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// The one with the same index.
    Same,
    /// The one at the same row-major position.
    Reshape,
    /// Along each axis, destination index `i` is source index `start + i·step`.
    Slice {
        /// For each axis, the source index of destination index 0.
        starts: Vec<usize>,
        /// One for each axis. A negative step runs backwards.
        steps: Vec<i64>,
    },
    /// The whole source lands at `offset` along `axis`; the rest is left alone.
    Insert {
        /// The one axis along which the destination may be longer.
        axis: usize,
        /// The destination index of source index 0.
        offset: usize,
    },
    /// By rising axis. An element with no source is left alone.
    Windows(Vec<Window>),
}

impl View {
    /// Checks that the view can take a tensor of one shape to the other.
    pub fn check(&self, from: &[usize], to: &[usize]) -> Result<(), String> {
        let mut axes = 0..from.len();
        let fits = match self {
            Self::Same => from == to,
            Self::Reshape => from.iter().product::<usize>() == to.iter().product(),
            Self::Slice { starts, steps } => {
                [starts.len(), steps.len(), to.len()] == [from.len(); 3]
                    && axes.all(|a| {
                        let last = starts[a] as i128 + (to[a] as i128 - 1) * i128::from(steps[a]);
                        starts[a] < from[a] && (0..from[a] as i128).contains(&last)
                    })
            }
            Self::Insert { axis, offset } => {
                from.len() == to.len()
                    && axes.contains(axis)
                    && offset.saturating_add(from[*axis]) <= to[*axis]
                    && axes.all(|a| a == *axis || from[a] == to[a])
            }
            Self::Windows(windows) => Window::fit(windows, from, to),
        };
        if fits { Ok(()) } else { Err(format!("the view `{self}` cannot take {from:?} to {to:?}")) }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Same => f.write_str("same"),
            Self::Reshape => f.write_str("reshape"),
            Self::Slice { starts, steps } => {
                let axes = starts.iter().zip(steps).map(|(start, step)| format!("{start}:{step}"));
                write!(f, "slice [{}]", axes.format(", "))
            }
            Self::Insert { axis, offset } => write!(f, "insert d{axis} at {offset}"),
            Self::Windows(windows) => write!(f, "windows [{}]", windows.iter().format(", ")),
        }
    }
}

impl FromStr for View {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let compact: String = text.split_whitespace().collect();
        let slice = || {
            let axes = compact.strip_prefix("slice[")?.strip_suffix(']')?.split_terminator(',');
            let axis = |axis: &str| {
                let (start, step) = axis.split_once(':')?;
                Some((start.parse::<usize>().ok()?, step.parse::<i64>().ok()?))
            };
            let (starts, steps) = axes.map(axis).collect::<Option<_>>()?;
            Some(Self::Slice { starts, steps })
        };
        let insert = || {
            let (axis, offset) = compact.strip_prefix("insertd")?.split_once("at")?;
            Some(Self::Insert { axis: axis.parse().ok()?, offset: offset.parse().ok()? })
        };
        let windows = || {
            let list = compact.strip_prefix("windows[")?.strip_suffix(']')?.split_terminator(',');
            list.map(str::parse).try_collect().ok().map(Self::Windows)
        };
        match compact.as_str() {
            "same" => Ok(Self::Same),
            "reshape" => Ok(Self::Reshape),
            _ => slice().or_else(insert).or_else(windows).ok_or_else(|| {
                format!("expected `same`, `reshape`, `slice [START:STEP, ...]`, `insert dN at OFFSET` or `windows [dN stride S dilation D before B, ...]`, found `{text}`")
            }),
        }
    }
}
