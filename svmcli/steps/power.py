"""Power transformations towards a normal shape: Box and Cox (1964), Yeo and Johnson (2000)."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import Columns
from svmcli.steps.engine.step import TidyRow, require_time
from svmcli.steps.log import NonlinearStep

# A power nearer to 0 than this gives the logarithm itself, as in R's recipes.
MAX_LOG_POWER = 1e-3
# Lambda is sought between this and its negative. A column whose best lambda lies there is skipped.
_MAX_LAMBDA = 5.0
_LAMBDA_TOLERANCE = 1e-6
# A column with fewer distinct values has no shape to correct.
_MIN_DISTINCT_VALUES = 5
# The transformed values must spread over this share of their size, or too few digits differ.
_MIN_RELATIVE_SPREAD = 1e-9


@dataclass(frozen=True, eq=False)
class Power(NonlinearStep):
    """A power transformation of each column, with a lambda learned by maximum likelihood.

    With u = `signed_logs`, x becomes (exp(p u) - 1) / p, or u where |p| < MAX_LOG_POWER. The power
    p is the column's lambda, or lambda - 2 for Yeo-Johnson's negative values.

    skipped: the columns left as they are, each with the reason.
    """

    saved: ClassVar = {"lambdas": "lambdas", "skipped": "skipped"}

    lambdas: np.ndarray
    skipped: list[list[str]]

    @abstractmethod
    def signed_logs(self, data: Columns) -> tuple[np.ndarray, Any, list[str]]:
        """Return u, what to subtract from lambda to get p, and any notes."""

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        logs, shifts, _ = cls(columns, np.empty(0), []).signed_logs(data)
        shifts = np.broadcast_to(shifts, logs.shape)
        present = ~np.isnan(data.values(columns))
        lambdas = {}
        skipped = []
        for name, own, shift, rows in zip(columns, logs, shifts, present, strict=True):
            require_time(control)
            found = _lambda_or_reason(own[rows], shift[rows])
            if isinstance(found, str):
                skipped.append([name, found])
            else:
                lambdas[name] = found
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


def _lambda_or_reason(logs: np.ndarray, shifts: np.ndarray) -> float | str:
    """Return one column's lambda, or the reason to leave the column as it is."""
    if np.isnan(logs).any():
        return "a value is not positive"
    if len(np.unique(logs)) < _MIN_DISTINCT_VALUES:
        return f"under {_MIN_DISTINCT_VALUES} distinct values"
    best = _likeliest_lambda(logs, shifts)
    if abs(best) > _MAX_LAMBDA - 1e-3:
        return "lambda is at its limit"
    # Large values to a negative power all end next to -1 / p.
    values = _transformed(logs, best - shifts)
    with np.errstate(invalid="ignore"):
        spread_out = np.ptp(values) > _MIN_RELATIVE_SPREAD * np.abs(values).max()
    return best if spread_out else "rounding would merge its values"


def _likeliest_lambda(logs: np.ndarray, shifts: np.ndarray) -> float:
    """Minimise log var(transformed) - 2 lambda mean(u): the profile likelihood, up to constants."""
    from scipy.optimize import minimize_scalar

    if np.ptp(shifts) == 0:
        # With one sign, shifting u moves no optimum, and keeps large values from cancelling.
        logs = logs - logs.mean()
    slope = 2 * logs.mean()

    def loss(value: float) -> float:
        powers = value - shifts
        powers[powers == 0] = 1e-100  # which gives the limit, the logarithm itself
        curve = np.expm1(powers * logs) / powers
        curve -= curve.sum() / len(curve)
        variance = np.einsum("i,i", curve, curve)
        return np.log(variance) - slope * value if variance < np.inf else 1e100 * abs(value)

    with np.errstate(all="ignore"):
        bounds = -_MAX_LAMBDA, _MAX_LAMBDA
        options = {"xatol": _LAMBDA_TOLERANCE}
        return float(minimize_scalar(loss, bounds=bounds, method="bounded", options=options).x)
