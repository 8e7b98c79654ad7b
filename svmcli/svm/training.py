"""Training one machine, or many at once for their decisions on other rows."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import Rows
from svmcli.kernels.blocks import Points
from svmcli.kernels.expansion import Term, expand, linear_sums, linear_weights
from svmcli.solver.designs import Landmarks
from svmcli.svm.approximation import choose_rank, find_landmarks, guide_rows, guide_spec
from svmcli.svm.batches import PairBatch, make_batches, missing_class_intercepts
from svmcli.svm.footprint import within_memory
from svmcli.svm.formulations import Fits, check_nu, copies
from svmcli.svm.machine import FittedSVM, like
from svmcli.svm.priming import compile_the_rest
from svmcli.svm.solving import grouped, solve_batch
from svmcli.svm.spec import SVMParams

Array = np.ndarray

_FEW_PAIRS = 16
_SURE_MARGIN = 0.1
_MAX_WEIGHTS = 2**26


@dataclass
class Outcome:
    """One spec's decision values (new rows, pairs), or the reason why it has none."""

    decision: Array | None = None
    training_decision: Array | None = None
    converged: bool = False
    error: str | None = None


class _Work(NamedTuple):
    """The batches of specs that share a measure, and if they are approximate a kernel and rank."""

    points: Points
    specs: list[SVMParams]
    landmarks: Landmarks | None


def _plan(
    X: Rows, y: Array | None, specs: list[SVMParams], weights: Array, k: int, control: Control
) -> tuple[_Work, list[PairBatch], Control]:
    spec = specs[0]
    points = Points(spec.kernel.measure, spec.kernel.measure.embed(X))
    rank = None if spec.rank is None else choose_rank(spec, int((weights > 0).sum()), control)
    batches = make_batches(y, weights, k, together=rank is None)
    landmarks = None
    limits = within_memory(control, points, batches, rank, len(specs))
    if rank is not None:
        rows = guide_rows(weights, rank)
        local = replace(control, spread=None)
        guide = train(X[rows], None if y is None else y[rows], guide_spec(spec), None, local, k)
        landmarks = find_landmarks(X, rows, guide, rank, local)
    return _Work(points, specs, landmarks), batches, limits


def _weights_and_classes(
    X: Rows, y: Array | None, spec: SVMParams, weights: Array | None, n_classes: int | None
) -> tuple[Array, int]:
    weights = np.ones(X.shape[0]) if weights is None else np.asarray(weights, float)
    if not weights.any():
        raise SvmError("there are no rows to train on: none has a weight above zero")
    if spec.task != "classification" or y is None:
        return weights, 0
    return weights, n_classes or int(y.max()) + 1


def train(
    X: Rows,
    y: Array | None,
    spec: SVMParams,
    weights: Array | None = None,
    control: Control | None = None,
    n_classes: int | None = None,
) -> FittedSVM:
    """Fit one machine. y holds class codes or targets; rows of weight 0 are left out."""
    control = control or Control()
    weights, k = _weights_and_classes(X, y, spec, weights, n_classes)
    if k and spec.class_weight is not None:
        weights = weights * (np.array(spec.class_weight)[y] > 0)
    check_nu(spec, y, weights, k)
    work, batches, limits = _plan(X, y, [spec], weights, k, control)
    fits = limits.distribute(partial(_fit, work), batches, "fitting class pairs")
    compile_the_rest(train)
    intercept = missing_class_intercepts(y, weights, k)
    objective = np.zeros(len(intercept))
    iterations = np.zeros(len(intercept), int)
    for batch, fit in zip(batches, fits, strict=True):
        intercept[batch.pairs] = fit.intercept[0]
        objective[batch.pairs] = fit.objective[0]
        iterations[batch.pairs] = fit.iterations[0]
    if work.landmarks is None:
        support, counts, coef = _libsvm_layout(batches, fits, y, k)
        vectors = spec.kernel.measure.keep(X, support)
    else:
        support = work.landmarks.origins
        vectors = work.landmarks.vectors
        spec = replace(spec, rank=len(support))
        counts = np.array([len(support)])
        coef = np.zeros((len(intercept), len(support)))
        for batch, fit in zip(batches, fits, strict=True):
            coef[batch.pairs] = fit.coef[0]
    converged = all(f.converged.all() for f in fits)
    machine = FittedSVM(
        spec, k, support, vectors, counts, coef, intercept, objective, converged, None, iterations
    )
    if not (fits and converged and weights.all()):
        return machine
    # The solver's own values are good to about the tolerance, so a close call is made afresh.
    if k > 2:
        unbeaten = np.ones(len(weights), bool)
        for batch, fit in zip(batches, fits, strict=True):
            unbeaten[batch.rows[batch.index[batch.y * fit.fitted[0] < _SURE_MARGIN]]] = False
        return replace(machine, unbeaten=unbeaten)
    fitted = fits[0].fitted.T
    if spec.task != "regression" and len(close := np.flatnonzero(abs(fitted) < spec.tol)):
        fitted[close] = machine.decision(X[close], control)
    return replace(machine, training_decision=fitted)


def _fit(work: _Work, batch: PairBatch, control: Control) -> Fits:
    _, fits = next(solve_batch(work.points, batch, work.specs, work.landmarks, control))
    if isinstance(fits, SvmError):
        raise fits
    return fits


