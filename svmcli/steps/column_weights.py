"""The step that weighs features by how much they help a distance kernel to predict the target."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import NUMBER, Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import FeatureOrigin, SupervisedStep, Supervision, TidyRow
from svmcli.steps.weights.leave_one_out import SLOPES
from svmcli.steps.weights.relevance import Grouping, learn_relevance

# The prior standard deviations of the effects on a log weight. An encoding is the way in which a
# feature stands for its input column: as a plain number, as a ramp or as an indicator.
ENCODING_SD = 2.0
COLUMN_SD = 0.7
COLUMN_ENCODING_SD = 0.5
FEATURE_SD = 0.5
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
        "kernel": Setting(str, "matern", "The kernel that the weights are for", choices=(*SLOPES,))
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
            weights, ridge = learn_relevance(
                X,
                target.y if target.task == "classification" else _standardised(target.y),
                target.task == "classification",
                np.ones(len(X)) if target.weights is None else target.weights,
                _groupings(X, origins),
                settings.kernel,
                target.seed,
                control,
            )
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


def _standardised(y: np.ndarray) -> np.ndarray:
    scaled = y / np.abs(y).max()
    return (scaled - scaled.mean()) / scaled.std()


def _groupings(X: np.ndarray, origins: list[FeatureOrigin]) -> list[Grouping]:
    """Group the features by encoding, by input column, by both, and each by itself."""
    at_an_end = (np.equal(X, X.min(axis=0)) | np.equal(X, X.max(axis=0))).mean(axis=0)
    # A plain number is seldom at an end of its range, a ramp mostly, and an indicator always.
    encodings = np.digitize(at_an_end, [0.5, 1])
    inputs = np.unique([origin.columns[0] for origin in origins], return_inverse=True)[1]
    levels = (
        (encodings, ENCODING_SD),
        (inputs, COLUMN_SD),
        (3 * inputs + encodings, COLUMN_ENCODING_SD),
        (np.arange(len(origins)), FEATURE_SD),
    )
    return [Grouping(np.unique(keys, return_inverse=True)[1], sd) for keys, sd in levels]
