//! All that an experiment did and found.

use crate::experiment::artifact::{Artifact, sha256};
use crate::experiment::command::Execution;
use crate::experiment::file::{Experiment, Side};
use crate::experiment::platform::Platform;
use crate::experiment::verdict::Verdict;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::Path;
use strum::IntoStaticStr;

pub(crate) const FORMAT_VERSION: u64 = 1;

/// One run of an experiment, with all that its verdict follows from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(crate) version: u64,
    /// As judged at the end of the run. [`Record::verify`] judges it again.
    pub verdict: Verdict,
    /// Why it is not `pass`.
    pub reasons: Vec<String>,
    pub(crate) platform: Platform,
    /// Where the commands ran.
    pub(crate) folder: String,
    /// With its defaults filled in.
    pub(crate) experiment: Experiment,
    pub(crate) artifacts: Vec<Artifact>,
    pub(crate) models: Vec<Comparison>,
    pub(crate) checks: Vec<Outcome>,
    /// In the order in which they ran.
    pub(crate) commands: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The name of its model or its check.
    pub subject: String,
    pub side: Side,
    #[serde(flatten)]
    pub execution: Execution,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub reference: Outcome,
    pub candidate: Outcome,
    /// Empty unless both sides passed.
    pub outputs: Vec<OutputAgreement>,
}

/// What became of a model or a check on one side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub name: String,
    pub side: Side,
    pub status: Status,
    pub is_expected_to_fail: bool,
    pub problem: Option<String>,
    /// For a model that passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub figures: Option<Figures>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Passed,
    Failed,
    /// It gave no answer to rely on, which is never the failure that was expected.
    Broken,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Figures {
    /// Simulated.
    pub cycles: u64,
    pub peak_bytes: u64,
    pub compile_seconds: Spread,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
    pub samples: Vec<f64>,
}

/// How close the candidate's output is to the reference's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputAgreement {
    /// The output's, which one side may lack.
    pub name: String,
    /// Whether both sides have it, with the same type and bytes.
    pub is_identical: bool,
    /// `None` if one side lacks the output, or their types differ.
    pub cosine: Option<f64>,
    /// The largest, over the reference's largest value. `None` if no tolerance could cover it.
    pub error: Option<f64>,
}

impl Spread {
    /// There is at least one sample. Microseconds survive JSON exactly, so a verdict can be checked.
    pub fn of(samples: &[f64]) -> Self {
        let round = |seconds: f64| (seconds * 1e6).round() / 1e6;
        let samples: Vec<_> = samples.iter().copied().map(round).collect();
        let (mut sorted, last) = (samples.clone(), samples.len() - 1);
        sorted.sort_by(f64::total_cmp);
        let median = round(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]));
        Self { median, min: sorted[0], max: sorted[last], samples }
    }
}

impl Record {
    /// Indented, with a final newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a record is plain data") + "\n"
    }

    /// Refuses any other format version. It does not [verify](Record::verify) the record.
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let value: Value =
            serde_json::from_str(&text).context("this is not a record, or is damaged")?;
        let version =
            value["version"].as_u64().context("this is not a record: it has no version")?;
        ensure!(
            version == FORMAT_VERSION,
            "the record has format version {version}; this release reads version {FORMAT_VERSION}"
        );
        serde_json::from_value(value).context("the record is damaged")
    }

    /// What stands in the way of relying on the record. `folder` replaces the one that it names.
    pub fn verify(&self, folder: Option<&Path>) -> Vec<String> {
        let folder = folder.unwrap_or(self.folder.as_ref());
        let differs = |artifact: &Artifact| match sha256(&folder.join(&artifact.path)) {
            Ok(hash) if hash == artifact.sha256_before => None,
            Ok(_) => Some(format!("{} is not the file that was used", artifact.path)),
            Err(error) => Some(format!("{} cannot be read: {error}", artifact.path)),
        };
        let mut problems: Vec<_> = self.artifacts.iter().filter_map(differs).collect();
        match self.judge() {
            (verdict, _) if verdict != self.verdict => problems.push(format!(
                "the record says `{}`, but its contents give `{verdict}`",
                self.verdict
            )),
            (Verdict::Void, reasons) => {
                problems.push(format!("it is void: {}", reasons.join("; ")))
            }
            _ => {}
        }
        problems
    }
}
