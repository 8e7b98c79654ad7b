"""The step that weighs features by how much they help a distance kernel to predict the target."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import (
    FeatureOrigin,
    SupervisedStep,
    Supervision,
    TidyRow,
    require_time,
)

# The kernels of a distance, for which the columns' weights can be learned.
COLUMN_WEIGHT_KERNELS = ("rbf", "laplace", "matern")
# A sample has one in 40 of the rows, within these limits. A step's time grows with their cube.
ROWS_PER_SAMPLED_ROW = 40
MIN_SAMPLE_ROWS = 400
MAX_SAMPLE_ROWS = 800
# There is one sample for each 100 rows, within these limits.
ROWS_PER_SAMPLE = 100
MIN_SAMPLES = 30
MAX_SAMPLES = 80
# All rows support a narrower kernel than a sample, so weights grow by this power of their ratio.
NARROWING = 0.2
# With fewer rows than this, the weights stay equal.
MIN_ROWS = 10
# The best cost of a hinge loss was measured to be near this multiple of the squared loss's root.
# On more than so many rows, it falls with their root.
HINGE_COST_FACTOR = 3.0
HINGE_COST_ROWS = 3000


@dataclass(frozen=True, eq=False)
class ColumnWeights(SupervisedStep):
    """Stretch the columns that predict the target and shrink the others, to suit gamma 1.

    factors: (columns,) what each column is multiplied by.
    inputs, shares: each input column, and its share of the mean squared distance between rows.
    cost: the cost at which a least-squares SVM did best while the weights were learned.
    n_rows: the rows that they were learned from.
    """

    name = "column_weights"
    takes = (NUMBER,)
    settings: ClassVar = {
        "kernel": Setting(
            str, "matern", "The kernel that the weights are for", choices=COLUMN_WEIGHT_KERNELS
        )
    }

    factors: np.ndarray
    inputs: list[str]
    shares: np.ndarray
    cost: float
    n_rows: int

    @classmethod
    def learn_with_target(
        cls, data: Columns, columns: list[str], control: Control, settings: Any, target: Supervision
    ) -> Self:
        usable = data.complete(columns)
        X = data.values(columns).T[usable]
        target = target.take(usable)
        origins = [target.origins.get(name, FeatureOrigin((name,))) for name in columns]
        with np.errstate(over="ignore", invalid="ignore"):
            variances = X.var(axis=0) if len(X) else np.zeros(len(columns))
        if not np.isfinite(variances.sum()):
            what = f"{columns[np.nan_to_num(variances, nan=np.inf).argmax()]} is too large to weigh"
            raise SvmError(what, data.source, "put normalize before this step")
        weights = np.full(len(columns), 1 / (variances.sum() or 1))
        ridge = 1.0
        if len(X) >= MIN_ROWS and variances.any() and np.ptp(target.y):
            weights, ridge = _learn(X, input_numbers(origins), target, settings.kernel, control)
        by_input: dict[str, float] = defaultdict(float)
        for origin, spread in zip(origins, weights * variances, strict=True):
            by_input[origin.columns[0]] += spread
        shares = np.array([*by_input.values()]) / (sum(by_input.values()) or 1)
        return cls(columns, np.sqrt(weights), [*by_input], shares, 1 / ridge, len(X))

    def default_cost(self, loss: str) -> float:
        """Return the cost that suits these weights under a loss, to three digits."""
        cost = self.cost
        if loss != "squared":
            cost = HINGE_COST_FACTOR * (cost * min(1, HINGE_COST_ROWS / max(self.n_rows, 1))) ** 0.5
        return float(f"{cost:.3g}")

    def apply(self, data: Columns, control: Control) -> Columns:
        with np.errstate(over="ignore"):
            weighted = data.values(self.columns) * self.factors[:, None]
        return data.with_numbers(self.columns, weighted)

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {
            name: replace(origins[name], scale=origins[name].scale / factor)
            for name, factor in zip(self.columns, self.factors.tolist(), strict=True)
        }

    def tidy(self) -> list[TidyRow]:
        order = np.argsort(-self.shares, kind="stable")
        return [(self.inputs[at], "weight", float(self.shares[at])) for at in order]


def input_numbers(origins: list[FeatureOrigin]) -> np.ndarray:
    """Number the features by their input column. One that mixes several columns stands alone."""
    keys = [at if len(each.columns) > 1 else each.columns for at, each in enumerate(origins)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])


def _learn(
    X: np.ndarray, inputs: np.ndarray, target: Supervision, kernel: str, control: Control
) -> tuple[np.ndarray, float]:
    """Return a weight for each feature's squared difference at gamma 1, and the ridge for them."""
    from svmcli.svm.relevance.descent import Descent, shuffled_rows
    from svmcli.svm.relevance.leave_one_out import MIN_RIDGE, SoftmaxLoss, SquaredLoss

    classifies = target.task == "classification"
    y = target.y if classifies else _standardised(target.y)
    rows = shuffled_rows(X, y, target.seed)
    unit = np.sqrt(X.var(axis=0).max())
    descent = Descent(
        ((X - X.mean(axis=0)) / unit).astype(np.float32)[rows], inputs, kernel, target.seed
    )
    y = y[rows[: descent.pool_rows]]
    sample_rows = int(np.clip(len(X) // ROWS_PER_SAMPLED_ROW, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    n_samples = int(np.clip(len(X) // ROWS_PER_SAMPLE, MIN_SAMPLES, MAX_SAMPLES))
    # Large samples go two to a step, on two threads.
    losses = [
        SoftmaxLoss(y) if classifies and np.ptp(y) else SquaredLoss(y[:, None].astype(np.float32))
        for _ in range(1 if sample_rows == MIN_SAMPLE_ROWS else 2)
    ]
    weights = np.ones(len(X)) if target.weights is None else target.weights[rows]
    descent.run(losses, weights, n_samples // len(losses), sample_rows, 3, control)
    require_time(control)
    narrowing = max(1, len(X) / sample_rows) ** NARROWING
    return descent.embedding.weights * narrowing / unit**2, descent.ridge + MIN_RIDGE


def _standardised(y: np.ndarray) -> np.ndarray:
    scaled = y / np.abs(y).max()
    return (scaled - scaled.mean()) / scaled.std()
