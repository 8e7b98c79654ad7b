"""Notes for the user, sent to the logger `svmcli`. The command line prints them on standard error.

Python shows a warning even where logging was never set up, and an info only where it was.
"""

import logging

from svmcli.errors import Cure

LOGGER = logging.getLogger("svmcli")


class Detail(str):
    """A note on which a user can hardly act. A terminal shows it only in `svm check`."""


def log_info(*notes: str) -> None:
    """Log what was inferred or done in the ordinary course of the work."""
    for note in notes:
        LOGGER.info(note)


def log_choice(note: str, cure: Cure) -> None:
    """Log a choice that was made for the user, with the option that changes it."""
    LOGGER.info("%s (%s)", note, cure.text, extra={"cure": cure, "fact": note})


def log_warning(*notes: str) -> None:
    """Log what a user must know in order to trust a result, or to find a file."""
    for note in notes:
        LOGGER.warning(note)


def info_enabled() -> bool:
    """Whether anyone would see a note, so that a costly one is worth computing."""
    return LOGGER.isEnabledFor(logging.INFO)


def counted(number: int, noun: str = "row") -> str:
    """Return a number with its noun, such as `1 row` or `2 folds`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
