"""Print notes, errors and the progress bar on standard error. Users' text is never markup."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from svmcli.runtime.log import LOGGER, info_enabled

SECONDS_BEFORE_PROGRESS = 0.3  # shorter work would only make the bar flicker


def _write(text: str) -> None:
    from svmcli.files.writing import printable

    try:
        # Looked up each time, since a live progress bar redirects it to print above itself.
        print(printable(text), file=sys.stderr)
    except OSError:  # the work goes on even if nobody reads the notes
        _discard(sys.stderr)


def error(message: str) -> None:
    """Print an error, which `--quiet` does not hide."""
    _write(f"error: {message}")


class _NoteHandler(logging.Handler):
    """Prints each note once, since a holdout and its folds often have the same to say."""

    def __init__(self, options: Collection[str]) -> None:
        super().__init__()
        self.options = options
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        cure = getattr(record, "cure", None)
        is_foreign = cure is not None and cure.option not in self.options
        note = vars(record)["fact"] if is_foreign else record.getMessage()
        if note not in self.printed:
            self.printed.add(note)
            _write(note)


@contextmanager
def session(options: Collection[str] = ()) -> Iterator[None]:
    """Send notes to standard error while a command runs, advising only `options` that it has."""
    handler = _NoteHandler(options)
    level = LOGGER.level
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)


def set_quiet(quiet: bool) -> None:
    """Hide or show the notes and the progress bar."""
    LOGGER.setLevel(logging.ERROR if quiet else logging.INFO)


def _discard(stream: TextIO) -> None:
    """Redirect a stream whose reader has gone, so that Python's last flush does not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def despite_closed_pipe() -> Iterator[None]:
    """Ignore a closed standard output, so that `| head` does not change the exit status."""
    try:
        yield
    except BrokenPipeError:
        _discard(sys.stdout)


class _ProgressBar:
    """A bar that appears once the work has proved long, so that a quick one never loads rich."""

    def __init__(self) -> None:
        self.first_shown_at = time.monotonic() + SECONDS_BEFORE_PROGRESS
        self.lock = threading.Lock()
        self.display: Any = None

    def update(self, what: str, share: float) -> None:
        if time.monotonic() < self.first_shown_at:
            return
        with self.lock:
            self.display = self.display or _start_display()
            (task,) = self.display.tasks
            if share < task.completed:
                self.display.reset(task.id)
            self.display.update(task.id, description=what, completed=share)


def _start_display() -> Any:
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.add_task("", total=1)
    display.start()
    return display


@contextmanager
def progress() -> Iterator[Callable[[str, float], None] | None]:
    """Yield the callback for `Control.progress`: a bar on a terminal, else or if quiet None."""
    bar = _ProgressBar()
    try:
        yield bar.update if sys.stderr.isatty() and info_enabled() else None
    finally:
        if bar.display:
            bar.display.stop()
