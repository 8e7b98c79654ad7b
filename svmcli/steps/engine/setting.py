"""One setting of a step. Config checks, tuning axes and the reference all read it from here."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from svmcli import values
from svmcli.errors import SvmError


@dataclass(frozen=True)
class Setting:
    """A setting's type, default and help, and the values that it allows.

    type: bool, int, float, str, or list.
    least, most: inclusive bounds of a number.
    choices: the words that a text, or each item of a list, may be.
    item: the type of a list's items.
    """

    type: type
    default: Any
    help: str
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] = ()
    item: Any = str

    @property
    def is_list(self) -> bool:
        """Whether a list given for the setting is its value, and so never an axis of a search."""
        return self.type is list

    @property
    def expects(self) -> str:
        """A phrase for the valid values, such as "a number from 0 to 1"."""
        if not self.is_list:
            return self._value_type.wanted
        if self.item is float:
            return "numbers"
        return f"any of {', '.join(self.choices)}" if self.choices else values.NAMES.wanted

    def check(self, name: str, value: Any, where: str | None = None) -> Any:
        """Return the canonical value, or raise an error that calls the setting `name`."""
        if value is None and self.default is None:
            return None
        is_many = self.is_list and values.is_list(value)
        try:
            items = [self._value_type.read(item) for item in (value if is_many else [value])]
            if "" in items:
                raise values.refusal(value, self.expects)
        except SvmError as error:
            what = f"{name} must be {self.expects}, not {value!r:.60}"
            raise SvmError(what, where, error.cure) from None
        return items if self.is_list else items[0]

    @cached_property
    def _value_type(self) -> values.ValueType:
        """The validator of the value, or of each item of a list."""
        if self.choices:
            return values.choice(*self.choices)
        if self.type is bool:
            return values.FLAG
        if self.type not in (int, float) and self.item is str:
            return values.NAME
        wanted = "a whole number" if self.type is int else "a number"
        if self.most < math.inf:
            wanted += f" from {self.least:g} to {self.most:g}"
        elif self.least > -math.inf:
            wanted += f" of at least {self.least:g}"
        return values.number(wanted, lambda x: self.least <= x <= self.most, whole=self.type is int)
