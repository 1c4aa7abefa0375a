//! The verdict follows from the rest of the record alone.

use crate::experiment::file::Requirements;
use crate::experiment::record::{Comparison, Outcome, OutputAgreement, Record, Status};
use serde::{Deserialize, Serialize};
use strum::Display;

/// What an experiment says of the candidate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Everything passed or failed as expected, and every requirement is met.
    Pass,
    /// Some outcome was not the expected one, or a requirement is not met.
    Fail,
    /// A file changed during the run, so the figures prove nothing.
    Void,
}

impl Record {
    pub(crate) fn judge(&self) -> (Verdict, Vec<String>) {
        let changed = self.artifacts.iter().filter(|artifact| artifact.has_changed());
        let changed: Vec<_> =
            changed.map(|it| format!("{} changed during the run", it.path)).collect();
        if !changed.is_empty() {
            return (Verdict::Void, changed);
        }
        let models = self.models.iter().flat_map(|model| [&model.reference, &model.candidate]);
        let mut reasons: Vec<_> =
            models.chain(&self.checks).filter_map(Outcome::surprise).collect();
        reasons.extend(self.models.iter().flat_map(|it| it.shortfalls(&self.experiment.require)));
        (if reasons.is_empty() { Verdict::Pass } else { Verdict::Fail }, reasons)
    }
}

impl Outcome {
    fn surprise(&self) -> Option<String> {
        let what = match (self.status, self.is_expected_to_fail) {
            (Status::Passed, false) | (Status::Failed, true) => return None,
            (Status::Passed, true) => "passed, but was expected to fail",
            _ => self.problem.as_deref().unwrap_or("failed"),
        };
        Some(format!("{:?}: the {} {what}", self.name, self.side))
    }
}

impl Comparison {
    fn shortfalls(&self, require: &Requirements) -> Vec<String> {
        let (Some(old), Some(new)) = (&self.reference.figures, &self.candidate.figures) else {
            return Vec::new();
        };
        let seconds = [old, new].map(|it| it.compile_seconds.median);
        let limits = [
            (
                "cycles",
                [old.cycles, new.cycles].map(|it| it as f64),
                Some(require.max_cycles_ratio),
            ),
            (
                "bytes",
                [old.peak_bytes, new.peak_bytes].map(|it| it as f64),
                require.max_bytes_ratio,
            ),
            ("compile", seconds, require.max_compile_ratio),
        ];
        let over = limits.into_iter().filter_map(|(what, [old, new], limit)| {
            let limit = limit.filter(|limit| new > old * limit)?;
            Some(format!("{new} against {old} is over the max_{what}_ratio of {limit}"))
        });
        let apart = self.outputs.iter().filter_map(|output| output.shortfall(require));
        over.chain(apart).map(|reason| format!("{:?}: {reason}", self.candidate.name)).collect()
    }
}

impl OutputAgreement {
    fn shortfall(&self, require: &Requirements) -> Option<String> {
        let why = match self.cosine.zip(self.error) {
            None => "differs in a type, a shape, an integer or a value that is not finite, or one side lacks it".into(),
            Some((cosine, _)) if cosine < require.min_cosine => {
                format!("has a cosine of {cosine:.6}, below the min_cosine of {}", require.min_cosine)
            }
            Some((_, error)) if error > require.max_error => {
                format!("has an error of {error:.2e}, over the max_error of {}", require.max_error)
            }
            Some(_) => return None,
        };
        Some(format!("output {:?} {why}", self.name))
    }
}
