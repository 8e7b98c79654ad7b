"""Prediction intervals and class sets from how wrong the out-of-fold predictions were.

A new row that is exchangeable with n scored rows has a score no larger than the r-th smallest
of theirs with probability r / (n + 1) (Vovk, Gammerman and Shafer, 2005).
"""

from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import numpy as np

from svmcli.errors import SvmError

MAX_SCORES = 9999  # kept in a model: levels are then honoured in steps of 0.0001


@dataclass(frozen=True, eq=False)
class Conformal:
    """Rising scores of out-of-fold rows: absolute residuals, or 1 - P(true class)."""

    scores: np.ndarray

    @classmethod
    def from_residuals(cls, residuals: np.ndarray) -> "Conformal":
        """From (n,) residuals in the target's units. NaN marks a row that no fold tested."""
        scores = np.sort(np.abs(residuals[~np.isnan(residuals)]))
        if len(scores) > MAX_SCORES:
            steps = np.arange(1, MAX_SCORES + 1) * (len(scores) + 1)
            scores = scores[(steps - 1) // (MAX_SCORES + 1)]
        return cls(scores)

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, y: np.ndarray) -> "Conformal":
        """From (n, k) out-of-fold probabilities and the rows' class codes."""
        return cls.from_residuals(1 - probabilities[np.arange(len(y)), y])

    def bound(self, level: float) -> float:
        """The score that a new row stays within with probability `level`."""
        if not 0 < level < 1:
            raise SvmError(
                f"the level {level:g} is not between 0 and 1", cure="give one such as 0.9"
            )
        n = len(self.scores)
        rank = max(1, ceil(level * (n + 1) - 1e-9))
        if rank > n:
            raise SvmError(
                f"the model's {n} out-of-fold errors cannot support the level {level:g}",
                cure=f"ask for {floor(1e4 * n / (n + 1)) / 1e4:g} or less",
            )
        return float(self.scores[rank - 1])

    def interval(self, predicted: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper limits around predicted numbers."""
        margin = self.bound(level)
        return predicted - margin, predicted + margin

    def class_sets(self, probabilities: np.ndarray, level: float) -> np.ndarray:
        """(n, k) booleans: the classes in each row's set, which always has the likeliest one."""
        likeliest = probabilities == probabilities.max(axis=1, keepdims=True)
        return likeliest | (1 - probabilities <= self.bound(level))

    def state(self) -> dict[str, Any]:
        return {"scores": self.scores}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Conformal":
        return cls(state["scores"])
