"""Many candidates on one fold: each distinct recipe is learned once, and its SVMs share work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels.remembered import Remembered
from svmcli.metrics import Metric
from svmcli.resampling import Folds, Split
from svmcli.svm import Spec
from svmcli.workflow.applicability import RECIPE_SWITCHES
from svmcli.workflow.dataset import Dataset
from svmcli.workflow.deciding import Forecast, Rule
from svmcli.workflow.learning import Preparation, Training, class_weights, learn, preparation_for
from svmcli.workflow.settings import Settings
from svmcli.workflow.shelf import Shelf
from svmcli.workflow.targets import Target

_INDICATORS_A_CATEGORY = 10
_TRAINING_ROWS_SCORED = 256


class _Family(NamedTuple):
    """Candidates, by position, that share a recipe."""

    preparation: Preparation
    members: list[int]


@dataclass(frozen=True, eq=False)
class Trial:
    """What every fold needs, worked out once by `plan_trial`. It can be pickled."""

    dataset: Dataset
    candidates: Sequence[Settings]
    metrics: Sequence[Metric]
    families: list[_Family]
    keep_decisions: bool
    score_training: bool


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The first axis of each array is the candidates. A candidate that failed has NaN.

    test: the positions of the fold's test rows in the dataset.
    scores, training_scores: (candidates, metrics) by the SVM's own vote; NaN for a metric that
        needs probabilities. `cross_validate` scores calibrated candidates by their own rule.
    decision: (candidates, test rows, pairs) as in `Forecast`, if the trial keeps them.
    """

    test: np.ndarray
    scores: np.ndarray
    training_scores: np.ndarray
    converged: np.ndarray
    errors: list[str | None]
    decision: np.ndarray | None

    @classmethod
    def of(cls, places: Sequence[tuple["FoldResult", int]]) -> "FoldResult":
        """Candidates picked, by position, from results of one fold."""
        first = places[0][0]
        arrays = {
            name: np.array([getattr(result, name)[at] for result, at in places])
            for name, value in vars(first).items()
            if isinstance(value, np.ndarray) and name != "test"
        }
        return replace(first, **arrays, errors=[result.errors[at] for result, at in places])  # type: ignore[arg-type]


def plan_trial(
    dataset: Dataset,
    candidates: Sequence[Settings],
    metrics: Sequence[Metric] = (),
    keep_decisions: bool = False,
    score_training: bool = False,
) -> Trial:
    """Group the candidates by recipe, and refuse what would fail on every fold."""
    families: dict[str, _Family] = {}
    known: dict[tuple[object, ...], _Family] = {}
    for position, settings in enumerate(candidates):
        switches = (getattr(settings, name) for name in RECIPE_SWITCHES)
        key = settings.kernel, settings.class_weight, repr(settings.recipe), *switches
        if key not in known:
            class_weights(settings, dataset.target, dataset.y, dataset.weights)
            preparation = preparation_for(dataset, settings)
            known[key] = families.setdefault(repr(preparation), _Family(preparation, []))
        known[key].members.append(position)
    return Trial(dataset, candidates, metrics, [*families.values()], keep_decisions, score_training)


def pair_count(target: Target) -> int:
    k = len(target.labels)
    return k * (k - 1) // 2 if target.task == "classification" else 1


def run_fold(
    trial: Trial, split: Split, control: Control, shelf: Shelf | None = None
) -> FoldResult:
    """Train every candidate on the split's training rows and score it on its test rows.

    A shelf, which must serve one set of folds only, keeps the recipe's work for later trials.
    """
    count, shape = len(trial.candidates), (len(split.test), pair_count(trial.dataset.target))
    result = FoldResult(
        split.test,
        np.full((count, len(trial.metrics)), np.nan),
        np.full((count, len(trial.metrics)), np.nan),
        np.zeros(count, bool),
        [None] * count,
        np.full((count, *shape), np.nan) if trial.keep_decisions else None,
    )
    for family in trial.families:
        try:
            _run_family(trial, family, split, control, shelf or Shelf(0), result)
        except SvmError as error:
            for member in family.members:
                result.errors[member] = str(error)
    return result


