"""Waits for the compiler's threads, showing their progress and obeying Ctrl-C."""

import atexit
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from ipu._errors import CompilerWarning
from ipu._native import Job

T = TypeVar("T")
Listener = Callable[[str, float | None], object]

_POLL_SECONDS = 0.05
_QUIET_SECONDS = 1

_unfinished: set[Job[Any]] = set()
os.register_at_fork(after_in_child=_unfinished.clear)


@atexit.register
def _wait_for_unfinished() -> None:
    """An exit frees LLVM's globals, which a pass may be using. An interrupt's skips that."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
        return
    for job in list(_unfinished):
        job.cancel()
        while not job.wait(_POLL_SECONDS):
            pass


class _StatusLine:
    """On stderr, for a job that takes a while."""

    def __init__(self) -> None:
        self._started, self._shown = time.monotonic(), ""

    def __call__(self, activity: str, share_done: float | None) -> None:
        if (seconds := time.monotonic() - self._started) >= _QUIET_SECONDS:
            share = "" if share_done is None else f" {share_done:.0%}"
            self._show(f"ipu: {seconds:.0f} s, {activity}{share}"[:79])

    def clear(self) -> None:
        self._show("")

    def _show(self, text: str) -> None:
        if text != self._shown:
            print(f"\r{text:{len(self._shown)}}", end="" if text else "\r", file=sys.stderr)
            sys.stderr.flush()
            self._shown = text


def _is_watched() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


def _warn(message: str) -> None:
    """At the caller's own line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and Path(frame.f_code.co_filename).parent == Path(__file__).parent:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CompilerWarning, stacklevel=level)


def finish(
    job: Job[T],
    progress: bool | Listener | None = False,
    hear: Callable[[int], object] | None = None,
) -> T:
    line, is_done = _StatusLine(), False
    if not callable(progress):
        progress = line if progress or (progress is None and _is_watched()) else None
    try:
        _unfinished.add(job)
        while not is_done:
            is_done = job.wait(_POLL_SECONDS)
            printed, messages = job.take_messages()
            if printed or messages:
                line.clear()
                print(printed, end="")
            for message in messages:
                _warn(message)
            if hear:
                for token in job.take_tokens():
                    hear(token)
            if progress and not is_done:
                progress(*job.progress())
    except BaseException:
        job.cancel()
        raise
    finally:
        line.clear()
        _unfinished.difference_update([it for it in list(_unfinished) if it.wait(0)])
    return job.take_result()
