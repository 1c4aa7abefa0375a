//! Why a job fails.

use crate::{Departure, OverflowAdvice};
use ipu_nn::{ErrorKind, Location};
use ipu_simulator::Saturated;

/// What a [`Compiler`](crate::Compiler) or a [`Session`](crate::Session) gives in the place of a result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model or an option is wrong, or is not supported. It is located.
    #[error(transparent)]
    Invalid(ipu_nn::Error),
    /// The model is sound, but the chip's memory cannot hold it.
    #[error(transparent)]
    DoesNotFit(ipu_nn::Error),
    /// A file cannot be read, or does not hold what it should.
    #[error("{0}")]
    File(String),
    /// An input is wrong, or a tile has faulted.
    #[error("{0}")]
    Fault(String),
    /// An overflow in f16 changes an output.
    #[error("{0}")]
    Overflow(Box<OverflowAdvice>),
    /// A cast to f8 loses too much.
    #[error(
        "{0}\nthese inputs are larger than the samples that the scales came from; compile with a --calibration that has ones like them"
    )]
    Saturation(Saturated),
    /// The [`Listener`](crate::Listener) has asked for that.
    #[error("cancelled")]
    Cancelled,
    /// An output differs from the reference interpreter's.
    #[error("{message}\n{departure}")]
    Disagreement {
        /// Which output, and by how much.
        message: String,
        /// The first op at fault.
        departure: Box<Departure>,
    },
}

/// The library's result.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<ipu_nn::Error> for Error {
    fn from(error: ipu_nn::Error) -> Self {
        match error.kind {
            ErrorKind::Invalid => Self::Invalid(error),
            ErrorKind::DoesNotFit => Self::DoesNotFit(error),
        }
    }
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(ipu_nn::Error::invalid(&Location::Unknown, message))
    }

    /// With its causes.
    pub(crate) fn file(error: anyhow::Error) -> Self {
        Self::File(format!("{error:#}"))
    }
}

/// Returns [`Error::Invalid`] unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
