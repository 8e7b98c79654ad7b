"""Turn Ctrl-C, `kill` and a closed terminal into an exception that removes unfinished files."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")
# Long enough for the finaliser that swallowed an interrupt to have returned.
_RESEND_SECONDS = 0.01
# Long enough for any cleaning up. A process that still runs then has had its interrupt swallowed
# by a library's bare `except`, as happens during some imports.
_REPEAT_SECONDS = 5.0
_received: list[int] = []


def _raise_interrupt(number: int, frame: Any) -> None:
    _received.append(number)
    _send_again(_REPEAT_SECONDS)
    raise KeyboardInterrupt


def _resend_lost_interrupt(unraisable: Any) -> None:
    """Send the signal again if it came inside a finaliser, out of which Python cannot raise."""
    if not issubclass(unraisable.exc_type, KeyboardInterrupt):
        sys.__unraisablehook__(unraisable)
        return
    _send_again(_RESEND_SECONDS)


def _send_again(seconds: float) -> None:
    timer = threading.Timer(seconds, os.kill, (os.getpid(), _received[0]))
    timer.daemon = True
    timer.start()


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on a signal, and then exit with the signal's status.

    The exit does not wait for threads, which may be inside compiled code for long.
    """
    for number in (getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _raise_interrupt)
    sys.unraisablehook = _resend_lost_interrupt
    try:
        yield
    finally:
        if _received:
            os._exit(128 + _received[0])


@contextmanager
def as_interrupted() -> Iterator[None]:
    """Restore an interrupt that a library has turned into its own error, such as ImportError."""
    try:
        yield
    except Exception:
        if _received:
            raise KeyboardInterrupt from None
        raise
