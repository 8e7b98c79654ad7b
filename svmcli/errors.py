"""The one error type for a user's mistake, and the phrases that its messages share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Cure(NamedTuple):
    """Advice that needs `option`. A command that lacks the option does not offer it."""

    option: str | None
    text: str


class SvmError(ValueError):
    """A mistake in the user's input. Any other exception is a bug.

    It says what is wrong, where (a file, line, column or option), and how to cure it. A plain text
    is a cure for every command. A list holds alternatives.
    """

    exit_status = 2

    def __init__(
        self, what: str, where: str | None = None, cure: str | list[Cure] | None = None
    ) -> None:
        super().__init__(what, where, cure)
        self.what = what
        self.where = where
        self.cures = [Cure(None, cure)] if isinstance(cure, str) else cure or []

    @property
    def cure(self) -> str | None:
        return ", or ".join(cure.text for cure in self.cures) or None

    def for_options(self, options: Collection[str]) -> "SvmError":
        """Return the error with only the cures that a command with these options allows."""
        cures = [cure for cure in self.cures if cure.option is None or cure.option in options]
        return SvmError(self.what, self.where, cures)

    def __str__(self) -> str:
        text = f"{self.where}: {self.what}" if self.where else self.what
        return f"{text}; {self.cure}" if self.cure else text


def listed(names: Iterable[object], most: int = 8) -> str:
    """Return the names joined by commas, with a count in place of those past `most`."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Return the cure for an unknown name: the nearest known one, or else the choices."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(typed.casefold(), by_folded, n=1)
    if close:
        return f"did you mean {by_folded[close[0]]}?"
    return f"choose from {listed(by_folded.values(), most=24)}"


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SvmError(
            f"{purpose} needs the '{extra}' extra",
            cure=f"install svmcli again with [{extra}] after its name or path, "
            f'such as pip install ".[{extra}]" in a checkout',
        ) from error
