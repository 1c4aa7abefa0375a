//! `ipu reduce`.

use crate::arguments::{Model, Passes};
use crate::{files, model};
use anyhow::{Error, Result};
use clap::Args;
use ipu_driver::npz::Arrays;
use ipu_driver::pipeline::Settings;
use ipu_driver::reduce::Reduced;
use ipu_driver::{Compiler, graph_of, inputs};
use ipu_mlir::Module;
use ipu_simulator::Mode;
use itertools::Itertools;
use serde_json::json;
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

pub fn reduce(compiler: &Compiler, job: &Job, json: bool) -> Result<ExitCode> {
    let ((compiler, progress), arrays) =
        (model::start(compiler, &job.passes), job.inputs.as_deref().map(Arrays::read).transpose()?);
    let unit = compiler.read(&job.model.source(arrays.as_ref()))?;
    let (ports, interface) = (inputs::ports(graph_of(&unit)?), Settings::of(&unit)?.interface);
    let inputs = arrays.map(|arrays| arrays.select(&ports, &interface)).transpose()?;
    let Reduced { unit, example: small, original_ops, message } =
        compiler.reduce(unit, inputs, Mode { is_checked: job.checked, ..Mode::FAST })?;
    let beside = job.output.with_extension("inputs.npz");
    let contents = [
        (
            &job.output,
            Module::from_units(compiler.registry(), &[unit])?
                .print(&model::folder_of(Some(&job.output)))
                .into_bytes(),
        ),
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
        (original_ops, small.ops(), job.output.display(), beside.display());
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
