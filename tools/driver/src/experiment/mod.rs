//! Runs a reference against a candidate, and keeps a record that can be checked.
//! `docs/experiments.md` describes the file and the record.

mod artifact;
mod command;
mod file;
mod platform;
mod record;
mod runner;
mod tables;
mod verdict;

pub use record::{OutputAgreement, Record};
pub use runner::{Prepared, Reader};
pub use verdict::Verdict;
