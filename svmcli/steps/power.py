"""The logarithm, and the power transformations of Box and Cox (1964), Yeo and Johnson (2000)."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow, require_time

# A power nearer to 0 than this gives the logarithm itself, as in R's recipes.
MAX_LOG_POWER = 1e-3
# Lambda is sought between this and its negative. A column whose best lambda lies there is skipped.
_MAX_LAMBDA = 5.0
_LAMBDA_TOLERANCE = 1e-6
# A column with fewer distinct values has no shape to correct.
_MIN_DISTINCT_VALUES = 5
# The transformed values must spread over this share of their size, or too few digits differ.
_MIN_RELATIVE_SPREAD = 1e-9


class NonlinearStep(Step):
    """A step that passes each numeric column through a function that is not a straight line."""

    takes = (NUMBER,)

    def logarithms(self, data: Columns, offset: float = 0.0) -> tuple[np.ndarray, list[str]]:
        """Return log(x + offset) of the columns, with a gap and a note where there is none."""
        block = data.values(self.columns) + offset
        outside = block <= 0
        block[outside] = np.nan
        names = [self.columns[place] for place in np.flatnonzero(outside.any(axis=1))]
        note = f"values too small for the step {self.name} count as missing: {outside.sum()}"
        return np.log(block, out=block), [f"{note} (in {listed(names)})"] if names else []

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {name: FeatureOrigin(origins[name].columns) for name in self.columns}


@dataclass(frozen=True, eq=False)
class Log(NonlinearStep):
    """Take the logarithm; a value that has none is an error in training and a gap later."""

    name = "log"
    settings: ClassVar = {
        "base": Setting(float, math.e, "The base of the logarithm", 1.001),
        "offset": Setting(float, 0.0, "Added before the logarithm is taken"),
    }

    base: float
    offset: float

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        block = data.values(columns)
        outside = block + settings.offset <= 0
        if outside.any():
            column, row = np.unravel_index(outside.argmax(), outside.shape)
            raise SvmError(
                f"{block[column, row] + settings.offset:g} has no logarithm",
                data.place(int(row), columns[column]),
                "give the step a larger offset or other columns, or use yeo_johnson",
            )
        return super().learn(data, columns, control, settings)

    def apply(self, data: Columns, control: Control) -> Columns:
        block, notes = self.logarithms(data, self.offset)
        block /= math.log(self.base)
        return data.with_numbers(self.columns, block).noting(notes)

    def tidy(self) -> list[TidyRow]:
        return [(name, key, getattr(self, key)) for name in self.columns for key in self.settings]


@dataclass(frozen=True, eq=False)
class Power(NonlinearStep):
    """A power transformation of each column, with a lambda learned by maximum likelihood.

    With u = `signed_logs`, x becomes (exp(p u) - 1) / p, or u where |p| < MAX_LOG_POWER. The power
    p is the column's lambda, or lambda - 2 for Yeo-Johnson's negative values.

    skipped: the columns left as they are, each with the reason.
    """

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
        skipped = [(name, "left as it is", why) for name, why in self.skipped]
        return self.rows_by_column({"lambda": self.lambdas}) + skipped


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
