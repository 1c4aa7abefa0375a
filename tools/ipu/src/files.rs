//! Reading and writing, with no file ever left half written.

use anyhow::{Context, Result};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |to| to.write_all(bytes))
}

/// For contents that need not be in memory all at once.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut to = BufWriter::new(file);
        fill(&mut to).and_then(|()| to.flush())
    };
    let replace = || -> io::Result<()> {
        // A rename would put a file in the place of a device, a pipe or a link.
        if fs::symlink_metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            return fill(&File::create(path)?);
        }
        let folder = path.parent().unwrap_or(path);
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        fill(file.as_file())?;
        file.persist(path)?;
        Ok(())
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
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
