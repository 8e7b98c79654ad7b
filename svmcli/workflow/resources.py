"""From settings to the limits of a computation."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from svmcli.control import Control
from svmcli.workflow.settings.declared import Settings


def control_for(
    settings: Settings, progress: Callable[[str, float], None] | None = None
) -> Control:
    """The time limit starts now."""
    deadline = settings.time_limit and time.monotonic() + settings.time_limit
    return Control(settings.jobs, settings.memory, deadline, progress)


@contextmanager
def training_control(
    settings: Settings, progress: Callable[[str, float], None] | None = None
) -> Iterator[Control]:
    """`control_for`, connected to the cluster if the settings name one."""
    if settings.cluster is None:
        yield control_for(settings, progress)
        return
    from svmcli.workflow.cluster import spreader

    with spreader(settings.cluster, settings.memory) as spread:
        yield replace(control_for(settings, progress), spread=spread, remote_threads=spread.threads)
