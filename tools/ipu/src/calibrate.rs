//! `ipu calibrate`: the cycle model against hardware measurements.

use crate::arguments::Calibrate;
use crate::files;
use crate::progress::Progress;
use anyhow::{Context, Error, Result};
use ipu_machine::{DEFAULT_TARGET, Target};
use std::process::ExitCode;

pub fn calibrate(arguments: &Calibrate, json: bool) -> Result<ExitCode> {
    let (progress, path) = (Progress::start(), &arguments.measurements);
    progress.show("replaying");
    let target = Target::named(DEFAULT_TARGET, None).map_err(Error::msg)?;
    let report = ipu_driver::calibrate::calibrate(&files::read(path)?, &target)
        .map_err(Error::msg)
        .with_context(|| path.display().to_string())?;
    drop(progress);
    files::print(&if json { report.to_json() } else { report.to_string() })?;
    Ok(ExitCode::SUCCESS)
}
