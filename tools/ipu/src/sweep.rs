//! `ipu sweep`: one search, and the best plan for each of several budgets.

use crate::arguments::{Budget, Sweep};
use crate::summary::estimated_seconds;
use crate::{chart, files, model};
use anyhow::Result;
use ipu_driver::frontier::Fit;
use ipu_machine::Target;
use ipu_nn::{Error, ErrorKind};
use itertools::Itertools;
use serde_json::{Value, json};
use std::process::ExitCode;
use std::time::Instant;

struct Case {
    budget: u64,
    outcome: Result<Fit, Error>,
    /// Since the case before. The first includes the search.
    seconds: f64,
}

pub fn sweep(compiler: &ipu_driver::Compiler, arguments: &Sweep, json: bool) -> Result<ExitCode> {
    let (compiler, progress) = model::start(compiler, &arguments.passes);
    let unit = compiler.read(&arguments.model.source(None))?;
    progress.show("rewriting");
    let (graphs, settings) = compiler.candidates(unit)?;
    progress.show("planning");
    let mut started = Instant::now();
    let mut frontier = ipu_driver::pipeline::alternatives(&graphs, &settings);
    let bytes = |budget: &Budget| budget.0.unwrap_or(settings.budget);
    let mut budgets = arguments.budgets.iter().map(bytes).collect_vec();
    if budgets.is_empty() {
        let fits = frontier.all()?.into_iter().rev().map(|fit| fit.peak.all);
        budgets = fits
            .filter(|&bytes| bytes <= settings.budget)
            .pad_using(1, |_| settings.budget)
            .collect();
    }
    let mut cases = Vec::new();
    for budget in budgets {
        let outcome = match frontier.fastest(budget).1 {
            Err(error) if error.kind == ErrorKind::Invalid || !frontier.has_plans() => {
                return Err(error.into());
            }
            outcome => outcome,
        };
        let seconds = std::mem::replace(&mut started, Instant::now()).elapsed().as_secs_f64();
        cases.push(Case { budget, outcome, seconds });
    }
    if let Some(path) = &arguments.svg {
        let points = frontier.all()?.iter().map(|fit| (fit.peak.all, fit.cycles)).collect_vec();
        files::write(path, chart::frontier(&points).as_bytes())?;
    }
    drop(progress);
    files::print(&if json {
        format!("{:#}\n", document(&cases, &settings.target))
    } else {
        table(&cases, &settings.target)
    })?;
    Ok(ExitCode::SUCCESS)
}

fn document(cases: &[Case], target: &Target) -> Value {
    let case = |case: &Case| {
        let (fit, refusal) = (case.outcome.as_ref().ok(), case.outcome.as_ref().err());
        json!({
            "budget": case.budget,
            "status": if fit.is_some() { "pass" } else { "does-not-fit" },
            "cycles": fit.map(|fit| fit.cycles),
            "peak_bytes": fit.map(|fit| fit.peak),
            "estimated_seconds": fit.map(|fit| estimated_seconds(target.seconds(fit.cycles, fit.host_bytes))),
            "estimated_cycles": fit.map(|fit| fit.estimate.cycles),
            "estimated_bytes": fit.map(|fit| json!({
                "all": fit.estimate.all,
                "tensors": fit.estimate.tensors,
                "exchange_programs": fit.estimate.exchange_programs,
            })),
            "planning_seconds": case.seconds,
            "smallest_budget": refusal.and_then(|refusal| refusal.smallest_budget),
            "op": refusal.and_then(|refusal| refusal.location.label()),
        })
    };
    let seconds: f64 = cases.iter().map(|case| case.seconds).sum();
    json!({ "cases": cases.iter().map(case).collect_vec(), "planning_seconds": seconds })
}

fn table(cases: &[Case], target: &Target) -> String {
    let mut lines = vec![
        format!("{:>24}{:^24}{:^20}{:^27}{:>10}{:^20}", "", "cycles", "estimated bytes", "placed bytes", "", "estimated ms").trim_end().to_owned(),
        "  budget  status          simulated   estimated   tensors  exchange      all  tensors  support  planning    cycles      host".into(),
    ];
    for Case { budget, outcome, seconds } in cases {
        lines.push(match outcome {
            Ok(Fit { cycles, host_bytes, estimate, peak, .. }) => format!(
                "{budget:>8}  {:<13}{cycles:>12}{:>12}{:>10}{:>10}{:>9}{:>9}{:>9}{seconds:>8.2} s{}",
                "pass",
                estimate.cycles,
                estimate.tensors,
                estimate.exchange_programs,
                peak.all,
                peak.tensors,
                peak.support,
                target.seconds(*cycles, *host_bytes).map(|it| format!("{:>10.3}", it * 1e3)).concat(),
            ),
            Err(Error { smallest_budget, location, .. }) => {
                let op = location.label().map_or(String::new(), |op| format!("at {op:?}; "));
                let remedy = smallest_budget.map_or("no budget works".into(), |bytes| {
                    format!("the smallest budget that works is {bytes}")
                });
                format!("{budget:>8}  does-not-fit  {op}{remedy}")
            }
        });
    }
    lines.join("\n") + "\n"
}
