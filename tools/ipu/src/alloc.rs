//! `ipu alloc`: the allocator alone.

use crate::arguments::Alloc;
use crate::progress::Progress;
use crate::{DOES_NOT_FIT, files};
use anyhow::{Context, Result};
use std::process::ExitCode;

pub fn alloc(arguments: &Alloc, json: bool) -> Result<ExitCode> {
    let (progress, path) = (Progress::start(), &arguments.problem);
    progress.show("searching");
    let report = ipu_alloc::solve_file(&files::read(path)?, arguments.capacity, arguments.effort)
        .with_context(|| path.display().to_string())?;
    drop(progress);
    if let (Some(path), Some(solution), true) =
        (&arguments.output, report.solution(), report.is_placed())
    {
        files::write(path, solution.as_bytes())?;
    }
    if !report.is_placed() {
        eprint!("error: {report}");
    }
    if json {
        files::print(&report.to_json())?;
    } else if report.is_placed() {
        files::print(&report.to_string())?;
    }
    Ok(if report.is_placed() { ExitCode::SUCCESS } else { ExitCode::from(DOES_NOT_FIT) })
}
