//! `ipu completions`.

use crate::{arguments::Arguments, files};
use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use std::process::ExitCode;

pub const EXAMPLES: &str = "\
Examples:
  source <(ipu completions bash)
  ipu completions zsh > ~/.zfunc/_ipu
  ipu completions fish > ~/.config/fish/completions/ipu.fish";

pub fn print(shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "ipu", &mut script);
    files::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
