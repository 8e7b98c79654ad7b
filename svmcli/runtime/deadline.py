"""Stopping a long computation of kernel values at the deadline.

A measure knows nothing of `Control`. Its long loops call `checkpoint`, and the operator that runs
the measure says with `obeying` whose deadline holds on this thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from svmcli.runtime.control import Control

_control: ContextVar[Control | None] = ContextVar("control", default=None)


class TimeUp(Exception):
    """The deadline passed before the kernel values that were asked for had been computed."""


def check_deadline(control: Control) -> None:
    """Raise TimeUp if the control's deadline has passed."""
    if control.expired():
        raise TimeUp


def checkpoint() -> None:
    """Raise TimeUp if the deadline that this thread obeys has passed."""
    control = _control.get()
    if control is not None:
        check_deadline(control)


@contextmanager
def obeying(control: Control) -> Iterator[None]:
    """Make `checkpoint` obey this control's deadline on the current thread."""
    check_deadline(control)
    token = _control.set(control)
    try:
        yield
    finally:
        _control.reset(token)
