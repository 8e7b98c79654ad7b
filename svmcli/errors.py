"""The one error type for a user's mistake, and the phrases that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class SvmError(ValueError):
    """A mistake in the user's input. Any other exception is a bug.

    It says what is wrong, where (a file, line, column or option), and how to cure it.
    """

    def __init__(self, what: str, where: str | None = None, cure: str | None = None) -> None:
        super().__init__(what, where, cure)
        self.what = what
        self.where = where
        self.cure = cure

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
