"""The decision rule as graph operators: the vote, and calibrated probabilities."""

import numpy as np

from svmcli.export.graph import Tensor
from svmcli.svm import class_pairs
from svmcli.svm.calibration import SUREST, Calibration
from svmcli.workflow.fitted.deciding import Postprocessor


def classify(rule: Postprocessor, decision: Tensor) -> tuple[Tensor, Tensor | None]:
    """Class codes (rows, 1) and any probabilities (rows, classes), as `Postprocessor.apply`."""
    k = len(rule.target.labels)
    positive = rule.target.positive
    if rule.calibration is None:
        return _vote(decision, k), None
    chances = _probabilities(rule.calibration, decision)
    if rule.threshold is not None and positive is not None:
        below = chances.take([positive]) < float(rule.threshold)
        return below.cast(np.int64).pick([positive, 1 - positive]), chances
    return (chances * np.array(rule.class_weight or [1.0] * k)).argmax(), chances


def _square(upper: Tensor, lower: Tensor, k: int) -> Tensor:
    """(rows, k, k) from (rows, pairs) for each side of a diagonal of zeros."""
    first, second = np.array(class_pairs(k)).T
    places = np.full((k, k), -1)
    pairs = np.arange(len(first))
    places[first, second] = pairs
    places[second, first] = pairs + len(pairs)
    return upper.beside(lower, upper.spoiled()).take(places)


def _vote(decision: Tensor, k: int) -> Tensor:
    if k == 2:
        return (decision < 0.0).cast(np.int64)
    against = _square(decision, -decision, k)
    votes, lean = (each.sum(2, keepdims=False) for each in ((against > 0.0).cast(float), against))
    return (votes + lean / (3.0 * (lean.op("Abs") + 1.0))).argmax()


def _sigmoid(odds: Tensor) -> Tensor:
    return ((-odds).op("Exp") + 1.0).op("Reciprocal")


def _probabilities(calibration: Calibration, decision: Tensor) -> Tensor:
    odds = decision * calibration.slopes + calibration.offsets
    if calibration.n_classes == 2:
        return _sigmoid(odds.beside(-odds))
    shares = _couple(_sigmoid(odds).clip(SUREST, 1 - SUREST), calibration.n_classes)
    raised = shares.clip(SUREST**2, np.inf).op("Pow", calibration.power)
    return raised / raised.sum()


def _couple(first: Tensor, k: int) -> Tensor:
    """The linear system of `calibration._couple`, by Gauss-Jordan elimination.

    ONNX has no solver. The matrix is positive definite, so no pivoting is needed.
    """
    r = _square(first, 1.0 - first, k)
    identity = np.eye(k)
    diagonal = (r * r).sum().op("Transpose", perm=[0, 2, 1])
    system = 1.0 - r * r.op("Transpose", perm=[0, 2, 1]) + diagonal * identity
    system = system.op("Pad", [0, 0, 0, 0, 0, 1], 1.0)
    for pivot in range(k):
        row = system.take([pivot])
        row = row / row.take([pivot], axis=2)
        is_pivot = first.graph.constant(identity[:, [pivot]] > 0)
        system = is_pivot.choose(row, system - system.take([pivot], axis=2) * row)
    return system.take(k, axis=2)