def _run_family(
    trial: Trial, family: _Family, split: Split, control: Control, shelf: Shelf, result: FoldResult
) -> None:
    from svmcli.svm.training import decide_many

    dataset, members = trial.dataset, np.array(family.members)
    training, usable, new = shelf.get(
        (split.repeat, split.fold, repr(family.preparation)),
        partial(_prepare, dataset, split, family.preparation, control),
        lambda made: _bytes(made[0].matrix) + _bytes(made[2]),
    )
    specs = [training.spec(trial.candidates[member]) for member in family.members]
    if family.preparation.gives == "string":
        specs = _sharing_values(specs, [*training.matrix, *new], shelf)
    # With one pair the solver has the training rows' decisions; with more, a sample is decided.
    shown = np.arange(len(training.rows))
    sampled = trial.score_training and pair_count(dataset.target) > 1
    if sampled:
        shown = shown[:: -(-len(shown) // _TRAINING_ROWS_SCORED)]
        new = _stacked(new, training.matrix[shown])
    outcomes = decide_many(
        training.matrix, training.y, specs, new, training.weights, control, training.n_classes
    )
    result.converged[members] = [each.converged for each in outcomes]
    for member, outcome in zip(family.members, outcomes, strict=True):
        result.errors[member] = outcome.error

    def score(found: list[np.ndarray | None], rows: np.ndarray, into: np.ndarray) -> np.ndarray:
        done = members[[each is not None for each in found]]
        decision = np.array([each for each in found if each is not None], float)
        decision = decision.reshape(len(done), len(rows), pair_count(dataset.target))
        if dataset.target.task == "regression":
            decision = decision * training.scale + training.centre
        if trial.metrics and decision.size:
            forecast = Rule(dataset.target).apply(decision)
            into[done] = score_forecast(forecast, dataset.target, dataset.y[rows], trial.metrics)
        return decision

    def decided(rows: slice) -> list[np.ndarray | None]:
        return [None if each.decision is None else each.decision[rows] for each in outcomes]

    decision = score(decided(slice(len(usable))), split.test[usable], result.scores)
    if result.decision is not None:
        done = members[[each.decision is not None for each in outcomes]]
        result.decision[np.ix_(done, usable)] = decision
    if trial.score_training:
        own = [each.training_decision for each in outcomes]
        own = decided(slice(len(usable), None)) if sampled else own
        score(own, training.rows[shown], result.training_scores)


def _prepare(
    dataset: Dataset, split: Split, preparation: Preparation, control: Control
) -> tuple[Training, np.ndarray, Any]:
    """The training rows after the recipe; which test rows it can handle, and their matrix."""
    training = learn(dataset, split.train, preparation, control)
    tested = training.recipe.apply(dataset.columns.take(split.test), control)
    usable = np.flatnonzero(tested.usable)
    whole = len(usable) == len(split.test)
    return training, usable, tested.matrix if whole else tested.matrix[usable]


def _stacked(top: Any, bottom: Any) -> Any:
    if isinstance(top, np.ndarray):
        return np.concatenate([top, bottom])
    from scipy.sparse import vstack

    return vstack([top, bottom], format="csr")


def _bytes(matrix: Any) -> int:
    return matrix.nbytes if isinstance(matrix, np.ndarray) else 16 * matrix.nnz


def _sharing_values(specs: list[Spec], texts: list[str], shelf: Shelf) -> list[Spec]:
    """With string kernels that remember their values for the other folds, if there is room."""
    distinct = tuple(sorted(set(texts)))
    shared = []
    for spec in specs:
        plain = spec.kernel.measure
        kept = shelf.get_if_room(
            (plain, distinct), partial(Remembered, plain, distinct), 8 * len(distinct) ** 2
        )
        shared.append(replace(spec, kernel=replace(spec.kernel, measure=kept or plain)))
    return shared


def score_forecast(
    forecast: Forecast, target: Target, truth: np.ndarray, metrics: Sequence[Metric]
) -> np.ndarray:
    """(..., metrics) for rows that all have a prediction."""
    scores = np.full((*forecast.predicted.shape[:-1], len(metrics)), np.nan)
    rows = forecast.against(target, truth, any(metric.needs == "scores" for metric in metrics))
    for column, metric in enumerate(metrics):
        if len(truth) and (metric.needs != "probabilities" or rows.probabilities is not None):
            scores[..., column] = metric(rows)
    return scores


def _run_numbered(trial: Trial, folds: Folds, number: int, control: Control) -> FoldResult:
    return run_fold(trial, folds[number], control)


def run_folds(trial: Trial, folds: Folds, control: Control, what: str) -> list[FoldResult]:
    """`run_fold` for every fold, on threads or on the cluster. `what` labels the progress."""
    limits = fitting_folds(control, trial.dataset, len(trial.candidates))
    return limits.distribute(partial(_run_numbered, trial, folds), range(len(folds)), what)


def fitting_folds(control: Control, dataset: Dataset, candidates: int) -> Control:
    """With no more folds at once than the memory holds, each with its matrix and its solver."""
    from svmcli.svm.footprint import task_bytes

    columns = dataset.columns
    width = len(columns.number_names) + _INDICATORS_A_CATEGORY * len(columns.categories)
    need = task_bytes(len(dataset), width, candidates) + 24 * len(dataset) * width
    return replace(control, task_bytes=need)
