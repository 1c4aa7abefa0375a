//! The driver's errors, as the exceptions of `ipu._errors`.

use ipu_driver::Error;
use pyo3::prelude::*;
use serde_json::Value;

/// An exception that is yet to be made, since that needs the interpreter's lock.
pub struct Failure {
    class: &'static str,
    message: String,
    /// What `--json` has on it.
    details: Value,
}

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn invalid(message: impl ToString) -> Self {
        Self { class: "InvalidError", message: message.to_string(), details: Value::Null }
    }

    pub fn internal(message: impl ToString) -> Self {
        Self { class: "InternalError", ..Self::invalid(message) }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (class, details) = match &error {
            Error::Invalid(_) => ("InvalidError", None),
            Error::DoesNotFit(own) => {
                let memory = own.report.as_deref().and_then(|it| serde_json::from_str(it).ok());
                ("DoesNotFitError", memory)
            }
            Error::File(_) => ("FileError", None),
            Error::Fault(_) => ("FaultError", None),
            Error::Overflow(advice) => ("F16OverflowError", Some(advice.to_json())),
            Error::Saturation(_) => ("F8SaturationError", None),
            Error::Disagreement { departure, .. } => {
                ("DisagreementError", Some(departure.to_json()))
            }
            _ => ("Error", None),
        };
        Self { class, message: error.to_string(), details: details.unwrap_or_default() }
    }
}

impl From<ipu_nn::Error> for Failure {
    fn from(error: ipu_nn::Error) -> Self {
        Error::from(error).into()
    }
}

/// Those of arrays.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::invalid(format!("{error:#}"))
    }
}

impl From<Failure> for PyErr {
    fn from(Failure { class, message, details }: Failure) -> Self {
        let make = |py: Python| {
            let details = py.import("json")?.call_method1("loads", (details.to_string(),))?;
            let exception = py.import("ipu._errors")?.call_method1(class, (message, details))?;
            Ok(Self::from_value(exception))
        };
        Python::attach(make).unwrap_or_else(|error| error)
    }
}
