"""From decision values to classes and probabilities, as graph operators.

These functions mirror `Postprocessor`, `svm.multiclass` and `svm.probability`.
"""

from collections.abc import Sequence

import numpy as np

from svmcli.calibration.probability import (
    MIN_PAIR_PROBABILITY,
    PairwiseCalibration,
    SigmoidCalibration,
    SoftmaxCalibration,
)
from svmcli.export.graph import Tensor, total
from svmcli.model.postprocessing import Postprocessor
from svmcli.svm import class_pairs
from svmcli.svm.multiclass import SOFT_MIN_SHARPNESS, TIE

# Larger decision values are cut to this, so that their fourth powers stay finite.
_MAX_DECISION = 1e50


def classify(
    postprocessor: Postprocessor, decisions: Sequence[Tensor], weights: Sequence[float]
) -> tuple[Tensor, Tensor | None]:
    """Return class codes (rows, 1) and any probabilities (rows, classes).

    `decisions` and `weights` have one entry for each member of the model.
    """
    n_classes = len(postprocessor.target.labels)
    calibration = postprocessor.calibration
    if isinstance(calibration, PairwiseCalibration):
        probabilities = _coupled_probabilities(calibration, decisions[0])
        return _choose(postprocessor, probabilities), probabilities
    if calibration is None and n_classes > 2 and len(decisions) == 1:
        return _vote(decisions[0], n_classes), None
    margins = average([_margins(decision, n_classes) for decision in decisions], weights)
    if calibration is None:
        return _best_class(margins) if n_classes > 2 else (margins < -TIE).cast(np.int64), None
    if isinstance(calibration, SigmoidCalibration):
        logits = margins * calibration.slopes + calibration.offsets
        probabilities = _sigmoid(logits.beside(-logits))
    else:
        probabilities = _softmax_probabilities(calibration, margins)
    return _choose(postprocessor, probabilities), probabilities


def average(values: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """Return the weighted mean of the members' values. The weights add up to 1."""
    if len(values) == 1:
        return values[0]
    return total(value * float(weight) for value, weight in zip(values, weights, strict=True))


def _choose(postprocessor: Postprocessor, probabilities: Tensor) -> Tensor:
    """Return the class codes, by the threshold or else by the largest weight x probability."""
    positive = postprocessor.target.positive
    if postprocessor.threshold is not None and positive is not None:
        below = probabilities.take([positive]) < float(postprocessor.threshold) * (1 - TIE)
        return below.cast(np.int64).pick([positive, 1 - positive])
    weights = postprocessor.class_weight or [1.0] * len(postprocessor.target.labels)
    return _best_class(probabilities * np.array(weights))


def _best_class(scores: Tensor) -> Tensor:
    return (scores > scores.op("ReduceMax", [1]) - TIE).cast(float).argmax()


def _pair_matrix(upper: Tensor, lower: Tensor, n_classes: int) -> Tensor:
    """Return (rows, classes, classes) with a zero diagonal, from (rows, pairs) for each side."""
    first, second = np.array(class_pairs(n_classes)).T
    places = np.full((n_classes, n_classes), -1)
    pairs = np.arange(len(first))
    places[first, second] = pairs
    places[second, first] = pairs + len(pairs)
    return upper.beside(lower, upper.zero_if_finite()).take(places)


def _vote(decision: Tensor, n_classes: int) -> Tensor:
    """Return the class with most votes. The summed decision values break ties."""
    against = _pair_matrix(decision, -decision, n_classes)
    votes = (against > TIE).cast(float).sum(2, keepdims=False)
    sums = against.sum(2, keepdims=False)
    return _best_class(votes + sums / (3.0 * (sums.op("Abs") + 1.0)))


def _margins(decision: Tensor, n_classes: int) -> Tensor:
    """Return `class_margins`, through exp(asinh(|d|)) = |d| + sqrt(d^2 + 1)."""
    if n_classes <= 2:
        return decision
    size = decision.op("Abs").clip(0.0, _MAX_DECISION)
    growth = ((size * size + 1.0).op("Sqrt") + size).op("Pow", SOFT_MIN_SHARPNESS)
    against_second = (decision > 0.0).choose(growth, growth.op("Reciprocal"))
    terms = _pair_matrix(against_second.op("Reciprocal"), against_second, n_classes)
    return terms.sum(2, keepdims=False).op("Log") / -SOFT_MIN_SHARPNESS


def _sigmoid(logits: Tensor) -> Tensor:
    return ((-logits).op("Exp") + 1.0).op("Reciprocal")


def _softmax_probabilities(calibration: SoftmaxCalibration, margins: Tensor) -> Tensor:
    terms = [margins.op("Min", 0.0), margins.op("Max", 0.0), (margins * 2.0).op("Tanh")]
    curve = total(term * weight for term, weight in zip(terms, calibration.curve, strict=True))
    return (margins @ calibration.mixing + calibration.offsets + curve).op("Softmax", axis=1)


def _coupled_probabilities(calibration: PairwiseCalibration, decision: Tensor) -> Tensor:
    first = _sigmoid(decision * calibration.slopes + calibration.offsets)
    first = first.clip(MIN_PAIR_PROBABILITY, 1 - MIN_PAIR_PROBABILITY)
    shares = _couple(first, calibration.n_classes).clip(MIN_PAIR_PROBABILITY**2, np.inf)
    raised = shares.op("Pow", calibration.power)
    return raised / raised.sum()


def _couple(first: Tensor, n_classes: int) -> Tensor:
    """Solve the linear system of `PairwiseCalibration` by Gauss-Jordan elimination.

    ONNX has no solver. The matrix is positive definite, so no pivoting is needed.
    """
    r = _pair_matrix(first, 1.0 - first, n_classes)
    identity = np.eye(n_classes)
    diagonal = (r * r).sum().op("Transpose", perm=[0, 2, 1])
    system = 1.0 - r * r.op("Transpose", perm=[0, 2, 1]) + diagonal * identity
    system = system.op("Pad", [0, 0, 0, 0, 0, 1], 1.0)  # the right-hand side, a column of ones
    for pivot in range(n_classes):
        row = system.take([pivot])
        row = row / row.take([pivot], axis=2)
        is_pivot = first.graph.constant(identity[:, [pivot]] > 0)
        system = is_pivot.choose(row, system - system.take([pivot], axis=2) * row)
    return system.take(n_classes, axis=2)
