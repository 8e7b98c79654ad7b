"""From settings to the limits of a computation."""

import time
from collections.abc import Callable

from svmcli.control import Control
from svmcli.workflow.settings import Settings


def control_for(
    settings: Settings, progress: Callable[[str, float], None] | None = None
) -> Control:
    """The time limit starts now."""
    deadline = settings.time_limit and time.monotonic() + settings.time_limit
    return Control(settings.jobs, settings.memory, deadline, progress)
