"""The step that weighs features by how much they help a distance kernel to predict the target."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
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
from svmcli.svm.relevance.embedding import Embedding

# The kernels of a distance, for which the columns' weights can be learned.
COLUMN_WEIGHT_KERNELS = ("rbf", "laplace", "matern")
# A sample has one in 40 of the rows, within these limits. A step's time grows with their cube.
ROWS_PER_SAMPLED_ROW = 40
MIN_SAMPLE_ROWS = 400
MAX_SAMPLE_ROWS = 800
# The first half of the steps need only find the way, and take samples of this share of that size.
EARLY_SAMPLE_SHARE = 0.4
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
    warps: the new last features. Each is a rising, piecewise linear function of one of the columns
        `warped`, with the values `levels` at its `knots`. `Embedding` says how they are compared.
    """

    name = "column_weights"
    takes = (NUMBER,)
    settings: ClassVar = {
        "kernel": Setting(
            str, "matern", "The kernel that the weights are for", choices=COLUMN_WEIGHT_KERNELS
        ),
        "warps": Setting(bool, False, "Also learn each number's ramps, as one more feature"),
    }

    factors: np.ndarray
    inputs: list[str]
    shares: np.ndarray
    cost: float
    n_rows: int
    warps: list[str] = field(default_factory=list)
    warped: list[str] = field(default_factory=list)
    knots: list[np.ndarray] = field(default_factory=list)
    levels: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        same_counts = len(self.warps) == len(self.warped) == len(self.knots)
        if not same_counts or list(map(len, self.knots)) != list(map(len, self.levels)):
            raise ValueError("the warps and their knots do not match")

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
        embedding = Embedding(np.arange(0), (), np.full(len(columns), 1 / (variances.sum() or 1)))
        ridge = 1.0
        if len(X) >= MIN_ROWS and variances.any() and np.ptp(target.y):
            embedding, ridge = _learn(X, input_numbers(origins), target, settings, control)
        by_input: dict[str, float] = defaultdict(float)
        for origin, share in zip(origins, embedding.shares(X), strict=True):
            by_input[origin.columns[0]] += share
        factors = np.sqrt(embedding.weights[: len(columns)])
        shares = np.array([*by_input.values()])
        warped = [columns[feature] for feature in embedding.warped]
        names = data.fresh_names([f"{name}_warp" for name in warped])
        warps = names, warped, list(embedding.knots), embedding.levels
        return cls(columns, factors, [*by_input], shares, 1 / ridge, len(X), *warps)

    def default_cost(self, loss: str) -> float:
        """Return the cost that suits these weights under a loss, to three digits."""
        cost = self.cost
        if loss != "squared":
            cost = HINGE_COST_FACTOR * (cost * min(1, HINGE_COST_ROWS / max(self.n_rows, 1))) ** 0.5
        return float(f"{cost:.3g}")

    def apply(self, data: Columns, control: Control) -> Columns:
        with np.errstate(over="ignore"):
            weighted = data.values(self.columns) * self.factors[:, None]
        warps = np.empty((len(self.warps), len(data)), np.float32)
        for place, values in enumerate(data.values(self.warped)):
            warps[place] = np.interp(values, self.knots[place], self.levels[place])
        return data.with_numbers(self.columns, weighted).with_numbers(self.warps, warps)

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        traced = {
            name: replace(origins[name], scale=origins[name].scale / factor)
            for name, factor in zip(self.columns, self.factors.tolist(), strict=True)
        }
        for warp, name in zip(self.warps, self.warped, strict=True):
            traced[warp] = FeatureOrigin(origins[name].columns)
        return traced

    def tidy(self) -> list[TidyRow]:
        order = np.argsort(-self.shares, kind="stable")
        return [(self.inputs[at], "weight", float(self.shares[at])) for at in order]


def input_numbers(origins: list[FeatureOrigin]) -> np.ndarray:
    """Number the features by their input column. One that mixes several columns stands alone."""
    keys = [at if len(each.columns) > 1 else each.columns for at, each in enumerate(origins)]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.array([numbers[key] for key in keys])


def _learn(
    X: np.ndarray, inputs: np.ndarray, target: Supervision, settings: Any, control: Control
) -> tuple[Embedding, float]:
    """Return the embedding of the features that suits gamma 1, and the ridge for it."""
    from svmcli.svm.relevance.descent import Descent, shuffled_rows
    from svmcli.svm.relevance.leave_one_out import MIN_RIDGE, SoftmaxLoss, SquaredLoss

    classifies = target.task == "classification"
    y = target.y if classifies else _standardised(target.y)
    rows = shuffled_rows(X, y, target.seed)
    unit = np.sqrt(X.var(axis=0).max())
    center = X.mean(axis=0)
    scaled = ((X - center) / unit).astype(np.float32)[rows]
    descent = Descent(scaled, inputs, settings.kernel, target.seed, settings.warps)
    y = y[rows[: descent.pool_rows]]
    sample_rows = int(np.clip(len(X) // ROWS_PER_SAMPLED_ROW, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    n_samples = int(np.clip(len(X) // ROWS_PER_SAMPLE, MIN_SAMPLES, MAX_SAMPLES))
    # Large samples go two to a step, on two threads.
    losses = [
        SoftmaxLoss(y) if classifies and np.ptp(y) else SquaredLoss(y[:, None].astype(np.float32))
        for _ in range(1 if sample_rows == MIN_SAMPLE_ROWS else 2)
    ]
    weights = np.ones(len(X)) if target.weights is None else target.weights[rows]
    half = n_samples // (2 * len(losses))
    sizes = [int(EARLY_SAMPLE_SHARE * sample_rows)] * half + [sample_rows] * half
    descent.run(losses, weights, sizes, 3, control)
    require_time(control)
    narrowing = max(1, len(X) / sample_rows) ** NARROWING
    learned = descent.embedding
    weights = learned.weights * narrowing
    weights[: learned.n_features] /= unit**2
    by_warp = zip(learned.knots, center[learned.warped], strict=True)
    knots = tuple(own.astype(float) * unit + mean for own, mean in by_warp)
    return Embedding(learned.warped, knots, weights), descent.ridge + MIN_RIDGE


def _standardised(y: np.ndarray) -> np.ndarray:
    scaled = y / np.abs(y).max()
    return (scaled - scaled.mean()) / scaled.std()
