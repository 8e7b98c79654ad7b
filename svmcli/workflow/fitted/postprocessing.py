"""A model's one decision rule: from decision values to labels, numbers and probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmcli.svm import class_scores, vote
from svmcli.svm.calibration import Calibration, calibrate, choose_threshold
from svmcli.svm.conformal import Conformal
from svmcli.workflow.data.targets import Target

if TYPE_CHECKING:
    from svmcli.metrics import Metric, Predictions

# Decision values (rows x class pairs) in one block of rows: 32 MB of float64.
MAX_BLOCK_DECISIONS = 2**22
# Up to this many classes (45 pairs), a compact output still has its decision values.
MAX_CLASSES_WITH_DECISIONS = 10


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """A model's results for n rows. Leading axes, if there are any, stand for candidates.

    decision: (..., n, pairs), each positive for the first class of its pair; in regression, the
        prediction. NaN for a row that has no prediction. None once `compact` has dropped it.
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

    def predictions(self, target: Target, truth: np.ndarray, ranked: bool = True) -> "Predictions":
        """Pair the output with the truth, as the metrics take it.

        ranked: add the scores that ROC and precision-recall curves need.
        """
        from svmcli.metrics import Predictions

        scores = None
        if ranked and target.task == "classification" and self.probabilities is None:
            scores = self.scores
            if scores is None and self.decision is not None:
                scores = class_scores(self.decision, len(target.labels))
        return Predictions(
            target.task,
            truth,
            self.predicted,
            target.labels,
            target.positive,
            scores,
            self.probabilities,
        )

    against = predictions  # OLD NAME


@dataclass(frozen=True, eq=False)
class Postprocessor:
    """The SVM's vote; or, with a calibration, the largest weight x probability, or a threshold."""

    target: Target
    calibration: Calibration | None = None
    class_weight: tuple[float, ...] | None = None
    threshold: float | None = None
    conformal: Conformal | None = None

    def apply(self, decision: np.ndarray) -> ModelOutput:
        if self.target.task == "regression":
            return ModelOutput(decision, decision[..., 0])
        if self.target.task == "novelty":
            return ModelOutput(decision, (decision[..., 0] < 0).astype(np.intp))
        if self.calibration is None and len(self.target.labels) > 2:
            scores = class_scores(decision, len(self.target.labels))
            return ModelOutput(decision, scores.argmax(axis=-1), scores=scores)
        if self.calibration is None:
            return ModelOutput(decision, vote(decision, len(self.target.labels)))
        chances = self.calibration.probabilities(decision)
        positive = self.target.positive
        if self.threshold is not None and positive is not None:
            predicted = np.where(chances[:, positive] >= self.threshold, positive, 1 - positive)
        else:
            predicted = (chances * (self.class_weight or 1)).argmax(axis=1)
        return ModelOutput(decision, predicted, chances)

    def state(self) -> dict[str, Any]:
        return {
            "calibration": self.calibration and self.calibration.state(),
            "class_weight": self.class_weight,
            "threshold": self.threshold,
            "conformal": self.conformal and self.conformal.state(),
        }

    @classmethod
    def from_state(cls, target: Target, state: dict[str, Any]) -> "Postprocessor":
        return cls(
            target,
            state["calibration"] and Calibration.from_state(state["calibration"]),
            state["class_weight"] and tuple(map(float, state["class_weight"])),
            state["threshold"] and float(state["threshold"]),
            state["conformal"] and Conformal.from_state(state["conformal"]),
        )


def learn_postprocessor(
    plain: Postprocessor,
    decision: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    threshold: "float | Metric | None",
) -> Postprocessor:
    """Calibrate `plain` on out-of-fold decision values, which are NaN for rows never tested.

    threshold: a number, or the metric for which to choose one.
    """
    target = plain.target
    tested = ~np.isnan(decision[:, 0])
    if target.task == "regression":
        return replace(plain, conformal=Conformal.from_residuals(y - decision[:, 0]))
    calibration = calibrate(decision, y, len(target.labels), weights)
    chances = calibration.probabilities(decision[tested])
    truth = y[tested]
    if threshold is not None and not isinstance(threshold, float):
        threshold = _best_threshold(target, chances, truth, threshold)
    conformal = Conformal.from_probabilities(chances, truth)
    return replace(plain, calibration=calibration, threshold=threshold, conformal=conformal)


def _best_threshold(target: Target, chances: np.ndarray, y: np.ndarray, metric: "Metric") -> float:
    from svmcli.metrics import Predictions

    positive = target.positive or 0

    def score(called: np.ndarray) -> np.ndarray:
        predicted = np.where(called, positive, 1 - positive)
        rows = Predictions(target.task, y, predicted, target.labels, positive)
        return metric.direction * metric(rows)

    return choose_threshold(chances[:, positive], y == positive, score)
