//! `ipu run` and `ipu interpret`.

use crate::arguments::{self, Interpret, Model, Passes, Run};
use crate::model::graph_of;
use crate::progress::Progress;
use crate::summary::Summary;
use crate::{check, dump, files, inputs, model, overflow};
use anyhow::{Context, Error, Result, ensure};
use ipu_driver::npz::Arrays;
use ipu_driver::pipeline::Settings;
use ipu_mlir::{Body, Unit};
use ipu_package::Package;
use ipu_simulator::{Engine, Failure, Mode, Observer, Place, Simulator};
use itertools::Itertools;
use std::collections::HashMap;
use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

/// What is run.
pub struct Subject {
    pub package: Package,
    /// See [`ipu_tile_to_package::labels`].
    pub labels: HashMap<String, String>,
    /// What it was compiled from, in this job.
    pub unit: Option<Unit>,
}

fn subject(
    arguments: &Run,
    arrays: Option<&Arrays>,
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Subject> {
    let (model, passes, started) = (&arguments.model, &arguments.passes, Instant::now());
    let needs_source = arguments.check && arguments.source.is_none();
    let path = model.path.display();
    if !model.is_source() {
        let package = read_package(model, passes)?;
        ensure!(!needs_source, "{path} is a package, so --check needs --source MODEL");
        ensure!(!arguments.explain, "{path} is already compiled, so --explain cannot apply");
        summary.add_nothing_compiled();
        return Ok(Subject { package, labels: HashMap::new(), unit: None });
    }
    let mut unit = model.read_dumping(
        arrays.map(Arrays::shapes).unwrap_or_default(),
        &arguments.dump,
        progress,
    )?;
    // A mistake in the files should not have to wait for the compiler.
    arguments.output.iter().try_for_each(|it| ipu_files::check_output(it)).map_err(Error::msg)?;
    match (&unit.body, arrays) {
        (Body::Graph(graph), Some(arrays)) => {
            drop(arrays.select(&inputs::ports(graph), &Settings::of(&unit)?.interface)?)
        }
        (Body::Tiles(_), _) => ensure!(
            !needs_source,
            "{path} is already lowered to tiles, so --check needs --source MODEL"
        ),
        _ => {}
    }
    if let Some(samples) = &arguments.inputs {
        model::calibrate_on(&mut unit, passes, |_| Ok(samples.clone()))?;
    }
    let planned = match arguments.explain {
        true => model::explain(unit.clone(), passes, progress, summary)?,
        false => unit.clone(),
    };
    let compiled = model::package(planned, passes, progress)?;
    if arguments.output.is_some() {
        model::ensure_calibrated(&compiled.settings)?;
    }
    summary.add_seconds("compile", started.elapsed());
    summary.advise_on_speed(&compiled);
    Ok(Subject { package: compiled.package, labels: compiled.labels, unit: Some(unit) })
}

pub fn run(arguments: &Run, json: bool) -> Result<ExitCode> {
    let (progress, mut summary) = (Progress::start(), Summary::default());
    let is_exported = arguments.model.path.is_dir();
    ensure!(
        is_exported || arguments.card_output.is_none(),
        "--card-output needs a folder from `ipu export`"
    );
    let run = if is_exported { crate::export::run } else { run_and_write };
    let failure = run(arguments, json, &progress, &mut summary)?;
    drop(progress);
    match failure {
        Some(message) => summary.fail(&message, json),
        None => summary.print(json).map(|()| ExitCode::SUCCESS),
    }
}

/// Gives the reason if the run's numbers cannot be kept.
fn run_and_write(
    arguments: &Run,
    json: bool,
    progress: &Progress,
    summary: &mut Summary,
) -> Result<Option<String>> {
    let arrays = arguments.inputs.as_deref().map(Arrays::read).transpose()?;
    let mut started = Instant::now();
    let subject = subject(arguments, arrays.as_ref(), progress, summary)?;
    let Subject { package, labels, unit } = &subject;
    if unit.is_some() {
        started = Instant::now();
    }
    let inputs = match arrays {
        Some(arrays) => arrays.select(&package.inputs, &package.interface)?,
        None => inputs::random(package),
    };

    progress.show("loading");
    let counts =
        arguments.trace.is_some() || arguments.engine == Some(arguments::Engine::Instructions);
    let engine = if counts { Engine::Instructions } else { Engine::Fast };
    let mode = Mode { engine, is_checked: arguments.checked };
    let mut simulator = Simulator::load(package, mode).map_err(Error::msg)?;
    summary.add_seconds("load", started.elapsed());
    progress.show("simulating");
    let (mut outcome, mut times) = (Ok(Vec::new()), Vec::new());
    let mut follower = Follower { progress, traced: arguments.trace, is_aside: json };
    while outcome.is_ok() && times.len() < arguments.repeat as usize {
        let started = Instant::now();
        outcome = simulator.run_with(&inputs, &mut follower);
        times.push(started.elapsed());
        follower.traced = None;
    }
    if let Err(Failure::Fault(fault)) = outcome {
        return Err(Error::msg(fault));
    }
    times.sort();
    summary.add_seconds("run", times[times.len() / 2]);
    summary.add_package(package, &simulator.timing())?;
    simulator.instructions().into_iter().for_each(|count| summary.add_instructions(count));
    let labelled =
        |place: Place| Place { op: labels.get(&place.op).cloned().unwrap_or(place.op), ..place };
    let mut saturated = simulator.saturated();
    saturated.iter_mut().for_each(|it| it.place = labelled(it.place.clone()));
    summary.add_saturation(&saturated);
    drop(simulator);
    let outputs = match outcome {
        Ok(outputs) => outputs,
        Err(Failure::Saturation(mut first)) => {
            first.place = labelled(first.place);
            return Ok(Some(format!(
                "{first}\nthese inputs are larger than the samples that the scales came from; compile with a --calibration that has ones like them"
            )));
        }
        Err(Failure::Overflow(place)) => {
            progress.show("finding the pins that mend an overflow");
            let model = unit.as_ref().map(|unit| (unit, &arguments.passes));
            let advice = overflow::Advice::find(&labelled(place), model, &inputs, progress);
            summary.add_finding("overflow", advice.to_json());
            return Ok(Some(advice.message()));
        }
        Err(fault) => return Err(fault.into()),
    };

    if arguments.check || arguments.source.is_some() {
        let failure = check::check(arguments, &subject, (&inputs, &outputs), progress, summary)?;
        if failure.is_some() {
            return Ok(failure);
        }
    }
    let mut staged = Vec::new();
    if let Some(path) = &arguments.profile {
        let profile = ipu_simulator::profile(package).map_err(Error::msg)?;
        staged.push(ipu_files::stage(path, |to| profile.write(to)).map_err(Error::msg)?);
    }
    if let Some(path) = &arguments.output {
        let names = package.outputs.iter().map(|port| port.name.as_str());
        let is_declared = |name: &str| package.interface.outputs.iter().any(|it| it.name == name);
        let unseen = arguments
            .dump
            .iter()
            .filter(|name| !names.clone().contains(name.as_str()) && !is_declared(name));
        let dumped = match &unseen.collect_vec()[..] {
            [] => Vec::new(),
            unseen => dump::from_tiles((package, labels), &inputs, unseen)?,
        };
        let arrays = names.zip(&outputs).chain(dumped.iter().map(|(name, it)| (&**name, it)));
        let archive = ipu_driver::npz::archive_outputs(arrays, &package.interface)?;
        staged.push(ipu_files::stage(path, |to| to.write_all(&archive)).map_err(Error::msg)?);
    }
    staged.into_iter().try_for_each(ipu_files::Staged::commit).map_err(Error::msg)?;
    Ok(None)
}

/// Shows a run's progress, and its trace.
pub struct Follower<'p> {
    pub progress: &'p Progress,
    pub traced: Option<usize>,
    /// Whether stdout is kept for JSON.
    pub is_aside: bool,
}

