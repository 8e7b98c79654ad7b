"""A model's one decision rule: from decision values to labels, numbers and probabilities."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from svmcli.svm import class_scores, vote
from svmcli.svm.calibration import Calibration, calibrate, choose_threshold
from svmcli.svm.conformal import Conformal
from svmcli.workflow.data.targets import Target

if TYPE_CHECKING:
    from svmcli.metrics import Metric, Predictions

# Rows x pairs of classes that one pass decides.
DECISIONS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """What a model says of some rows. Leading axes stand for candidates.

    decision: (..., n, pairs), each positive for the first class of its pair; in regression, the
        prediction. NaN for a row that has no prediction.
    predicted: (..., n) class codes, numbers, or 1 for an outlier.
    """

    decision: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray | None = None

    @property
    def usable(self) -> np.ndarray:
        return ~np.isnan(self.decision[..., 0])

    def take(self, rows: np.ndarray) -> "ModelOutput":
        chances = None if self.probabilities is None else self.probabilities[..., rows, :]
        return ModelOutput(self.decision[..., rows, :], self.predicted[..., rows], chances)

    def against(self, target: Target, truth: np.ndarray, ranked: bool = True) -> "Predictions":
        """As the metrics take it. `ranked` adds the scores that ROC and precision-recall need."""
        from svmcli.metrics import Predictions

        scores = None
        if ranked and target.task == "classification" and self.probabilities is None:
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


def learn_rule(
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
