"""Power transformations towards a normal shape: Box and Cox (1964), Yeo and Johnson (2000)."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.control import Control
from svmcli.steps.columns import Columns
from svmcli.steps.log import Curve
from svmcli.steps.step import TidyRow

MAX_LOG_POWER = 1e-3
_LIMIT = 5.0
_FEWEST_VALUES = 5
_MIN_SPREAD = 1e-9
_GOLDEN = (5**0.5 - 1) / 2
_NARROWINGS = 30  # 10 x 0.618^30 = 5e-6


@dataclass(frozen=True, eq=False)
class Power(Curve):
    """With u = `signed_logs`, x becomes (exp(p u) - 1) / p, or u where |p| < MAX_LOG_POWER.

    p is the column's lambda, and for Yeo-Johnson's negative values, lambda - 2.
    skipped: the columns left as they are, each with the reason.
    """

    saved: ClassVar = {"lambdas": "lambdas", "skipped": "skipped"}

    lambdas: np.ndarray
    skipped: list[list[str]]

    @abstractmethod
    def signed_logs(self, data: Columns) -> tuple[np.ndarray, Any, list[str]]:
        """u, what to subtract from lambda to get p, and any notes."""

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        logs, shifts, _ = cls(columns, np.empty(0), []).signed_logs(data)
        shifts = np.broadcast_to(shifts, logs.shape)
        present = ~np.isnan(data.values(columns))
        lambdas = {}
        skipped = []
        for name, own, shift, rows in zip(columns, logs, shifts, present, strict=True):
            control.expired()
            if np.isnan(own[rows]).any():
                skipped.append([name, "a value is not positive"])
            elif len(np.unique(own[rows])) < _FEWEST_VALUES:
                skipped.append([name, f"under {_FEWEST_VALUES} distinct values"])
            elif abs(best := _likeliest_lambda(own[rows], shift[rows])) > _LIMIT - 1e-3:
                skipped.append([name, "lambda is at its limit"])
            elif _drowned(own[rows], best - shift[rows]):
                skipped.append([name, "rounding would merge its values"])
            else:
                lambdas[name] = best
        return cls(list(lambdas), np.array(list(lambdas.values())), skipped)

    def apply(self, data: Columns, control: Control) -> Columns:
        logs, shifts, notes = self.signed_logs(data)
        block = _transformed(logs, self.lambdas[:, None] - shifts)
        return data.with_numbers(self.columns, block).noting(notes)

    def tidy(self) -> list[TidyRow]:
        pairs = zip(self.columns, self.lambdas.tolist(), strict=True)
        found: list[TidyRow] = [(name, "lambda", value) for name, value in pairs]
        return found + [(name, "left as it is", why) for name, why in self.skipped]


class BoxCox(Power):
    """Box-Cox transformation of positive columns, with lambda by maximum likelihood."""

    name = "box_cox"

    def signed_logs(self, data: Columns) -> tuple[np.ndarray, Any, list[str]]:
        logs, notes = self.logarithms(data)
        return logs, 0.0, notes


class YeoJohnson(Power):
    """Yeo-Johnson transformation, with lambda by maximum likelihood."""

    name = "yeo_johnson"

    def signed_logs(self, data: Columns) -> tuple[np.ndarray, Any, list[str]]:
        block = data.values(self.columns)
        return np.copysign(np.log1p(np.abs(block)), block), 2.0 * (block < 0), []


def _transformed(logs: np.ndarray, powers: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(np.abs(powers) < MAX_LOG_POWER, logs, np.expm1(powers * logs) / powers)


def _drowned(logs: np.ndarray, powers: np.ndarray) -> bool:
    """Large values to a negative power all end next to -1 / p, where too few digits differ."""
    values = _transformed(logs, powers)
    return not np.ptp(values) > _MIN_SPREAD * np.abs(values).max()


def _likeliest_lambda(logs: np.ndarray, shifts: np.ndarray) -> float:
    """Minimise log var(transformed) - 2 lambda mean(u): the profile likelihood, up to constants."""
    if np.ptp(shifts) == 0:
        # With one sign, shifting u moves no optimum, and keeps large values from cancelling.
        logs = logs - logs.mean()
    slope = 2 * logs.mean()

    def loss(value: float) -> float:
        powers = value - shifts
        curve = np.expm1(powers * logs) / powers
        curve -= curve.sum() / len(curve)
        variance = np.einsum("i,i", curve, curve)
        return np.log(variance) - slope * value if variance < np.inf else 1e300 * abs(value)

    with np.errstate(all="ignore"):
        return _golden_minimum(loss, -_LIMIT, _LIMIT)


def _golden_minimum(loss: Callable[[float], float], low: float, high: float) -> float:
    """Golden-section search, because importing scipy.optimize takes longer than a small fit."""
    best = high - _GOLDEN * (high - low)
    least = loss(best)
    for _ in range(_NARROWINGS):
        trial = low + _GOLDEN * (high - low)
        if (value := loss(trial)) < least:
            low = best
            best = trial
            least = value
        else:
            low, high = trial, low
    return best
