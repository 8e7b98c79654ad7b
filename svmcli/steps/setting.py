"""One setting of a step. Config checks, tuning axes and the reference all read it from here."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from svmcli.errors import SvmError, suggestion


@dataclass(frozen=True)
class Setting:
    """`type` is bool, int, float, str or list (of str); the bounds and choices are inclusive."""

    type: type
    default: Any
    help: str
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] = ()

    @property
    def is_list(self) -> bool:
        """A list given for such a setting is its value, and never an axis of a search."""
        return self.type is list

    @property
    def expects(self) -> str:
        if self.choices:
            return f"{'any' if self.is_list else 'one'} of {', '.join(self.choices)}"
        if self.type not in (int, float):
            return {bool: "true or false", str: "text", list: "a list of names"}[self.type]
        noun = "a whole number" if self.type is int else "a number"
        if self.most < math.inf:
            return f"{noun} from {self.least:g} to {self.most:g}"
        return f"{noun} of at least {self.least:g}" if self.least > -math.inf else noun

    def check(self, name: str, value: Any, where: str | None = None) -> Any:
        """The value in its plain form, or an error that calls the setting `name`."""
        if value is None and self.default is None:
            return None
        plain = self._plain(value)
        if plain is None:
            raise SvmError(f"{name} must be {self.expects}, not {value!r:.60}", where)
        for word in plain if self.is_list else [plain]:
            if self.choices and word not in self.choices:
                raise SvmError(f"{name} cannot be {word}", where, suggestion(word, self.choices))
        return plain

    def _plain(self, value: Any) -> Any:
        if self.is_list:
            words = [
                _word(item) for item in (value if isinstance(value, list | tuple) else [value])
            ]
            return None if None in words else words
        if self.type is str:
            return _word(value)
        if self.type is bool:
            return value if isinstance(value, bool) else None
        if isinstance(value, bool) or not isinstance(value, Real):
            return None
        number: Any = value
        if not (abs(number) < 1e300 and self.least <= number <= self.most):
            return None
        return None if self.type is int and number != int(number) else self.type(number)


def _word(value: Any) -> str | None:
    """YAML reads the column `3` as a number, so numbers count as names."""
    is_word = isinstance(value, str | int | float) and not isinstance(value, bool)
    return (str(value).strip() or None) if is_word else None
