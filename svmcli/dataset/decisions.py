"""The record of what was inferred from a table, which `svm check` prints and a model keeps."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from svmcli.runtime.log import log_info, log_warning

Level = Literal["warning", "note", "detail"]


class Decision(NamedTuple):
    """One thing that a rule decided or noticed.

    rule: the rule's name, such as "identifier".
    column: the column that it is about, if there is one.
    text: what was decided and why.
    overrule: how the user gets another result.
    level: "warning" if it changes the data or puts a score in doubt, "note" if the user may want
        it otherwise, and "detail" if only `svm check` shows it.
    """

    rule: str
    column: str | None
    text: str
    overrule: str = ""
    level: Level = "note"

    def __str__(self) -> str:
        return f"{self.text} ({self.overrule})" if self.overrule else self.text


def log_decisions(decisions: Iterable[Decision], details: bool = False) -> None:
    """Log the notes and the warnings, and with `details` the rest too."""
    for decision in decisions:
        if decision.level == "warning":
            log_warning(str(decision))
        elif details or decision.level == "note":
            log_info(str(decision))
