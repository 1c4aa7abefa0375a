//! A weight's path is relative to the file of its IR, so that a folder can move.

use crate::convert::{Operation, read_location};
use crate::ffi;
use ipu_nn::Location;
use melior::ir::operation::OperationLike;
use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

/// The folder that holds `file`, or would. For no regular file, such as a pipe, there is none.
pub fn folder_of(file: &Path) -> Option<PathBuf> {
    let real = match file.canonicalize() {
        Ok(real) => real.is_file().then_some(real)?,
        Err(_) if file.is_symlink() => return None,
        Err(_) => std::path::absolute(file).ok()?,
    };
    real.parent()?.canonicalize().ok()
}

/// IR that has come through a pipe still names the file that it was in. The first release's paths
/// were relative to the working directory.
pub(crate) fn resolved(op: Operation, path: &Path) -> PathBuf {
    let origin = |op: Operation| match read_location(op.location()) {
        Location::File { path, .. } => folder_of(path.as_ref()),
        _ => None,
    };
    let origins = successors(Some(op), |op| op.parent_operation()).filter_map(origin);
    let first = [ffi::host_of(op).input_folder.clone()].into_iter();
    // Just before the IR is written, its paths may have been made relative to where it goes.
    let mut folders = first.chain(origins).chain([PathBuf::new()]).chain(output_folder(op));
    let found = folders
        .find_map(|folder| std::path::absolute(folder.join(path)).ok().filter(|it| it.exists()));
    found.unwrap_or_else(|| path.into())
}

fn output_folder(op: Operation) -> Option<PathBuf> {
    ffi::host_of(op).output_folder.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// With no one folder to be relative to, it is absolute.
pub(crate) fn printed(op: Operation, path: &Path) -> PathBuf {
    let found = || {
        let whole =
            Some(resolved(op, path)).filter(|it| it.is_absolute() && !it.starts_with("/proc"))?;
        // The file itself may be a link into a cache, under a name that means nothing.
        let whole = whole.parent()?.canonicalize().ok()?.join(whole.file_name()?);
        output_folder(op).and_then(|folder| pathdiff::diff_paths(&whole, folder)).or(Some(whole))
    };
    found().unwrap_or_else(|| path.into())
}
