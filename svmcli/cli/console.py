"""Standard error: notes, errors and the progress bar. Users' text is never markup."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from svmcli.workflow.notes import LOGGER, info_enabled

SECONDS_BEFORE_PROGRESS = 0.3


def _write(text: str) -> None:
    from svmcli.files.writing import printable

    try:
        # Looked up each time, since a live progress bar redirects it to print above itself.
        print(printable(text), file=sys.stderr)
    except OSError:  # that nobody reads the notes is no reason to stop the work
        _discard(sys.stderr)


def error(message: str) -> None:
    _write(f"error: {message}")


class _Notes(logging.Handler):
    """Prints each note once: a holdout and its folds, for one, count the same duplicates."""

    def __init__(self) -> None:
        super().__init__()
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self.printed:
            self.printed.add(note)
            _write(note)


@contextmanager
def session() -> Iterator[None]:
    """Send notes to standard error while a command runs."""
    handler = _Notes()
    level = LOGGER.level
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)


def set_quiet(quiet: bool) -> None:
    LOGGER.setLevel(logging.ERROR if quiet else logging.INFO)


def _discard(stream: TextIO) -> None:
    """After the reader has gone, so that Python's last flush does not complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def despite_closed_pipe() -> Iterator[None]:
    """What follows goes on to its exit status, which `| head` must not turn into success."""
    try:
        yield
    except BrokenPipeError:
        _discard(sys.stdout)


class _Bar:
    """Appears only once the work has proved long, so a quick command never loads rich."""

    def __init__(self) -> None:
        self.due = time.monotonic() + SECONDS_BEFORE_PROGRESS
        self.lock = threading.Lock()
        self.display: Any = None

    def update(self, what: str, share: float) -> None:
        if time.monotonic() < self.due:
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
    """What `Control.progress` takes: a bar on a terminal, and None elsewhere or when quiet."""
    bar = _Bar()
    try:
        yield bar.update if sys.stderr.isatty() and info_enabled() else None
    finally:
        if bar.display:
            bar.display.stop()
