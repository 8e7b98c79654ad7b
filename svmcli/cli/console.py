"""Print notes, errors and the progress bar on standard error. Users' text is never markup."""

import logging
import os
import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TextIO

import typer

from svmcli.runtime.log import LOGGER, Detail, info_enabled

# A shorter stage of the work does not move the progress bar.
MIN_STAGE_SECONDS = 0.3
# A stage fills this share of what is left of the bar, since more stages may follow.
STAGE_SHARE = 0.9
_LABEL_COLORS = {"warning": "yellow", "error": "red"}


def _write(text: str, label: str = "") -> None:
    """Print a line. On a terminal it is wrapped at spaces, and its label is colored."""
    from svmcli.files.writing import printable

    text = printable(f"{label}: {text}" if label else text)
    if sys.stderr.isatty():
        text = textwrap.fill(
            text,
            shutil.get_terminal_size().columns,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        if label and wants_color():
            text = typer.style(label, _LABEL_COLORS[label], bold=True) + text[len(label) :]
    try:
        # Looked up each time, since a live progress bar redirects it to print above itself.
        print(text, file=sys.stderr)
    except OSError:  # the work goes on even if nobody reads the notes
        _discard(sys.stderr)


def wants_color() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def error(message: str) -> None:
    """Print an error, which `--quiet` does not hide."""
    _write(message, "error")


class _NoteHandler(logging.Handler):
    """Prints each note once, since a holdout and its folds often have the same to say."""

    def __init__(self, options: Collection[str], details: bool) -> None:
        super().__init__()
        self.options = options
        self.on_terminal = sys.stderr.isatty()
        self.details = details or not self.on_terminal
        self.printed: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        note = record.getMessage()
        cure = getattr(record, "cure", None)
        if cure is not None and cure.option not in self.options:
            note = vars(record)["fact"]
        is_detail = isinstance(record.msg, Detail)
        if note in self.printed or (is_detail and not self.details):
            return
        self.printed.add(note)
        is_warning = record.levelno >= logging.WARNING and not is_detail
        _write(note, "warning" if is_warning and self.on_terminal else "")


@contextmanager
def session(options: Collection[str] = (), details: bool = False) -> Iterator[None]:
    """Send notes to standard error while a command runs, advising only `options` that it has.

    details: show each `Detail` on a terminal too.
    """
    handler = _NoteHandler(options, details)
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


@contextmanager
def warnings_only() -> Iterator[None]:
    """Hide the ordinary notes for a while."""
    level = LOGGER.level
    LOGGER.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        LOGGER.setLevel(level)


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


class ProgressBar:
    """One bar for work in stages, which only moves forward. A falling share begins a new stage."""

    def __init__(self) -> None:
        from rich import progress as bars
        from rich.console import Console

        self.display = bars.Progress(
            bars.BarColumn(20),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self.task = self.display.add_task("", total=1)
        self.lock = threading.Lock()
        self.filled = 0.0
        self.share = 0.0
        self.filled_before_stage = 0.0
        self.stage_start = time.monotonic()

    def update(self, what: str, share: float) -> None:
        """Show a stage's name and the time that it still needs at its pace so far."""
        with self.lock:
            if share < self.share:
                self.filled_before_stage = self.filled
                self.stage_start = time.monotonic()
            self.share = share
            seconds = time.monotonic() - self.stage_start
            if seconds >= MIN_STAGE_SECONDS and share > 0:
                start = self.filled_before_stage
                self.filled = start + (1 - start) * STAGE_SHARE * share
                what = f"{timedelta(seconds=round(seconds * (1 - share) / share))} left of {what}"
            self.display.update(self.task, description=what, completed=self.filled)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None] | None]:
    """Yield the callback for `Control.progress`: a bar on a terminal, else or if quiet None."""
    if not (sys.stderr.isatty() and info_enabled()):
        yield None
        return
    bar = ProgressBar()
    with bar.display:
        yield bar.update
