//! What a job prints when it is done, as lines or as JSON.

use crate::files;
use anyhow::{Error, Result};
use ipu_driver::pipeline::Precision;
use ipu_driver::{Agreement, Compiled, narrowest};
use ipu_machine::Target;
use ipu_package::Package;
use ipu_plan::Explanation;
use ipu_simulator::{Saturated, Timing};
use itertools::Itertools;
use serde_json::{Value, json};
use std::process::ExitCode;
use std::time::Duration;

#[derive(Default)]
pub struct Summary {
    lines: Vec<String>,
    times: Vec<String>,
    advice: Option<&'static str>,
    json: Value,
}

pub fn estimated_seconds([computing, moving]: [f64; 2]) -> Value {
    json!({ "cycles": computing, "host_transfers": moving })
}

impl Summary {
    /// `runs` has the name of each function that is timed. The figures are their sums.
    pub fn add_package(&mut self, package: &Package, runs: &[(&str, Timing)]) -> Result<()> {
        let (usage, target) = (package.verify().map_err(Error::msg)?, &package.target);
        let figures = |it: &Timing| [it.cycles, it.bytes_from_host, it.bytes_to_host];
        let [cycles, from, to] =
            [0, 1, 2].map(|place| runs.iter().map(|it| figures(&it.1)[place]).sum());
        for (name, timing) in runs.iter().filter(|_| runs.len() > 1) {
            let [cycles, from, to] = figures(timing);
            self.lines.push(format!(
                "@{name}: {cycles} simulated cycles, {from} bytes in, {to} bytes out"
            ));
            self.append(
                "functions",
                json!({ "name": name, "cycles": cycles, "host_bytes": { "in": from, "out": to } }),
            );
        }
        self.lines.extend([
            format!("{} simulated cycles on {} tiles of {}", cycles, target.tiles, target.name),
            format!(
                "fullest tile: {}, with {} bytes ({} of tensors, {} of code and stacks)",
                usage.tile, usage.all, usage.tensors, usage.support
            ),
        ]);
        self.add_transfers(cycles, [from, to], target);
        self.json["cycles"] = cycles.into();
        self.json["tiles"] = target.tiles.into();
        self.json["fullest_tile"] = usage.tile.into();
        self.json["peak_bytes"] = json!(usage);
        Ok(())
    }

    /// `bytes` are those that go in, and out.
    pub fn add_transfers(&mut self, cycles: u64, bytes @ [from, to]: [u64; 2], target: &Target) {
        let [computing, moving] = target.seconds(cycles, bytes.iter().sum());
        self.lines.push(format!(
            "host transfers, not in the cycles: {from} bytes in, {to} bytes out; about {:.3} ms, beside {:.3} ms of cycles",
            moving * 1e3,
            computing * 1e3
        ));
        self.json["host_bytes"] = json!({ "in": from, "out": to });
        self.json["estimated_seconds"] = estimated_seconds([computing, moving]);
    }

    pub fn advise_on_speed(&mut self, Compiled { package, origin }: &Compiled) {
        const ADVICE: &str = "this computes in f32; to go faster, give --precision f16, or --calibration IN.npz to have each op's type chosen";
        let has_floats = package.vertices.iter().any(|it| it.definition.contains("f32"));
        if origin.as_ref().is_some_and(|it| it.settings.precision <= Precision::F32)
            && narrowest(package) == Precision::F32
            && has_floats
        {
            self.advice = Some(ADVICE);
        }
    }

    pub fn add_saturation(&mut self, all: &[Saturated]) {
        const MOST_LINES: usize = 5;
        let worst = all.iter().sorted_by_key(|it| std::cmp::Reverse(it.count)).take(MOST_LINES);
        self.lines.extend(worst.map(Saturated::to_string));
        if all.len() > MOST_LINES {
            self.lines.push(format!(
                "and so do {} more casts, which --json lists",
                all.len() - MOST_LINES
            ));
        }
        let entry = |it: &Saturated| json!({ "op": it.place.op, "trip": it.place.trip, "values": it.count, "of": it.elements, "excess": it.excess });
        if !all.is_empty() {
            self.json["saturation"] = all.iter().map(entry).collect();
        }
    }

    /// For people alone.
    pub fn add_line(&mut self, line: String) {
        self.lines.push(line);
    }

    /// Adds to a list of the JSON.
    pub fn append(&mut self, key: &str, item: Value) {
        let earlier = self.json[key].as_array().cloned().unwrap_or_default();
        self.json[key] = earlier.into_iter().chain([item]).collect();
    }

    /// For JSON alone.
    pub fn add_finding(&mut self, key: &str, finding: Value) {
        self.json[key] = finding;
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

    /// For a job whose stdout has IR, or generated text.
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

    /// Ends a job that has run, and has no result to keep.
    pub fn fail(mut self, message: &str, json: bool) -> Result<ExitCode> {
        eprintln!("error: {message}");
        self.json["status"] = "fail".into();
        self.json["error"] = message.into();
        if json {
            files::print(&format!("{:#}\n", self.json))?;
        }
        Ok(ExitCode::from(crate::BAD_INPUT))
    }

    pub fn print(mut self, json: bool) -> Result<()> {
        self.json["status"] = "pass".into();
        self.lines.extend((!self.times.is_empty()).then(|| self.times.join(", ")));
        if let Some(advice) = self.advice {
            self.json["advice"] = advice.into();
            self.lines.push(advice.into());
        }
        files::print(&if json {
            format!("{:#}\n", self.json)
        } else {
            self.lines.join("\n") + "\n"
        })
    }
}
