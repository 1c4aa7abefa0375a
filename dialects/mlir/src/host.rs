//! What each MLIR context carries for the Rust that it calls.

use crate::{Dialect, Unit};
use ipu_nn::Error;
use ipu_ops::{OpDefinition, Ops};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

/// The dialects and the ops that IR may have. By default, ours.
#[derive(Clone, Default)]
pub struct Registry {
    pub(crate) dialects: Vec<Dialect>,
    pub(crate) ops: Ops,
}

impl Registry {
    /// For ops whose syntax is in a `.td` file.
    pub fn add_dialect(&mut self, dialect: Dialect) {
        self.dialects.push(dialect);
    }

    /// If no dialect declares the op, it is written `NAME %a, %b {attributes} : TYPES -> TYPES`.
    pub fn add_op<T: OpDefinition>(&mut self) {
        self.ops.add::<T>();
    }
}

/// What a pass has counted, by name.
pub(crate) type Counts = Vec<(String, u64)>;

/// The rules that need whole functions, and the module's settings.
pub type Check = fn(&[Unit]) -> Result<(), Error>;

#[derive(Default)]
pub(crate) struct Host {
    pub registry: Registry,
    pub check: Option<Check>,
    /// Where the IR was read from.
    pub input_folder: PathBuf,
    /// Where it is being printed to. With none, paths print whole.
    pub output_folder: Mutex<Option<PathBuf>>,
    /// For the exit code of `ipu-opt`.
    pub did_not_fit: AtomicBool,
    /// Each pass that has run, and what it has counted.
    pub statistics: Mutex<Vec<(&'static str, Counts)>>,
}
