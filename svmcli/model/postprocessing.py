"""Turn decision values into labels, numbers and probabilities, by one rule for each model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from svmcli.calibration.conformal import ConformalIntervals, ConformalSets
from svmcli.calibration.probability import (
    Calibration,
    calibrate,
    calibration_from_state,
    choose_threshold,
)
from svmcli.dataset.targets import Target
from svmcli.files.saved import Saved
from svmcli.resampling.folds import Horizons
from svmcli.svm import class_scores, vote
from svmcli.svm.multiclass import TIE, best_class

if TYPE_CHECKING:
    from svmcli.metrics import Metric, Predictions

# Decision values (rows x class pairs) in one block of rows: 8 MB, and five times that with the
# copies that calibration makes.
MAX_BLOCK_DECISIONS = 2**20
# Up to this many classes (45 pairs), a compact output still has its decision values.
MAX_CLASSES_WITH_DECISIONS = 10


@dataclass(frozen=True, eq=False)
class ModelOutput(Saved):
    """A model's results for n rows. Leading axes, if there are any, stand for candidates.

    decision: (..., n, pairs), each positive for the first class of its pair; in regression, the
        prediction before any shift and floor. NaN for a row that has no prediction. None once
        `compact` has dropped it.
    predicted: (..., n) class codes, numbers, or 1 for an outlier.
    probabilities: (..., n, classes), if the model is calibrated.
    scores: (..., n, classes), larger for a likelier class, for 3 or more uncalibrated classes.
    """

    decision: np.ndarray | None
    predicted: np.ndarray
    probabilities: np.ndarray | None = None
    scores: np.ndarray | None = None

    @property
    def usable(self) -> np.ndarray:
        """Whether each row has a prediction: (..., n)."""
        arrays = (self.decision, self.probabilities, self.scores)
        values = next(array for array in arrays if array is not None)
        return ~np.isnan(values[..., 0])

    @property
    def is_constant(self) -> np.ndarray:
        """Whether all rows have the same prediction: (...,)."""
        return (self.predicted == self.predicted[..., :1]).all(axis=-1)

    def take(self, rows: np.ndarray) -> "ModelOutput":
        """Return the rows with these indices, or those where this mask is true."""

        def taken(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else values[..., rows, :]

        return ModelOutput(
            taken(self.decision),
            self.predicted[..., rows],
            taken(self.probabilities),
            taken(self.scores),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["ModelOutput"]) -> "ModelOutput":
        """Join the outputs of one model for consecutive blocks of rows."""
        if len(parts) == 1:
            return parts[0]

        def joined(arrays: list[Any]) -> np.ndarray | None:
            return None if arrays[0] is None else np.concatenate(arrays, axis=-2)

        return cls(
            joined([part.decision for part in parts]),
            np.concatenate([part.predicted for part in parts], axis=-1),
            joined([part.probabilities for part in parts]),
            joined([part.scores for part in parts]),
        )

    def compact(self) -> "ModelOutput":
        """Drop the decision values of many classes, whose number grows with the classes' square."""
        by_class = self.scores if self.probabilities is None else self.probabilities
        if by_class is None or by_class.shape[-1] <= MAX_CLASSES_WITH_DECISIONS:
            return self
        return replace(self, decision=None)

    def predictions(
        self,
        target: Target,
        truth: np.ndarray,
        ranked: bool = True,
        groups: np.ndarray | None = None,
    ) -> "Predictions":
        """Pair the output with the truth, as the metrics take it.

        ranked: add the scores that ROC and precision-recall curves need.
        groups: the codes of rows that depend on each other, which a metric's interval follows.
        """
        scores = None
        if ranked and target.scored_as == "classification" and self.probabilities is None:
            scores = self.scores
            if scores is None and self.decision is not None:
                scores = class_scores(self.decision, len(target.labels))
        return target.predictions(truth, self.predicted, scores, self.probabilities, groups)