def _libsvm_layout(
    batches: list[PairBatch], fits: list[Fits], y: Array | None, k: int
) -> tuple[Array, Array, Array]:
    """The support vectors grouped by class, their counts, and `FittedSVM.coef`."""
    if y is None or not k:
        used = np.flatnonzero(fits[0].coef)
        return batches[0].rows[used], np.array([len(used)]), fits[0].coef[0][:, used]
    coef = np.zeros((k - 1, len(y)))
    for batch, fit in zip(batches, fits, strict=True):
        assert batch.classes is not None
        pairs, places = np.nonzero(fit.coef[0])
        rows = batch.rows[places]
        (first, second) = batch.classes[pairs].T
        coef[np.where(y[rows] == first, second - 1, first), rows] = fit.coef[0, pairs, places]
    support = np.flatnonzero(coef.any(axis=0))
    support = support[np.argsort(y[support], kind="stable")]
    return support, np.bincount(y[support], minlength=k), coef.take(support, axis=1)


def decide_many(
    X: Rows,
    y: Array | None,
    specs: Sequence[SVMParams],
    X_new: Rows,
    weights: Array | None = None,
    control: Control | None = None,
    n_classes: int | None = None,
) -> list[Outcome]:
    """Train on X for each spec of one task, and decide X_new.

    Specs with one measure share its values, and those that differ only in cost start from each
    other's solutions and are scored by one product.
    """
    control = control or Control()
    X_new = like(X, X_new)
    weights, k = _weights_and_classes(X, y, specs[0], weights, n_classes)
    # Laid out by pair, because that is how it is filled and how votes are counted.
    constants = missing_class_intercepts(y, weights, k)
    decisions = np.tile(constants[:, None], (len(specs), 1, X_new.shape[0]))
    outcomes = [Outcome(decision.T, converged=True) for decision in decisions]
    for number, spec in enumerate(specs):
        try:
            check_nu(spec, y, weights, k)
        except SvmError as error:
            outcomes[number] = Outcome(error=str(error))
    sound = [number for number, outcome in enumerate(outcomes) if outcome.error is None]
    for numbers in grouped(specs, sound, _shared_by):
        family = [specs[number] for number in numbers]
        own = [outcomes[n] for n in numbers]
        try:
            work, batches, limits = _plan(X, y, family, weights, k, control)
            limits.map(partial(_decide, work, work.points.measure.embed(X_new), own), batches)
        except SvmError as error:
            for outcome in own:
                outcome.error = str(error)
    return [Outcome(error=each.error) if each.error else each for each in outcomes]


def _shared_by(spec: SVMParams) -> Hashable:
    return spec.kernel.measure if spec.rank is None else spec.kernel, copies(spec), spec.rank


def _decide(
    work: _Work, new: Rows, outcomes: list[Outcome], batch: PairBatch, control: Control
) -> None:
    """Write the batch's pairs into the outcome of each spec."""
    points = work.points
    specs = work.specs
    marks = work.landmarks
    source, vectors = (points, batch.rows) if marks is None else (marks.points, marks.columns.index)
    for numbers, fits in solve_batch(points, batch, specs, work.landmarks, control):
        if isinstance(fits, SvmError):
            for number in numbers:
                outcomes[number].error = str(fits)
            continue
        terms = list(_terms(batch, fits.coef, vectors))
        sums = _expanded(specs[numbers[0]], source.rows, terms, fits.intercept.size, new, control)
        sums += fits.intercept.ravel()
        sums = sums.reshape(len(sums), *fits.intercept.shape)
        converged = fits.converged.min(axis=1)
        whole = len(batch.rows) == points.rows.shape[0]
        for step, outcome in enumerate(outcomes[number] for number in numbers):
            assert outcome.decision is not None
            outcome.decision[:, batch.pairs] = sums[:, step]
            if not converged[step]:
                outcome.converged = False
            if whole and outcome.decision.shape[1] == 1:
                outcome.training_decision = fits.fitted[step, :, None]


def _expanded(
    spec: SVMParams, vectors: Rows, terms: list[Term], outputs: int, new: Rows, control: Control
) -> Array:
    """Through the linear kernel's weights, unless there are more of them than of kernel values."""
    values = new.shape[0] * sum(len(rows) for rows, _, _ in terms)
    if spec.kernel.name == "linear" and outputs * vectors.shape[1] < min(values, _MAX_WEIGHTS) / 4:
        return linear_sums(new, linear_weights(vectors, terms, outputs, spec.balanced))
    return expand(spec.kernel, vectors, terms, outputs, new, replace(control, rough=True))


def _terms(batch: PairBatch, coef: Array, vectors: Array) -> Iterator[Term]:
    """Expansions with an output for each spec and pair. A class has a part in few of many pairs."""
    specs, pairs, _ = coef.shape
    outputs = np.arange(specs * pairs).reshape(specs, pairs)
    used = coef.any(axis=(0, 1))
    if batch.classes is None or batch.codes is None or pairs <= _FEW_PAIRS:
        yield vectors[used], coef.reshape(specs * pairs, -1)[:, used], outputs.ravel()
        return
    for code in np.unique(batch.classes):
        own = (batch.classes == code).any(axis=1)
        rows = used & (batch.codes == code)
        weights = coef[:, own.nonzero()[0][:, None], rows.nonzero()[0]]
        yield vectors[rows], weights.reshape(specs * own.sum(), -1), outputs[:, own].ravel()
