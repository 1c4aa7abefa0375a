//! `ipu report`.

use crate::arguments::{Model, Passes};
use crate::{files, model};
use anyhow::{Error, Result};
use clap::Args;
use ipu_driver::Compiler;
use ipu_driver::pipeline::Settings;
use ipu_machine::Target;
use ipu_mlir::Unit;
use ipu_package::{Function, Package};
use ipu_report::{Failure, Report};
use ipu_tile::Action;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Args)]
#[command(mut_arg("path", |path| path.help("A package, an .onnx file, or MLIR from any stage")))]
pub struct Job {
    #[command(flatten)]
    pub model: Model,
    #[command(flatten)]
    pub passes: Passes,
    /// Where to write the page. A model that does not fit gets one too
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    pub output: PathBuf,
}

pub fn report(compiler: &Compiler, job: &Job, json: bool) -> Result<ExitCode> {
    let (compiler, progress) = model::start(compiler, &job.passes);
    let write = |target: &Target, budget, function: Option<Function>, failure| {
        progress.show("drawing");
        let profile = function.map(ipu_simulator::profile).transpose().map_err(Error::msg)?;
        let title = job.model.path.file_name().unwrap_or_default().to_string_lossy();
        let program = function.zip(profile.as_ref());
        let page = Report { title: &title, target, budget, program, failure }.to_html();
        files::write(&job.output, page.as_bytes())
    };
    if job.model.is_source() {
        let mut unit = compiler.read(&job.model.source(None))?;
        compiler.configure(&mut unit)?;
        let Settings { target, budget, .. } = Settings::of(&unit)?;
        match compiler.compile(unit.clone()).map_err(Error::from) {
            Ok(compiled) => write(&target, budget, Some((&compiled.package).into()), None)?,
            Err(error) => {
                let Some(mut failure) = failure_of(&error) else { return Err(error) };
                // Should even that fail, the page still has the error and the buffers that it names.
                let closest = closest(&compiler, unit, &mut failure).ok().flatten();
                write(&target, budget, closest.as_ref().map(Function::from), Some(failure))?;
                drop(progress);
                eprintln!("wrote {}, which opens at the failure", job.output.display());
                return Err(error);
            }
        }
    } else {
        let package = compiler.open(&job.model.source(None))?.package;
        write(
            &package.target,
            package.target.memory.usable.len() as u64,
            Some(job.model.function_of(&package)?),
            None,
        )?;
    }
    drop(progress);
    let path = job.output.display().to_string();
    files::print(&match json {
        true => format!("{:#}\n", serde_json::json!({ "status": "pass", "report": path })),
        false => format!("wrote {path}\n"),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn failure_of(error: &Error) -> Option<Failure> {
    let own = crate::refusal(error)?;
    let details = own.report.as_deref().and_then(|report| serde_json::from_str(report).ok());
    Some(Failure { message: own.to_string(), ..details.unwrap_or_default() })
}

/// The plan that `failure` is about, as near to placed as it gets. Renumbers the failing step to suit it.
fn closest(compiler: &Compiler, unit: Unit, failure: &mut Failure) -> Result<Option<Package>> {
    if failure.tile.is_none() {
        return Ok(None);
    }
    let (program, settings) = compiler.closest_program(unit)?;
    let target = settings.target.clone();
    let Some(placed) = ipu_memory::best_attempt(&program, settings.memory())? else {
        return Ok(None);
    };
    let work = ipu_tile_to_package::useful_work(&program, &placed.launches, &target);
    let package = Package { work, ..ipu_tile_to_package::outline(placed, &target)? };
    // A package has no step for a preload.
    let before = program.steps.iter().take(failure.step);
    failure.step = before.filter(|step| !matches!(step.action, Action::Preload { .. })).count();
    Ok(Some(package))
}
