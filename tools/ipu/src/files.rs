//! Reading and writing, with no file ever left half written.

use anyhow::{Context, Result};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |to| to.write_all(bytes))
}

/// For contents that need not be in memory all at once.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    stage(path, fill)?.commit()
}

/// Contents that are complete, and not yet in their place.
pub struct Staged<'p> {
    path: &'p Path,
    file: Option<NamedTempFile>,
}

/// A job with several outputs stages them all first, so that a failure leaves none.
pub fn stage(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Staged<'_>> {
    let fill = |file: &File| {
        let mut to = BufWriter::new(file);
        fill(&mut to).and_then(|()| to.flush())
    };
    let beside = || -> io::Result<_> {
        // A rename would put a file in the place of a device, a pipe or a link.
        if fs::symlink_metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return fill(&File::create(path)?).map(|()| None);
        }
        let folder = path.parent().unwrap_or(path);
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)
            .map_err(|error| io::Error::from(error.kind()))?;
        fill(file.as_file()).map(|()| Some(file))
    };
    Ok(Staged { path, file: beside().with_context(|| format!("cannot write {}", path.display()))? })
}

impl Staged<'_> {
    pub fn commit(self) -> Result<()> {
        let placed = self.file.map(|file| file.persist(self.path)).transpose();
        placed.map(drop).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

pub fn write_or_print(path: Option<&Path>, text: &str) -> Result<()> {
    path.filter(|path| *path != "-")
        .map_or_else(|| print(text), |path| write(path, text.as_bytes()))
}
