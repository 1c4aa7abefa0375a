//! `ipu reduce`.

use crate::agreement::Agreement;
use crate::arguments::{Model, Passes};
use crate::progress::Progress;
use crate::{files, inputs, model};
use anyhow::{Context, Error, Result};
use clap::Args;
use ipu_driver::npz::Arrays;
use ipu_driver::pipeline::{Settings, Stage};
use ipu_driver::reduce::Example;
use ipu_mlir::{Body, Module, Unit};
use ipu_simulator::{Failure, Mode, Simulator};
use itertools::Itertools;
use serde_json::json;
use std::mem::{Discriminant, discriminant};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
pub struct Job {
    #[command(flatten)]
    pub model: Model,
    #[command(flatten)]
    pub passes: Passes,
    /// Arrays named after the model's inputs [default: seeded random values]
    #[arg(long, value_name = "IN.npz")]
    pub inputs: Option<PathBuf>,
    /// Watch every access to tile memory (slower)
    #[arg(long)]
    checked: bool,
    /// Where to write the small model. Its inputs go beside it, in NAME.inputs.npz
    #[arg(short, long, value_name = "NAME.mlir")]
    pub output: PathBuf,
}

/// How a model fails, apart from the names and the numbers.
#[derive(PartialEq)]
enum Kind {
    /// With the first words of the message.
    Refusal(String),
    Run(Discriminant<Failure>),
    Check,
}

pub fn reduce(job: &Job, json: bool) -> Result<ExitCode> {
    let (progress, arrays) =
        (Progress::start(), job.inputs.as_deref().map(Arrays::read).transpose()?);
    let mut unit =
        job.model.read(arrays.as_ref().map(Arrays::shapes).unwrap_or_default(), &progress)?;
    let graph = model::graph_of(&unit)?.pruned();
    anyhow::ensure!(
        !graph.is_planned(),
        "this IR is planned already; give the model, or IR from before ipu-plan"
    );
    let inputs = match arrays {
        Some(arrays) => arrays.select(&inputs::ports(&graph), &Settings::of(&unit)?.interface)?,
        None => ipu_driver::pipeline::seeded_inputs(&graph)?,
    };
    model::calibrate_on(&mut unit, &job.passes, |_| inputs::as_file(&graph, &inputs))?;
    // Samples are for the whole model's inputs, so what they decide is decided first.
    if Settings::of(&unit)?.calibration.is_some() {
        unit = model::advance(unit, &job.passes, Stage::Precision, &progress)?.to_unit()?;
    }
    let original = Example { graph: model::graph_of(&unit)?.pruned(), inputs };
    let settings = ipu_driver::pipeline::settings_for_part(&unit)?;
    let with = |it: &Example| Unit {
        name: unit.name.clone(),
        settings: settings.clone(),
        body: Body::Graph(it.graph.clone()),
    };
    let attempt = |it: &Example| failure(with(it), it, job, &progress);
    let (kind, _) = attempt(&original).context(
        "the model compiles, runs and agrees with the interpreter, so there is nothing to reduce",
    )?;
    let small = ipu_driver::reduce::shrink(original.clone(), |it| {
        attempt(it).is_some_and(|own| own.0 == kind)
    });
    let message = attempt(&small).map(|it| it.1).unwrap_or_default();

    let beside = job.output.with_extension("inputs.npz");
    let contents = [
        (&job.output, Module::from_unit(&with(&small))?.print().into_bytes()),
        (&beside, inputs::archive(&small.graph, &small.inputs)?),
    ];
    let staged: Vec<_> = contents
        .iter()
        .map(|(path, bytes)| ipu_files::stage(path, |to| to.write_all(bytes)))
        .try_collect()
        .map_err(Error::msg)?;
    staged.into_iter().try_for_each(ipu_files::Staged::commit).map_err(Error::msg)?;
    drop(progress);
    let (before, after, path, beside) =
        (original.ops(), small.ops(), job.output.display(), beside.display());
    files::print(&match json {
        true => format!(
            "{:#}\n",
            json!({ "status": "pass", "ops": after, "original_ops": before, "error": message, "model": path.to_string(), "inputs": beside.to_string() })
        ),
        false => format!(
            "{after} of {before} ops still fail: {message}\nipu run {path} --inputs {beside} --check{}\n",
            if job.checked { " --checked" } else { "" }
        ),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn failure(
    unit: Unit,
    Example { graph, inputs }: &Example,
    job: &Job,
    progress: &Progress,
) -> Option<(Kind, String)> {
    let package = match model::package(unit, &Passes::default(), progress) {
        Ok(compiled) => compiled.package,
        Err(error) => {
            let message = error
                .downcast_ref::<ipu_nn::Error>()
                .map_or(error.to_string(), |it| it.message.clone());
            let words = message.split(' ').filter(|word| word.chars().all(char::is_alphabetic));
            return Some((Kind::Refusal(words.take(4).join(" ")), error.to_string()));
        }
    };
    let mode = Mode { is_checked: job.checked, ..Mode::FAST };
    match Simulator::load(&package, mode).map_err(Failure::Fault).and_then(|mut it| it.run(inputs))
    {
        Err(failure) => Some((Kind::Run(discriminant(&failure)), failure.to_string())),
        Ok(outputs) => {
            let error =
                Agreement::require(&package, &outputs, &ipu_reference::run(graph, inputs).ok()?)
                    .err()?;
            Some((Kind::Check, error.to_string()))
        }
    }
}
