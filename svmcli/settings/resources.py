"""Turn the settings for threads, memory, time, the device and a cluster into a `Control`."""

import time
from collections.abc import Callable
from dataclasses import replace

from svmcli.kernels.gpu.device import check_device
from svmcli.runtime.control import Control
from svmcli.settings.declared import Settings

ProgressCallback = Callable[[str, float], None]


def control_for(settings: Settings, progress: ProgressCallback | None = None) -> Control:
    """Return the limits that the settings give. The time limit starts now."""
    deadline = settings.time_limit and time.monotonic() + settings.time_limit
    check_device(settings.device)
    return Control(settings.jobs, settings.memory, deadline, progress, device=settings.device)


def seconds_left(control: Control) -> float:
    return float("inf") if control.deadline is None else control.deadline - time.monotonic()


def with_time_share(control: Control, share: float) -> Control:
    """Return `control` with only this share of the time that is left, if it has a deadline."""
    if control.deadline is None:
        return control
    now = time.monotonic()
    return replace(control, deadline=min(control.deadline, now + share * (control.deadline - now)))
