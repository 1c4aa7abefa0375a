//! Mistakes on the command line that clap cannot see in one argument. They exit with 2.

use crate::arguments::{Arguments, Command, Emit};
use clap::{CommandFactory, Parser, error::ErrorKind};
use ipu_nn::Location;
use std::path::{Path, PathBuf};

/// A file that is to be written must be none of the job's `others`.
pub fn check_output<'a>(
    output: &Path,
    others: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), String> {
    if output == "-" {
        return Err("only text can go to stdout; name a file".into());
    }
    match others.into_iter().find(|other| ipu_files::is_same(other, output)) {
        Some(other) => Err(format!("the output would overwrite {}", other.display())),
        None => Ok(()),
    }
}

impl Arguments {
    pub fn read(words: Vec<std::ffi::OsString>) -> Self {
        let arguments = Self::parse_from(words);
        if let Err(message) = arguments.check() {
            Self::command().error(ErrorKind::ValueValidation, message).exit();
        }
        arguments
    }

    fn check(&self) -> Result<(), String> {
        if let Command::Compile(job) = &self.command
            && job.explain
            && matches!(job.emit, Some(Emit::Nn | Emit::Rewritten | Emit::Precision))
        {
            return Err(
                "--explain is about the plan, and this --emit stops before there is one".into()
            );
        }
        if let Command::Run(job) = &self.command
            && let Some(profile) = &job.profile
        {
            let others = [Some(&job.model.path), job.inputs.as_ref(), job.output.as_ref()];
            check_output(profile, others.into_iter().flatten())?;
        }
        if let Command::Run(job) = &self.command
            && job.trace.is_some()
            && job.engine == Some(crate::arguments::Engine::Fast)
        {
            return Err("--trace needs --engine instructions".into());
        }
        let model = match &self.command {
            Command::Import(job) => Some(&job.model),
            Command::Compile(job) => Some(&job.model),
            Command::Run(job) => Some(&job.model),
            Command::Sweep(job) => Some(&job.model),
            Command::Interpret(job) => Some(&job.model),
            Command::Reduce(job) => Some(&job.model),
            Command::Report(job) => Some(&job.model),
            Command::Export(job) => job.model.as_ref(),
            _ => None,
        };
        if model
            .is_some_and(|it| it.context.is_none() && (it.shapes_a_decoder() || it.top_k.is_some()))
        {
            return Err(
                "--chunk, --top-k, --cache and --encoder are for a decoder, which needs --context"
                    .into(),
            );
        }
        let (input, output, is_text, passes) = match &self.command {
            Command::Generate(job) => (&job.model.path, None, false, Some(&job.passes)),
            Command::Import(job) => (&job.model.path, job.output.as_deref(), true, None),
            Command::Compile(job) => {
                (&job.model.path, job.output.as_deref(), job.emit.is_some(), Some(&job.passes))
            }
            Command::Run(job) => (&job.model.path, job.output.as_deref(), false, Some(&job.passes)),
            Command::Sweep(job) => (&job.model.path, job.svg.as_deref(), false, Some(&job.passes)),
            Command::Interpret(job) => (&job.model.path, Some(job.output.as_path()), false, None),
            Command::Reduce(job) => {
                (&job.model.path, Some(job.output.as_path()), false, Some(&job.passes))
            }
            Command::Report(job) => {
                (&job.model.path, Some(job.output.as_path()), false, Some(&job.passes))
            }
            Command::Bench(job) => {
                job.format.check(self.json)?;
                (&job.path, None, false, Some(&job.passes))
            }
            Command::Asm(job) => (&job.source, Some(job.output.as_path()), false, None),
            Command::Disasm(job) => (&job.file, job.output.as_deref(), true, None),
            Command::Profile(job) => return job.check(self.json),
            Command::Export(job) if job.output == Path::new("-") => {
                return Err("-o must name a folder".into());
            }
            Command::Export(job) => match &job.model {
                Some(model) => (&model.path, None, false, Some(&job.passes)),
                None => return Ok(()),
            },
            Command::Completions { .. } => return Ok(()),
            Command::Alloc(_) | Command::Compare(_) | Command::Calibrate(_) => return Ok(()),
        };
        let is_dash = output == Some(Path::new("-"));
        if is_text && self.json && (output.is_none() || is_dash) {
            return Err("--json keeps stdout for itself, so the text needs -o FILE".into());
        }
        if is_dash && !is_text {
            return Err("only IR can go to stdout; name a file".into());
        }
        let others = match &self.command {
            Command::Run(job) => vec![job.inputs.as_deref(), job.source.as_deref()],
            Command::Interpret(job) => vec![Some(job.inputs.as_path())],
            Command::Reduce(job) => vec![job.inputs.as_deref()],
            _ => Vec::new(),
        };
        let of_passes = passes.into_iter().flat_map(|passes| passes.files());
        others.into_iter().flatten().chain(of_passes).chain([&**input]).for_each(ipu_files::need);
        output.into_iter().try_for_each(ipu_files::check_output)?;
        let mut empty = ipu_mlir::Unit::new(ipu_mlir::Body::Graph(ipu_nn::Graph::default()));
        match passes.map(|passes| ipu_driver::pipeline::configure(&mut empty, &passes.given())) {
            // A fault within a target file is a bad input, which the job itself reports.
            Some(Err(error)) if error.location == Location::Unknown => Err(error.message),
            _ => Ok(()),
        }
    }
}
