//! A record in short, for people.

use crate::experiment::record::{Comparison, Outcome, Record, Status};
use ipu_table::{Cell, Table};
use itertools::Itertools;

impl Outcome {
    fn cells(&self) -> Vec<Cell> {
        let status = match (self.status, self.is_expected_to_fail) {
            (Status::Failed, true) => "failed, as expected",
            (Status::Passed, true) => "passed, unexpectedly",
            (status, _) => status.into(),
        };
        [&self.name, &self.side.to_string(), status].map(Cell::from).into()
    }
}

impl Comparison {
    fn rows(&self) -> [Vec<Cell>; 2] {
        let mut rows = [&self.reference, &self.candidate].map(|outcome| {
            let figures = outcome.figures.as_ref();
            let seconds = figures.map(|it| &it.compile_seconds);
            let mut cells = outcome.cells();
            cells.extend(
                [figures.map(|it| it.cycles), figures.map(|it| it.peak_bytes)].map(Cell::from),
            );
            let times =
                [seconds.map(|it| it.median), seconds.map(|it| it.min), seconds.map(|it| it.max)];
            cells.extend(times.map(|time| Cell::decimal(time, 3)));
            cells
        });
        let both = self.reference.figures.as_ref().zip(self.candidate.figures.as_ref());
        let ratio = both.map(|(old, new)| new.cycles as f64 / old.cycles as f64);
        let cosine = self.outputs.iter().map(|it| it.cosine).reduce(|a, b| Some(a?.min(b?)));
        rows[0].extend([Cell::Missing, Cell::Missing]);
        rows[1].extend([Cell::decimal(ratio, 4), Cell::decimal(cosine.flatten(), 6)]);
        rows
    }
}

impl Record {
    /// Tables of the models and the checks, and then the verdict with its reasons.
    pub fn to_text(&self) -> String {
        let models = Table {
            title: format!(
                "Cycles are simulated. Compile times are the median of {}.",
                self.experiment.repeats
            ),
            columns: vec![
                "model",
                "side",
                "status",
                "cycles",
                "peak_bytes",
                "compile_s",
                "min",
                "max",
                "cycles_ratio",
                "least_cosine",
            ],
            rows: self.models.iter().flat_map(Comparison::rows).collect(),
            ..Table::default()
        };
        let checks = Table {
            columns: vec!["check", "side", "status"],
            rows: self.checks.iter().map(Outcome::cells).collect(),
            ..Table::default()
        };
        let tables = [models, checks].into_iter().filter(|table| !table.rows.is_empty());
        let reasons = self.reasons.iter().map(|reason| format!("  {reason}\n")).join("");
        format!("{}\nverdict: {}\n{reasons}", tables.map(|it| it.to_text()).join(""), self.verdict)
    }
}
