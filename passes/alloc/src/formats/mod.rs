//! Problems and solutions as files.

mod captured;
mod json;
mod minimalloc;

use crate::problem::Problem;
use crate::validate::{InvalidProblem, validate};
use serde_json::Value;

pub use json::write_json;
pub use minimalloc::write_csv;

/// The kinds of file that [`read`] knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// MiniMalloc's CSV. It gives no capacity, so every address is free.
    Csv,
    /// What [`write_json`] writes.
    Json,
    /// A whole tile captured from ipu-stack.
    CapturedTile,
    /// A list of runs that ipu-stack failed to place, each with the ranges then free.
    CapturedFailures,
}

/// The contents of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// What kind of file it was.
    pub format: Format,
    /// Its problems, each with its tile's number if the file gives one.
    pub problems: Vec<(Option<u64>, Problem)>,
}

/// A file that does not hold well-formed problems.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// A bad line of a CSV file.
    #[error("line {line}: {message}")]
    Row {
        /// Counted from 1.
        line: u64,
        /// What is wrong with it.
        message: String,
    },
    /// Bad JSON, with its line and column.
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    /// A file that parses, but makes no sense.
    #[error(transparent)]
    Invalid(#[from] InvalidProblem),
}

/// Reads a file in any [`Format`], which it tells from the contents.
pub fn read(bytes: &[u8]) -> Result<Input, ReadError> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let (format, problems) = if text.trim_start().starts_with(['{', '[']) {
        let value: Value = serde_json::from_str(&text)?;
        if value.is_array() {
            (Format::CapturedFailures, captured::read_failures(&text)?)
        } else if value.get("requests").is_some() {
            (Format::CapturedTile, vec![captured::read_tile(&text)?])
        } else {
            (Format::Json, vec![json::read(&text, value.get("version"))?])
        }
    } else {
        (Format::Csv, vec![(None, minimalloc::read(&text)?)])
    };
    problems.iter().try_for_each(|(_, problem)| validate(problem))?;
    Ok(Input { format, problems })
}
