//! Files and stdout, with errors as the commands report them.

use anyhow::{Context, Error, Result};
use std::io::{self, Write};
use std::path::Path;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    ipu_files::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    ipu_files::write(path, bytes).map_err(Error::msg)
}

/// For contents that need not be in memory all at once.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    ipu_files::stage(path, fill).and_then(ipu_files::Staged::commit).map_err(Error::msg)
}

pub fn print(text: &str) -> Result<()> {
    stream(text).map(drop)
}

/// Prints at once, and says whether anyone still reads.
pub fn stream(text: &str) -> Result<bool> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to stdout"),
    }
}

pub fn write_or_print(path: Option<&Path>, text: &str) -> Result<()> {
    path.filter(|path| *path != "-")
        .map_or_else(|| print(text), |path| write(path, text.as_bytes()))
}
