"""Leaving out advice that names an option which the running command lacks.

The code that reads a table or makes folds serves many commands, and words its advice for the
fullest of them. Advice that names another command, such as "fit it with --probability", is kept.
"""

import re
from collections.abc import Collection
from typing import Any

from svmcli.errors import SvmError

OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9]")
OTHER_COMMAND = re.compile(r"(?:^|\bor |\()(?:re)?(fit|tune)\b|\bsvm ([a-z]+)")

_ASIDE = re.compile(r" \(([^()]*--[^()]*)\)")
_CLAUSE_BREAK = re.compile(r"(; |: )")


def options_of(command: Any) -> set[str]:
    """Return every spelling of a command's options."""
    names = {name for each in command.params for name in [*each.opts, *each.secondary_opts]}
    return names | {"--help"}


def error_text(error: SvmError, options: Collection[str]) -> str:
    """Return an error's message, with only the cures that a command with `options` allows."""
    return str(SvmError(error.what, error.where, _applicable(error.cure or "", options)))


def note_text(note: str, options: Collection[str]) -> str:
    """Return a note without the advice that does not apply. Its first clause states a fact."""
    note = _without_asides(note, options)
    fact, *rest = _CLAUSE_BREAK.split(note)
    for mark, clause in zip(rest[::2], rest[1::2], strict=True):
        kept = _applicable(clause, options)
        fact += mark + kept if kept or not clause else ""
    return fact


def _without_asides(text: str, options: Collection[str]) -> str:
    def shortened(aside: re.Match[str]) -> str:
        kept = _applicable(aside[1], options)
        return f" ({kept})" if kept else ""

    return _ASIDE.sub(shortened, text)


def _applicable(advice: str, options: Collection[str]) -> str:
    """Return the clauses of the advice, and their alternatives, that name no foreign option."""
    clauses = []
    for clause in _without_asides(advice, options).split("; "):
        alternatives = clause.split(", or ")
        kept = []
        for position, alternative in enumerate(alternatives):
            other = OTHER_COMMAND.search(alternative)
            own_part = alternative[: other.start()] if other else alternative
            if not all(name in options for name in OPTION.findall(own_part)):
                continue
            if other:  # the alternatives that follow are about that command too
                kept += alternatives[position:]
                break
            kept.append(alternative)
        if kept:
            clauses.append(", or ".join(kept))
    return "; ".join(clauses)
