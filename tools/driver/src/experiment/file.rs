//! The experiment file. Its paths start from its own folder.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use strum::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Side {
    Reference,
    Candidate,
}

pub(crate) const SIDES: [Side; 2] = [Side::Reference, Side::Candidate];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Experiment {
    pub repeats: NonZeroU16,
    /// For each command.
    pub timeout_seconds: NonZeroU32,
    pub reference: Compiler,
    pub candidate: Compiler,
    pub require: Requirements,
    pub models: Vec<Model>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Compiler {
    /// Without one, the `ipu` that runs the experiment.
    pub binary: Option<String>,
    /// Arguments for the `ipu-opt` beside the binary, which then runs between import and compile.
    pub pipeline: Vec<String>,
    pub options: Vec<String>,
}

/// Ratios are the candidate's figure over the reference's, on each model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Requirements {
    pub min_cosine: f64,
    pub max_error: f64,
    pub max_cycles_ratio: f64,
    pub max_bytes_ratio: Option<f64>,
    pub max_compile_ratio: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Model {
    pub path: String,
    pub name: Option<String>,
    #[serde(default)]
    pub dims: BTreeMap<String, usize>,
    #[serde(default)]
    pub options: Vec<String>,
    pub inputs: Option<String>,
    /// Other files that it depends on.
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub expect_failure: Vec<Side>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    pub name: String,
    pub command: Vec<String>,
    #[serde(default = "both")]
    pub sides: Vec<Side>,
    #[serde(default)]
    pub files: Vec<String>,
    #[serde(default)]
    pub expect_failure: Vec<Side>,
}

fn both() -> Vec<Side> {
    SIDES.into()
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            repeats: NonZeroU16::new(3).expect("it is not zero"),
            timeout_seconds: NonZeroU32::new(3600).expect("it is not zero"),
            reference: Compiler::default(),
            candidate: Compiler::default(),
            require: Requirements::default(),
            models: Vec::new(),
            checks: Vec::new(),
        }
    }
}

impl Default for Requirements {
    fn default() -> Self {
        Self {
            min_cosine: 0.999,
            max_error: 0.02,
            max_cycles_ratio: 1.0,
            max_bytes_ratio: None,
            max_compile_ratio: None,
        }
    }
}

impl Model {
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.path)
    }
}

impl Experiment {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let this: Self = toml::from_str(&encoding_rs::UTF_8.decode(bytes).0)?;
        ensure!(
            this.models.len() + this.checks.len() > 0,
            "there are no [[models]] and no [[checks]]"
        );
        let names =
            this.models.iter().map(Model::name).chain(this.checks.iter().map(|it| &*it.name));
        if let Some(name) = names.duplicates().next() {
            bail!("two models or checks are called {name:?}; give each a name of its own");
        }
        for Check { name, command, sides, expect_failure, .. } in &this.checks {
            ensure!(
                !command.is_empty() && !sides.is_empty(),
                "check {name:?} needs a command, and a side to run on"
            );
            if let Some(side) = expect_failure.iter().find(|side| !sides.contains(side)) {
                bail!("check {name:?} expects a failure of the {side}, on which it does not run");
            }
        }
        let Requirements { min_cosine, max_error, max_cycles_ratio, .. } = this.require;
        let ratios = [this.require.max_bytes_ratio, this.require.max_compile_ratio];
        let mut limits =
            [max_error, max_cycles_ratio].into_iter().chain(ratios.into_iter().flatten());
        ensure!(
            (-1.0..=1.0).contains(&min_cosine) && limits.all(|it| it.is_finite() && it >= 0.0),
            "in [require], min_cosine must be from -1 to 1, and the others finite and not negative"
        );
        Ok(this)
    }

    pub fn compiler(&self, side: Side) -> &Compiler {
        [&self.reference, &self.candidate][side as usize]
    }
}
