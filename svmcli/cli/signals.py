"""Ctrl-C, `kill` and a closed terminal unwind a command, which removes its unfinished files."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
_received: list[int] = []


def _unwind(number: int, frame: Any) -> None:
    _received.append(number)
    raise KeyboardInterrupt


def _unless_interrupted(unraisable: Any) -> None:
    """Python cannot raise out of a finaliser or a callback, so the signal is sent again."""
    if not issubclass(unraisable.exc_type, KeyboardInterrupt):
        sys.__unraisablehook__(unraisable)
        return
    again = threading.Timer(0.01, os.kill, (os.getpid(), _received[0]))
    again.daemon = True
    again.start()


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """After a signal, exit with its status and wait for no thread that is inside compiled code."""
    for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _unwind)
    sys.unraisablehook = _unless_interrupted
    try:
        yield
    finally:
        if _received:
            os._exit(128 + _received[0])


@contextmanager
def as_interrupted() -> Iterator[None]:
    """Libraries turn an interrupt into errors of their own, such as ImportError or ParserError."""
    try:
        yield
    except Exception:
        if _received:
            raise KeyboardInterrupt from None
        raise
