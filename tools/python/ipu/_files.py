"""Files for what the caller has in memory, since the compiler maps its weights from one."""

import os
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

from ipu._errors import FileError, InvalidError
from ipu._native import PACKAGE_MAGIC

StrPath = str | os.PathLike[str]


@runtime_checkable
class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


Model = StrPath | bytes | bytearray | memoryview | ModelProto


def _remove(folder: str, owner: int) -> None:
    # A forked child must leave its parent's files.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Scratch:
    """A folder that is made when it is first needed, and lasts as long as this object."""

    @cached_property
    def folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="ipu-")
        weakref.finalize(self, _remove, folder, os.getpid())
        return Path(folder)

    def write(self, name: str, contents: bytes) -> Path:
        try:
            (self.folder / name).write_bytes(contents)
        except OSError as error:
            raise FileError(f"cannot write a temporary file: {error}") from error
        return self.folder / name

    def path_of(self, model: Model, stem: str) -> Path:
        if isinstance(model, str | os.PathLike):
            return Path(model).absolute()
        if isinstance(model, ModelProto):
            model = model.SerializeToString()
        if not isinstance(model, bytes | bytearray | memoryview):
            raise InvalidError(
                f"a model is a path, bytes or an onnx.ModelProto, not a {type(model).__name__};"
                " ipu.compile takes a torch module"
            )
        contents = bytes(model)
        extension = "ipu" if contents.startswith(PACKAGE_MAGIC) else "onnx"
        return self.write(f"{stem}.{extension}", contents)
