"""Notes for the user. The command line sends them to standard error."""

import logging

LOGGER = logging.getLogger("svmcli")


def log_info(*notes: str) -> None:
    for note in notes:
        LOGGER.info("%s", note)


def info_enabled() -> bool:
    return LOGGER.isEnabledFor(logging.INFO)


def duration(seconds: float) -> str:
    """An estimate, in the largest unit of which it has about two."""
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= 1.5 * size:
            return counted(round(seconds / size), unit)
    return counted(int(round(seconds, -1)), "second")


def counted(number: int, noun: str = "row") -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
