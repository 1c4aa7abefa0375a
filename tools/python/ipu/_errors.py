"""What can go wrong. The messages are the command line's."""

from typing import Any


class Error(Exception):
    """The base of all our exceptions."""

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.details = details or {}
        """What `ipu run --json` would say of it."""


class InvalidError(Error, ValueError):
    """The model, an option or a feed is wrong, or is not supported."""


class PaddingError(InvalidError):
    """Padding changes the model's answer, so it cannot have buckets."""


class DoesNotFitError(Error):
    """The chip's memory cannot hold the model. `details` has the tile and its buffers."""


class FileError(Error, OSError):
    """A file cannot be read or written, or is damaged."""


class FaultError(Error):
    """A tile has stopped, as for an index that is out of range."""


class F16OverflowError(Error, ArithmeticError):
    """An overflow changes an output. `details["pin"]` is the `pin` that mends it."""


class F8SaturationError(Error, ArithmeticError):
    """A cast to f8 loses too much."""


class DisagreementError(Error):
    """An output differs from the reference interpreter's. `details["op"]` departs first."""


class InternalError(Error):
    """The compiler has a bug."""


class CompilerWarning(UserWarning):
    """Something that does not stop the job."""
