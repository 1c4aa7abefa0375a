//! Errors that point at the model.

use std::fmt;

/// Where an op came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Location {
    #[default]
    Unknown,
    /// The name of an ONNX node, input or weight.
    Name(String),
    /// A place in an IR file.
    File { path: String, line: u32, column: u32 },
}

impl Location {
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
    pub kind: ErrorKind,
    pub location: Location,
    pub message: String,
    /// The same failure as a JSON document, where there is more to say than a sentence.
    pub report: Option<Box<str>>,
}

impl Error {
    pub fn invalid(location: &Location, message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Invalid,
            location: location.clone(),
            message: message.into(),
            report: None,
        }
    }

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
