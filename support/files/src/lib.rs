//! Writes files so that none is lost: not one that the job reads, and not the old one if a write fails.

use atomic_write_file::AtomicWriteFile;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// `None` unless the process is one job.
fn inputs() -> MutexGuard<'static, Option<BTreeSet<PathBuf>>> {
    static INPUTS: Mutex<Option<BTreeSet<PathBuf>>> = Mutex::new(None);
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a command: from now on, no file that is [needed](need) can be written.
pub fn guard_inputs() {
    inputs().get_or_insert_default();
}

/// Records that the job reads a file, or refers to it.
pub fn need(path: &Path) {
    if let Some(inputs) = inputs().as_mut().filter(|inputs| !inputs.contains(path)) {
        inputs.insert(path.into());
    }
}

/// Reads a file that the job [needs](need).
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    need(path);
    let bytes = fs::read(path)?;
    refuse_pointer(&bytes).map(|()| bytes)
}

/// A clone without Git LFS has a few lines of text in the place of each large file.
pub fn refuse_pointer(contents: &[u8]) -> io::Result<()> {
    match contents.starts_with(b"version https://git-lfs") {
        true => Err(io::Error::other(
            "it is a Git LFS pointer, not the file itself; run `git lfs pull`",
        )),
        false => Ok(()),
    }
}

/// Whether two paths lead to one file, which need not exist yet.
pub fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let place = |path: &Path| {
        let path = std::path::absolute(followed(path)).ok()?;
        Some((identity(path.parent()?)?, path.file_name()?.to_owned()))
    };
    match (identity(a), identity(b)) {
        (None, None) => place(a).is_some() && place(a) == place(b),
        (a, b) => a == b,
    }
}

/// Fails if writing `output` would replace a file that the job needs.
pub fn check_output(output: &Path) -> Result<(), String> {
    let is_lost = |input: &&PathBuf| input.is_file() && is_same(input, output);
    match inputs().iter().flatten().find(is_lost) {
        Some(input) => Err(format!("the output would overwrite the input, {}", input.display())),
        None => Ok(()),
    }
}

/// Where the links from `path` end. Those of `/proc` stand for open files, and are not followed.
fn followed(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| {
        Some(link.parent()?.join(fs::read_link(link).ok().filter(|_| !is_open_file(link))?))
    };
    std::iter::successors(Some(path.into()), next).take(MOST_LINKS).last().unwrap_or_default()
}

fn is_open_file(path: &Path) -> bool {
    path.parent().and_then(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with("/proc"))
}

/// Contents that are complete, and not yet in their place. Until then they have no name, so an
/// interrupt leaves nothing behind.
pub struct Staged {
    path: PathBuf,
    file: Option<AtomicWriteFile>,
}

fn unwritable(path: &Path, why: io::Error) -> String {
    format!("cannot write {}: {why}", path.display())
}

/// A job with several outputs stages them all first, so that a failure leaves none.
pub fn stage(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<Staged, String> {
    check_output(path)?;
    let fill = |file: &File| {
        let mut to = BufWriter::new(file);
        fill(&mut to).and_then(|()| to.flush())
    };
    let beside = || {
        let real = followed(path);
        if let Ok(old) = fs::symlink_metadata(&real) {
            // This also refuses a file that is protected from writing, which a rename would not.
            let file = File::options().append(true).open(&real)?;
            // A rename would put a file in the place of a device or a pipe.
            if !old.is_file() {
                return fill(&file).map(|()| None);
            }
        }
        let file = AtomicWriteFile::open(&real)?;
        fill(file.as_file()).map(|()| Some(file))
    };
    Ok(Staged { path: path.into(), file: beside().map_err(|why| unwritable(path, why))? })
}

impl Staged {
    /// Replaces the old file, whose mode it keeps.
    pub fn commit(self) -> Result<(), String> {
        self.file.map_or(Ok(()), AtomicWriteFile::commit).map_err(|why| unwritable(&self.path, why))
    }
}

/// Stages and commits.
pub fn write(path: &Path, bytes: &[u8]) -> Result<(), String> {
    stage(path, |to| to.write_all(bytes))?.commit()
}
