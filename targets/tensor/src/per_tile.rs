//! A number for each tile, stored by runs of tiles that share it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// Written `0: 0x80000, 128: 0x80400`: each value holds from its tile to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<(usize, u32)>")]
pub struct PerTile(Vec<(usize, u32)>);

impl PerTile {
    /// The value on `tile`. The last run has no end.
    pub fn get(&self, tile: usize) -> u32 {
        self.0[self.0.partition_point(|(first, _)| *first <= tile) - 1].1
    }

    /// The first tile and the value of each run.
    pub fn runs(&self) -> &[(usize, u32)] {
        &self.0
    }
}

impl TryFrom<Vec<(usize, u32)>> for PerTile {
    type Error = String;

    fn try_from(mut runs: Vec<(usize, u32)>) -> Result<Self, String> {
        if !matches!(runs.first(), Some((0, _))) || !runs.is_sorted_by(|a, b| a.0 < b.0) {
            return Err("the tiles must start at 0 and rise".into());
        }
        runs.dedup_by_key(|(_, value)| *value);
        Ok(Self(runs))
    }
}

impl fmt::Display for PerTile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = self.0.iter().map(|(tile, value)| format!("{tile}: {value:#x}"));
        write!(f, "{}", runs.format(", "))
    }
}

impl FromStr for PerTile {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let run = |run: &str| {
            let (tile, value) = run.split_once(':')?;
            let (digits, radix) =
                value.trim().strip_prefix("0x").map_or((value.trim(), 10), |hex| (hex, 16));
            Some((tile.trim().parse().ok()?, u32::from_str_radix(digits, radix).ok()?))
        };
        let located = |text: &str| {
            run(text).ok_or_else(|| format!("expected `TILE: NUMBER`, found `{}`", text.trim()))
        };
        text.split(',').map(located).collect::<Result<Vec<_>, _>>()?.try_into()
    }
}
