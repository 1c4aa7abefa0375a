//! `ipu import` and `ipu compile`.

use crate::arguments::{Compile, Emit, Import};
use crate::progress::Progress;
use crate::summary::Summary;
use crate::{files, model};
use anyhow::Result;
use ipu_driver::pipeline::Stage;
use ipu_mlir::{Module, Unit};
use ipu_tile_to_llvm::Stage as BackEnd;
use std::process::ExitCode;
use std::time::Instant;

pub fn import(arguments: &Import, json: bool) -> Result<ExitCode> {
    let unit = arguments.model.read_for_ir(arguments.output.as_deref(), &Progress::start())?;
    files::write_or_print(arguments.output.as_deref(), &Module::from_unit(&unit)?.print())?;
    Summary::print_bare(json)?;
    Ok(ExitCode::SUCCESS)
}

pub fn compile(arguments: &Compile, json: bool) -> Result<ExitCode> {
    let (started, progress, output) =
        (Instant::now(), Progress::start(), arguments.output.as_deref());
    let mut unit = match arguments.emit {
        Some(emit) if stage_of(emit).is_some() => arguments.model.read_for_ir(output, &progress)?,
        _ => arguments.model.read(Default::default(), &progress)?,
    };
    output.into_iter().try_for_each(ipu_files::check_output).map_err(anyhow::Error::msg)?;
    let mut summary = Summary::default();
    if arguments.explain {
        unit = model::explain(unit, &arguments.passes, &progress, &mut summary)?;
    }
    if let Some(emit) = arguments.emit {
        let text = text_of(unit, emit, arguments, &progress)?;
        drop(progress);
        files::write_or_print(output, &text)?;
        if !json {
            summary.print_aside();
            return Ok(ExitCode::SUCCESS);
        }
    } else {
        let compiled = model::package(unit, &arguments.passes, &progress)?;
        output.iter().try_for_each(|_| model::ensure_calibrated(&compiled.settings))?;
        summary.advise_on_speed(&compiled);
        let package = compiled.package;
        summary.add_package(&package, &ipu_simulator::timing(&package))?;
        output.iter().try_for_each(|path| files::write_with(path, |to| package.write(to)))?;
        drop(progress);
    }
    summary.add_seconds("compile", started.elapsed());
    summary.print(json)?;
    Ok(ExitCode::SUCCESS)
}

fn text_of(mut unit: Unit, emit: Emit, arguments: &Compile, progress: &Progress) -> Result<String> {
    // A tile's problem is of most interest when it has no solution.
    if emit == Emit::Problem && Stage::of(&unit)? < Stage::Planned {
        unit = model::ready_to_plan(unit, &arguments.passes, progress)?;
        ipu_driver::pipeline::plan_regardless(&mut unit)?;
    }
    if let Some(stage) = stage_of(emit) {
        return Ok(model::advance(unit, &arguments.passes, stage, progress)?.print());
    }
    let stage = Stage::of(&unit)?.max(Stage::Vertices);
    let module = model::advance(unit, &arguments.passes, stage, progress)?;
    let (program, settings) = model::tile_program(&module)?;
    let stage = match emit {
        Emit::Problem => {
            let problem = ipu_memory::problem_of(&program, settings.memory(), arguments.tile)?;
            return Ok(ipu_alloc::write_json(&problem, Some(arguments.tile as u64)));
        }
        Emit::Llvm => Some(BackEnd::Optimised),
        Emit::Selected => Some(BackEnd::Selected),
        Emit::Hoisted => Some(BackEnd::Hoisted),
        Emit::Stepped => Some(BackEnd::Stepped),
        Emit::Allocated => Some(BackEnd::Allocated),
        Emit::Pipelined => Some(BackEnd::Pipelined),
        Emit::Asm => Some(BackEnd::Asm),
        _ => None,
    };
    Ok(ipu_tile_to_llvm::listing(&program, &settings.target, stage)?)
}

/// `None` for what is not MLIR.
fn stage_of(emit: Emit) -> Option<Stage> {
    Some(match emit {
        Emit::Nn => Stage::Nn,
        Emit::Rewritten => Stage::Rewritten,
        Emit::Precision => Stage::Precision,
        Emit::Planned => Stage::Planned,
        Emit::Tile => Stage::Tile,
        Emit::Vertices => Stage::Vertices,
        Emit::Placed => Stage::Placed,
        _ => return None,
    })
}
