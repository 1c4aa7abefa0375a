"""Compiles models for the Graphcore IPU, and runs them on a simulator."""

import importlib
from typing import TYPE_CHECKING, Any

from ipu._errors import (
    CompilerWarning,
    DisagreementError,
    DoesNotFitError,
    Error,
    F8SaturationError,
    F16OverflowError,
    FaultError,
    FileError,
    InternalError,
    InvalidError,
    PaddingError,
)
from ipu._native import VERSION

if TYPE_CHECKING:
    from ipu import backend as backend
    from ipu._generation import Generated
    from ipu._options import Options
    from ipu._ports import Port
    from ipu._report import Report
    from ipu._session import Session
    from ipu._torch import compile as compile

__version__ = VERSION
# Without `backend` and `compile`, which need packages that may be missing.
__all__ = [
    "CompilerWarning",
    "DisagreementError",
    "DoesNotFitError",
    "Error",
    "F8SaturationError",
    "F16OverflowError",
    "FaultError",
    "FileError",
    "Generated",
    "InternalError",
    "InvalidError",
    "Options",
    "PaddingError",
    "Port",
    "Report",
    "Session",
]

# Imported on first use: the commands need no NumPy, and ONNX and torch are optional.
_HOMES = {
    "Generated": "_generation",
    "Options": "_options",
    "Port": "_ports",
    "Report": "_report",
    "Session": "_session",
    "compile": "_torch",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "backend":
            return importlib.import_module("ipu.backend")
        if name not in _HOMES:
            raise AttributeError(f"module 'ipu' has no attribute {name!r}")
        return getattr(importlib.import_module(f"ipu.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