@dataclass(frozen=True, eq=False)
class Postprocessor(Saved):
    """Turns decision values into predictions.

    Without a calibration, the SVM's vote chooses the class. With one, the class is that of the
    largest `class_weight` x probability or, given a `threshold`, the positive class from that
    probability up. `conformal` gives a regression's intervals or a classifier's sets of classes.
    A regression predicts its decision value plus `shift`, but no less than the target's floor.
    """

    target: Target
    calibration: Calibration | None = None
    class_weight: tuple[float, ...] | None = None
    threshold: float | None = None
    conformal: ConformalIntervals | ConformalSets | None = None
    shift: float = 0.0

    def apply(self, decision: np.ndarray) -> ModelOutput:
        """Return the output for one SVM's decision values (..., n, pairs)."""
        if self.calibration is not None:
            probabilities = self.calibration.from_decision(decision)
            return ModelOutput(decision, self.choose(probabilities), probabilities)
        if self.target.task == "regression":
            return ModelOutput(decision, self.target.floored(decision[..., 0] + self.shift))
        n_classes = len(self.target.labels)
        if n_classes == 2:  # novelty detection too, where the second label is the outlier's
            return ModelOutput(decision, vote(decision, n_classes))
        scores = class_scores(decision, n_classes)
        return ModelOutput(decision, best_class(scores), scores=scores)

    def apply_margins(self, margins: np.ndarray) -> ModelOutput:
        """Return the output for `class_margins` (..., n, m), as folds and averages have them."""
        if self.target.pairs == 1:
            return self.apply(margins)
        if self.calibration is None:
            return ModelOutput(None, best_class(margins), scores=margins)
        probabilities = self.calibration.probabilities(margins)
        return ModelOutput(None, self.choose(probabilities), probabilities)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the class codes (..., n) for probabilities (..., n, classes)."""
        positive = self.target.positive
        if self.threshold is None or positive is None:
            return best_class(probabilities * (self.class_weight or 1))
        is_positive = probabilities[..., positive] >= self.threshold * (1 - TIE)
        return np.where(is_positive, positive, 1 - positive)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Restore what `state` returned. Two fields can each hold one of several classes."""
        plain = super().from_state(state | {"calibration": None, "conformal": None})
        kind = ConformalIntervals if plain.target.task == "regression" else ConformalSets
        calibration = state["calibration"] and calibration_from_state(state["calibration"])
        conformal = state["conformal"] and kind.from_state(state["conformal"])
        return replace(plain, calibration=calibration, conformal=conformal)


def learn_postprocessor(
    plain: Postprocessor,
    margins: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    threshold: "float | Metric | None",
    matrix: Any = None,
    conformal: bool = True,
    quantile: float | None = None,
    horizons: Horizons | None = None,
) -> Postprocessor:
    """Return `plain` with a calibration, a threshold and intervals, learned on out-of-fold rows.

    margins: (n, m) as `class_margins` gives them; NaN for a row that no fold tested.
    threshold: a number, or the metric for which to choose one.
    matrix: the same rows after the first member's recipe, by which intervals vary in width.
    conformal: whether to learn intervals or sets of classes, which scoring does not need.
    quantile: the share of a regression's targets that its predictions are shifted to cover.
    horizons: those of forward folds, with which intervals widen.
    """
    target = plain.target
    if target.task == "regression":
        residuals = (y - margins[:, 0])[~np.isnan(margins[:, 0])]
        if quantile is not None and len(residuals):
            # This method takes the rank quantile x (n + 1), which holds for new rows.
            plain = replace(plain, shift=float(np.quantile(residuals, quantile, method="weibull")))
        predicted = plain.apply(margins).predicted
        intervals = ConformalIntervals.fit(predicted, y, matrix, horizons) if conformal else None
        return replace(plain, conformal=intervals)
    calibration = calibrate(margins, y, len(target.labels), weights)
    if not conformal and (threshold is None or isinstance(threshold, float)):
        return replace(plain, calibration=calibration, threshold=threshold)
    tested = ~np.isnan(margins[:, 0])
    probabilities = calibration.probabilities(margins[tested])
    if threshold is not None and not isinstance(threshold, float):
        threshold = _best_threshold(target, probabilities, y[tested], threshold)
    sets = ConformalSets.fit(probabilities, y[tested]) if conformal else None
    return replace(plain, calibration=calibration, threshold=threshold, conformal=sets)


def _best_threshold(
    target: Target, probabilities: np.ndarray, y: np.ndarray, metric: "Metric"
) -> float:
    """Return the cut on the positive class's probability at which `metric` is best."""
    positive = target.positive or 0

    def score(is_called_positive: np.ndarray) -> np.ndarray:
        predicted = np.where(is_called_positive, positive, 1 - positive)
        return metric.direction * metric(target.predictions(y, predicted))

    return choose_threshold(probabilities[:, positive], y == positive, score)
