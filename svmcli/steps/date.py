"""Numbers from dates and times."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.control import Control
from svmcli.steps.columns import DATE, Columns
from svmcli.steps.setting import Setting
from svmcli.steps.step import Expansion, Finding


def _elapsed(times: np.ndarray, unit: str, since: str) -> np.ndarray:
    """Whole units since the start of the year, month or day."""
    return (times.astype(f"M8[{unit}]") - times.astype(f"M8[{since}]")).astype(np.int64)


PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days": lambda times: times.astype(np.int64) / 86_400,
    "year": lambda times: times.astype("M8[Y]").astype(np.int64) + 1970,
    "month": lambda times: _elapsed(times, "M", "Y") + 1,
    "day": lambda times: _elapsed(times, "D", "M") + 1,
    "day_of_year": lambda times: _elapsed(times, "D", "Y") + 1,
    "weekday": lambda times: (times.astype("M8[D]").astype(np.int64) + 3) % 7 + 1,
    "hour": lambda times: _elapsed(times, "s", "D") / 3600,
}


@dataclass(frozen=True, eq=False)
class Date(Expansion):
    """Replace a date by numbers named `column_part`.

    parts: for each column, the keys of PARTS that it gives.
    """

    name = "date"
    takes = (DATE,)
    settings: ClassVar = {
        "parts": Setting(
            list,
            ["days", "month", "weekday", "hour"],
            "`days` counts from 1970, Monday is `weekday` 1, and dates with no time give no `hour`",
            choices=tuple(PARTS),
        )
    }
    saved: ClassVar = {"parts": "parts"}

    parts: list[list[str]]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        timed = (data.values(columns) % 86_400 > 0).any(axis=1)
        parts = [[p for p in settings.parts if p != "hour" or has_time] for has_time in timed]
        return cls(columns, cls.output_names(data, columns, parts), parts)

    def apply(self, data: Columns, control: Control) -> Columns:
        numbers = []
        for seconds, parts in zip(data.values(self.columns), self.parts, strict=True):
            times = np.floor(np.nan_to_num(seconds)).astype(np.int64).astype("M8[s]")
            numbers += [np.where(np.isnan(seconds), np.nan, PARTS[part](times)) for part in parts]
        names = [name for outputs in self.outputs for name in outputs]
        return data.without(self.columns).with_numbers(names, np.array(numbers))

    def tidy(self) -> list[Finding]:
        pairs = zip(self.columns, self.outputs, strict=True)
        return [(name, "gives", output) for name, outputs in pairs for output in outputs]
