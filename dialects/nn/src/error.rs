//! Errors that point at the model.

use std::fmt;

/// Where an op came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Location {
    /// An error with this location prints its message alone.
    #[default]
    Unknown,
    /// The name of an ONNX node, input or weight.
    Name(String),
    /// A place in an IR file.
    File {
        /// As messages print it.
        path: String,
        /// Counted from 1.
        line: u32,
        /// Counted from 1.
        column: u32,
    },
}

impl Location {
    /// `None` for a place in a file, or an unknown one.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    /// What an option calls the op: its name, or else its line and column.
    pub fn label(&self) -> Option<String> {
        match self {
            Self::Unknown => None,
            Self::Name(name) => Some(name.clone()),
            Self::File { line, column, .. } => Some(format!("{line}:{column}")),
        }
    }
}

/// Why compilation stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input is wrong, or is not supported.
    Invalid,
    /// The input is sound, but the chip's memory cannot hold it.
    DoesNotFit,
}

/// A message for the user, and the op that it is about.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// Whether the input or the chip's memory is at fault.
    pub kind: ErrorKind,
    /// It prints ahead of the message.
    pub location: Location,
    /// What is wrong, without the location.
    pub message: String,
    /// The same failure as a JSON document, where there is more to say than a sentence.
    pub report: Option<Box<str>>,
    /// The least that the model would fit in, if the budget is all that is at fault.
    pub smallest_budget: Option<u64>,
}

impl Error {
    /// An error of the kind [`ErrorKind::Invalid`], with no report.
    pub fn invalid(location: &Location, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Invalid,
            location: location.clone(),
            message: message.into(),
            report: None,
            smallest_budget: None,
        }
    }

    /// An error of the kind [`ErrorKind::DoesNotFit`], with no report.
    pub fn does_not_fit(location: &Location, message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::DoesNotFit, ..Self::invalid(location, message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::Unknown => {}
            Location::Name(name) => write!(f, "{name:?}: ")?,
            Location::File { path, line, column } => write!(f, "{path}:{line}:{column}: ")?,
        }
        f.write_str(&self.message)
    }
}
