//! What a job prints when it is done, as lines or as JSON.

use crate::agreement::Agreement;
use crate::files;
use anyhow::{Error, Result};
use ipu_package::Package;
use ipu_planner::Explanation;
use ipu_simulator::Timing;
use serde_json::{Value, json};
use std::time::Duration;

#[derive(Default)]
pub struct Summary {
    lines: Vec<String>,
    times: Vec<String>,
    json: Value,
}

impl Summary {
    pub fn add_package(&mut self, package: &Package, timing: &Timing) -> Result<()> {
        let usage = package.verify().map_err(Error::msg)?;
        let (target, from, to) = (&package.target, timing.bytes_from_host, timing.bytes_to_host);
        self.lines.extend([
            format!(
                "{} simulated cycles on {} tiles of {}",
                timing.cycles, target.tiles, target.name
            ),
            format!(
                "fullest tile: {}, with {} bytes ({} of tensors, {} of code and stacks)",
                usage.tile, usage.all, usage.tensors, usage.support
            ),
            format!("host transfers, not in the cycles: {from} bytes in, {to} bytes out"),
        ]);
        self.json["cycles"] = timing.cycles.into();
        self.json["tiles"] = target.tiles.into();
        self.json["fullest_tile"] = usage.tile.into();
        self.json["peak_bytes"] = json!(usage);
        self.json["host_bytes"] = json!({ "in": from, "out": to });
        Ok(())
    }

    pub fn add_instructions(&mut self, count: u64) {
        self.lines.push(format!("{count} instructions, a bundle counted as one"));
        self.json["instructions"] = count.into();
    }

    pub fn add_explanations(&mut self, explanations: &[Explanation]) {
        self.lines.push("The planner's estimates for each op:\n".into());
        self.lines.extend(explanations.iter().map(Explanation::to_string));
        self.json["explain"] = json!(explanations);
    }

    /// For a job whose stdout has the IR.
    pub fn print_aside(self) {
        self.lines.iter().for_each(|line| eprintln!("{line}"));
    }

    pub fn add_seconds(&mut self, activity: &str, time: Duration) {
        self.times.push(format!("{activity} {:.3} s", time.as_secs_f64()));
        self.json[format!("{activity}_seconds")] = time.as_secs_f64().into();
    }

    /// Keeps the JSON's keys the same for a package as for a model.
    pub fn add_nothing_compiled(&mut self) {
        self.json["compile_seconds"] = 0.0.into();
    }

    pub fn add_agreement(&mut self, output: &str, agreement: &Agreement) {
        self.lines.push(format!("{output:?} agrees with the reference interpreter: {agreement}"));
        self.json["check"][output] =
            json!({ "largest_error": agreement.largest_error, "cosine": agreement.cosine });
    }

    /// For a job whose result is all that it has to say.
    pub fn print_bare(json: bool) -> Result<()> {
        if json { Self::default().print(json) } else { Ok(()) }
    }

    pub fn print(mut self, json: bool) -> Result<()> {
        self.json["status"] = "pass".into();
        self.lines.push(self.times.join(", "));
        files::print(&if json {
            format!("{:#}\n", self.json)
        } else {
            self.lines.join("\n") + "\n"
        })
    }
}
