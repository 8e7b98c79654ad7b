"""Training one machine, or many at once for their decisions on other rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import Rows
from svmcli.kernels.blocks import Points
from svmcli.kernels.expansion import expand
from svmcli.svm.approximation import LandmarkSource
from svmcli.svm.formulations import Fit, check_nu, copies
from svmcli.svm.machine import Machine, like
from svmcli.svm.pairs import Pair, fit_pair, grouped, make_pairs
from svmcli.svm.spec import Spec

Array = np.ndarray


@dataclass
class Outcome:
    """One spec's decision values (new rows, pairs), or the reason why it has none."""

    decision: Array | None = None
    training_decision: Array | None = None
    converged: bool = False
    n_support: int = 0
    error: str | None = None


def train(
    X: Rows,
    y: Array | None,
    spec: Spec,
    weights: Array | None = None,
    control: Control | None = None,
    n_classes: int | None = None,
) -> Machine:
    """Fit one machine. y holds class codes or targets; rows of weight 0 are left out."""
    control = control or Control()
    weights, k = _weights_and_classes(X, y, spec, weights, n_classes)
    if k and spec.class_weight is not None:
        weights = weights * (np.array(spec.class_weight)[y] > 0)
    _check(spec, y, weights, k)
    points = Points(spec.kernel.measure, spec.kernel.measure.embed(X))
    landmarks = LandmarkSource(points, np.flatnonzero(weights), spec.rank, control)
    pairs, task = list(make_pairs(y, weights, k)), partial(_fit_one, points, spec, landmarks)
    fits = control.distribute(task, pairs, "fitting class pairs")
    if landmarks.chosen is None:
        support, counts, coef = _libsvm_layout(pairs, fits, y, k)
    else:
        support, spec = landmarks.chosen, replace(spec, rank=len(landmarks.chosen))
        counts, coef = np.array([len(support)]), _stacked(fits, len(support))
    machine = Machine(
        spec,
        k,
        support,
        spec.kernel.measure.keep(X, support),
        counts,
        coef,
        intercept=np.array([fit.intercept for fit in fits]),
        objective=np.array([fit.objective for fit in fits]),
        converged=all(fit.converged for fit in fits),
        iterations=tuple(fit.iterations for fit in fits),
    )
    if len(pairs) > 1 or not weights.all() or not machine.converged:
        return machine
    # The solver's own values are good to about the tolerance, so a close call is made afresh.
    fitted = fits[0].fitted[:, None]
    if spec.task != "regression" and len(close := np.flatnonzero(abs(fitted) < 10 * spec.tol)):
        fitted[close] = machine.decision(X[close], control)
    return replace(machine, training_decision=fitted)


def _fit_one(
    points: Points,
    spec: Spec,
    landmarks: LandmarkSource,
    pair: Pair,
    control: Control,
) -> Fit:
    fit = next(fit_pair(points, pair, [spec], landmarks, control))[0]
    if isinstance(fit, SvmError):
        raise fit
    return fit


def _weights_and_classes(
    X: Rows, y: Array | None, spec: Spec, weights: Array | None, n_classes: int | None
) -> tuple[Array, int]:
    weights = np.ones(X.shape[0]) if weights is None else np.asarray(weights, float)
    if not weights.any():
        raise SvmError("there are no rows to train on: none has a weight above zero")
    if spec.task != "classification" or y is None:
        return weights, 0
    return weights, n_classes or int(y.max()) + 1


def _check(spec: Spec, y: Array | None, weights: Array, k: int) -> None:
    if k and y is not None and spec.nu is not None:
        check_nu(spec, np.bincount(y, weights, k) * (spec.class_weight or 1))


