//! The figures of older kernels, for replaying the measurements that ran them.

use crate::rates::SumLoop;
use crate::{Formula, Target};
use serde::Deserialize;

#[derive(Deserialize)]
struct History {
    versions: Vec<Version>,
}

/// Dates are written `2026-09-05`, so they compare as text. Both ends are included.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Version {
    op: String,
    from: String,
    to: Option<String>,
    add: Option<Formula>,
    gelu: Option<Formula>,
    sum: Option<SumLoop>,
}

impl Target {
    /// This target with the kernel for `op` as it was on `date`, if its figures are known.
    pub fn with_kernel_version(mut self, op: &str, date: &str) -> Option<Self> {
        let history: History = toml::from_str(include_str!("../ipu21-versions.toml"))
            .expect("the built-in versions parse");
        let version = history.versions.into_iter().find(|version| {
            version.op == op
                && version.from.as_str() <= date
                && version.to.as_deref().is_none_or(|to| date <= to)
        })?;
        self.formulas.add = version.add.unwrap_or(self.formulas.add);
        self.formulas.gelu = version.gelu.unwrap_or(self.formulas.gelu);
        self.loops.sum = version.sum.unwrap_or(self.loops.sum);
        Some(self)
    }
}
