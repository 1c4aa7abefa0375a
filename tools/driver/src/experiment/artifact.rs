//! The files that an experiment depends on, and their hashes.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Artifact {
    /// From the experiment's folder, if it lies inside.
    pub path: String,
    pub sha256_before: String,
    /// `None` if it could no longer be read.
    pub sha256_after: Option<String>,
    /// It may have been changed, and then changed back.
    pub was_written_to: bool,
    #[serde(skip)]
    modified: Option<SystemTime>,
}

pub(crate) fn sha256(path: &Path) -> io::Result<String> {
    // A pipe or a device would never end.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).join(""))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}

impl Artifact {
    pub fn before(folder: &Path, path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.strip_prefix(folder).unwrap_or(path).display().to_string(),
            modified: modified(path),
            sha256_before: sha256(path)?,
            sha256_after: None,
            was_written_to: false,
        })
    }

    pub fn look_again(&mut self, folder: &Path) {
        let path = folder.join(&self.path);
        self.sha256_after = sha256(&path).ok();
        self.was_written_to = modified(&path) != self.modified;
    }

    pub fn has_changed(&self) -> bool {
        self.was_written_to || self.sha256_after.as_ref() != Some(&self.sha256_before)
    }
}
