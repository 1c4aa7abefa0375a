//! `ipu._native`: the driver and both commands, in one library with one copy of MLIR.
//!
//! Arrays cross as `.npz` archives, so they are checked and converted as the command line's are.
//! `ipu/_native.pyi` has the types.

mod commands;
mod error;
mod generate;
mod job;
mod model;
mod ports;
mod program;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::commands::{ipu_main, opt_main};
    #[pymodule_export]
    use crate::job::Job;
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::program::Program;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const PACKAGE_MAGIC: &[u8] = ipu_package::MAGIC;
}