impl Observer for Follower<'_> {
    fn progress(&mut self, done: usize, all: usize) {
        self.progress.count(done, all);
    }

    fn traced_tile(&self) -> Option<usize> {
        self.traced
    }

    fn trace(&mut self, lines: &str) -> Result<(), String> {
        self.progress.suspend(|| match self.is_aside {
            true => std::io::stderr().write_all(lines.as_bytes()).map_err(|why| why.to_string()),
            false => files::print(lines).map_err(|why| format!("{why:#}")),
        })
    }
}

pub fn interpret(arguments: &Interpret, json: bool) -> Result<ExitCode> {
    let (progress, arrays) = (Progress::start(), Arrays::read(&arguments.inputs)?);
    let unit = arguments.model.read_dumping(arrays.shapes(), &arguments.dump, &progress)?;
    let (graph, settings) = (graph_of(&unit)?, Settings::of(&unit)?);
    model::ensure_calibrated(&settings)?;
    let interface = settings.interface;
    ensure!(
        arguments.dump.is_empty() || !graph.is_planned(),
        "--dump needs IR from before ipu-plan"
    );
    progress.show("interpreting");
    let outputs = ipu_reference::run(graph, &arrays.select(&inputs::ports(graph), &interface)?)?;
    let names = graph.outputs.iter().map(|output| output.name.as_str());
    files::write(
        &arguments.output,
        &ipu_driver::npz::archive_outputs(names.zip(&outputs), &interface)?,
    )?;
    Summary::print_bare(json)?;
    Ok(ExitCode::SUCCESS)
}

pub fn read_package(model: &Model, passes: &Passes) -> Result<Package> {
    let path = model.path.display();
    let package = ipu_tile_to_package::open(&files::read(&model.path)?)
        .map_err(Error::msg)
        .with_context(|| path.to_string())?;
    ensure!(
        !model.binds_shapes() && passes.given().is_empty(),
        "{path} is already compiled, so options of the compiler cannot apply"
    );
    Ok(package)
}
