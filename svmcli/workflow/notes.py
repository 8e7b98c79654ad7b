"""Notes for the user. The command line sends them to standard error."""

import logging

LOGGER = logging.getLogger("svmcli")


def tell(*notes: str) -> None:
    for note in notes:
        LOGGER.info("%s", note)


def counted(number: int, noun: str = "row") -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
