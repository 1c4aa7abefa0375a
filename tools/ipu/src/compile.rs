//! `ipu import` and `ipu compile`.

use crate::arguments::{Compile, Emit, Import};
use crate::progress::Progress;
use crate::summary::Summary;
use crate::{files, model};
use anyhow::Result;
use ipu_mlir::{Module, Unit};
use ipu_pipeline::Stage;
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
        None | Some(Emit::Llvm | Emit::Problem) => {
            arguments.model.read(Default::default(), &progress)?
        }
        Some(_) => arguments.model.read_for_ir(output, &progress)?,
    };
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
        let (package, _) = model::package(unit, &arguments.passes, &progress)?;
        summary.add_package(&package)?;
        output.iter().try_for_each(|path| files::write(path, &package.to_bytes()))?;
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
        ipu_pipeline::plan_regardless(&mut unit)?;
    }
    let stage = match emit {
        Emit::Nn => Stage::Nn,
        Emit::Rewritten => Stage::Rewritten,
        Emit::Precision => Stage::Precision,
        Emit::Planned => Stage::Planned,
        Emit::Tile => Stage::Tile,
        Emit::Vertices => Stage::Vertices,
        Emit::Placed => Stage::Placed,
        Emit::Llvm | Emit::Portable | Emit::Problem => Stage::of(&unit)?.max(Stage::Vertices),
    };
    let module = model::advance(unit, &arguments.passes, stage, progress)?;
    Ok(match emit {
        Emit::Llvm => {
            let (program, settings) = model::tile_program(&module)?;
            ipu_vertices::colossus(&program, &settings.target)?
        }
        Emit::Portable => {
            let (program, settings) = model::tile_program(&module)?;
            ipu_vertices::portable(&program, &settings.target)?
        }
        Emit::Problem => {
            let (program, settings) = model::tile_program(&module)?;
            ipu_alloc::write_json(
                &ipu_memory::problem_of(&program, &settings.target, arguments.tile)?,
                Some(arguments.tile as u64),
            )
        }
        _ => module.print(),
    })
}