def _libsvm_layout(
    pairs: list[Pair], fits: list[Fit], y: Array | None, k: int
) -> tuple[Array, Array, Array]:
    """The support vectors grouped by class, their counts, and `Machine.coef`."""
    nonzero = [np.flatnonzero(fit.coef) for fit in fits]
    used = [pair.rows[places] for pair, places in zip(pairs, nonzero, strict=True)]
    if y is None or not k:
        return used[0], np.array([len(used[0])]), fits[0].coef[nonzero[0]][None]
    support = np.unique(np.concatenate(used))
    support = support[np.argsort(y[support], kind="stable")]
    position = np.zeros(len(y), np.intp)
    position[support] = np.arange(len(support))
    coef = np.zeros((k - 1, len(support)))
    for pair, fit, places, rows in zip(pairs, fits, nonzero, used, strict=True):
        first, second = pair.classes or (0, 1)
        coef[np.where(y[rows] == first, second - 1, first), position[rows]] = fit.coef[places]
    return support, np.bincount(y[support], minlength=k), coef


def _stacked(fits: Sequence[Fit], length: int) -> Array:
    return np.array([fit.coef if len(fit.coef) else np.zeros(length) for fit in fits])


def decide_many(
    X: Rows,
    y: Array | None,
    specs: Sequence[Spec],
    X_new: Rows,
    weights: Array | None = None,
    control: Control | None = None,
    n_classes: int | None = None,
) -> list[Outcome]:
    """Train on X for each spec of one task, and decide X_new.

    Specs with one measure share its values, those with one kernel are scored by one product, and
    those that differ only in cost start from each other's solutions.
    """
    control = control or Control()
    weights, k = _weights_and_classes(X, y, specs[0], weights, n_classes)
    outcomes = [Outcome() for _ in specs]
    for spec, outcome in zip(specs, outcomes, strict=True):
        try:
            _check(spec, y, weights, k)
        except SvmError as error:
            outcome.error = str(error)
    pairs, X_new = list(make_pairs(y, weights, k)), like(X, X_new)
    sound = [number for number, outcome in enumerate(outcomes) if outcome.error is None]
    for numbers in grouped(specs, sound, lambda s: (s.kernel.measure, copies(s), s.rank)):
        family = [specs[number] for number in numbers]
        measure = family[0].kernel.measure
        points = Points(measure, measure.embed(X))
        landmarks = LandmarkSource(points, np.flatnonzero(weights), family[0].rank, control)
        task = partial(_decide_pair, points, family, landmarks, measure.embed(X_new))
        parts = control.map(task, pairs)
        for place, number in enumerate(numbers):
            outcomes[number] = _joined([part[place] for part in parts], X.shape[0])
    return outcomes


_Part = tuple[Fit, Array, Array] | SvmError


def _decide_pair(
    points: Points,
    specs: list[Spec],
    landmarks: LandmarkSource,
    new: Rows,
    pair: Pair,
    control: Control,
) -> dict[int, _Part]:
    """For each spec: its fit, the rows of its support vectors, and its decisions on `new`."""
    parts: dict[int, _Part] = {}
    rows = pair.rows if landmarks.chosen is None else landmarks.chosen
    for results in fit_pair(points, pair, specs, landmarks, control):
        parts.update({n: error for n, error in results.items() if isinstance(error, SvmError)})
        fits = {number: fit for number, fit in results.items() if isinstance(fit, Fit)}
        if not fits:
            continue
        coef, kernel = _stacked(list(fits.values()), len(rows)), specs[next(iter(fits))].kernel
        used = np.flatnonzero(coef.any(axis=0))
        terms = [(rows[used], coef[:, used], np.arange(len(fits)))]
        sums = expand(kernel, points.rows, terms, len(fits), new, control)
        for (number, fit), values, own in zip(fits.items(), sums.T, coef, strict=True):
            parts[number] = fit, rows[own != 0], values + fit.intercept
    return parts


def _joined(parts: list[_Part], n: int) -> Outcome:
    sound = [part for part in parts if not isinstance(part, SvmError)]
    if len(sound) < len(parts):
        return Outcome(error=str(next(part for part in parts if isinstance(part, SvmError))))
    fits, supports, decisions = zip(*sound, strict=True)
    converged = all(fit.converged for fit in fits)
    if len(fits) == 1:
        fitted = fits[0].fitted[:, None] if len(fits[0].fitted) == n else None
        return Outcome(decisions[0][:, None], fitted, converged, len(supports[0]))
    support = np.unique(np.concatenate(supports))
    return Outcome(np.column_stack(decisions), None, converged, len(support))
