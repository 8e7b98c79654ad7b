"""Many candidates on one fold: each distinct recipe is learned once, and its SVMs share work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels.remembered import Remembered
from svmcli.metrics import Metric
from svmcli.resampling import Split
from svmcli.svm import SVMParams
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.data.targets import Target
from svmcli.workflow.fitted.deciding import ModelOutput, Postprocessor
from svmcli.workflow.settings.applicability import RECIPE_SWITCHES
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.training.learning import (
    Preparation,
    TrainingData,
    class_weights,
    learn,
    preparation_for,
)
from svmcli.workflow.training.shelf import FoldCache

if TYPE_CHECKING:
    from svmcli.svm.training import Outcome

_TRAINING_ROWS_SCORED = 256
_switches = attrgetter(*RECIPE_SWITCHES)


class _Family(NamedTuple):
    """Candidates, by position, that share a recipe."""

    preparation: Preparation
    members: list[int]


@dataclass(frozen=True, eq=False)
class CandidatePlan:
    """What every fold needs, worked out once by `plan_trial`. It can be pickled."""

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
    errors: why each failed, or None.
    decision: (candidates, test rows, pairs) as in `ModelOutput`, if the trial keeps them.
    """

    test: np.ndarray
    scores: np.ndarray
    training_scores: np.ndarray
    converged: np.ndarray
    errors: np.ndarray
    decision: np.ndarray | None

    @classmethod
    def blank(cls, trial: CandidatePlan, test: np.ndarray, pairs: int) -> "FoldResult":
        count = len(trial.candidates)
        return cls(
            test,
            np.full((count, len(trial.metrics)), np.nan),
            np.full((count, len(trial.metrics)), np.nan),
            np.zeros(count, bool),
            np.full(count, None),
            np.full((count, len(test), pairs), np.nan) if trial.keep_decisions else None,
        )

    def fill(self, at: np.ndarray, other: "FoldResult", places: np.ndarray) -> None:
        """Copy the candidates at `places` of another result on this fold to the positions `at`."""
        for name, values in vars(self).items():
            if name != "test" and values is not None:
                values[at] = getattr(other, name)[places]


def recipe_key(settings: Settings) -> tuple[object, ...]:
    """Equal for candidates with one kernel and one recipe."""
    return settings.kernel, repr(settings.recipe), _switches(settings)


def plan_trial(
    dataset: Dataset,
    candidates: Sequence[Settings],
    metrics: Sequence[Metric] = (),
    keep_decisions: bool = False,
    score_training: bool = False,
) -> CandidatePlan:
    """Group the candidates by recipe, and refuse what would fail on every fold."""
    families: dict[str, _Family] = {}
    known: dict[tuple[object, ...], _Family] = {}
    for position, settings in enumerate(candidates):
        key = settings.class_weight, recipe_key(settings)
        if key not in known:
            class_weights(settings, dataset.target, dataset.y, dataset.weights)
            preparation = preparation_for(dataset, settings)
            known[key] = families.setdefault(repr(preparation), _Family(preparation, []))
        known[key].members.append(position)
    return CandidatePlan(candidates, metrics, [*families.values()], keep_decisions, score_training)


def run_fold(
    dataset: Dataset,
    trial: CandidatePlan,
    split: Split,
    control: Control,
    shelf: FoldCache | None = None,
) -> FoldResult:
    """Train every candidate on the split's training rows and score it on its test rows.

    A shelf, which must serve one set of folds only, keeps the recipe's work for later trials.
    """
    result = FoldResult.blank(trial, split.test, dataset.target.pairs)
    fold = _Fold(dataset, trial, split, control, shelf or FoldCache(0), result)
    for family in trial.families:
        try:
            fold.run(family)
        except SvmError as error:
            result.errors[family.members] = str(error)
    return result


@dataclass(frozen=True, eq=False)
class _Fold:
    """One fold at work. Each family writes its own rows of `result`."""

    dataset: Dataset
    trial: CandidatePlan
    split: Split
    control: Control
    shelf: FoldCache
    result: FoldResult

    def run(self, family: _Family) -> None:
        split = self.split
        members = np.array(family.members)
        result = self.result
        training, usable, new = self.shelf.get(
            (split.repeat, split.fold, repr(family.preparation)),
            partial(_prepare, self.dataset, split, family.preparation, self.control),
            lambda made: _bytes(made[0].matrix) + _bytes(made[2]),
        )
        # With one pair the solver has the training rows' decisions; with more, a sample is decided.
        sampled = self.trial.score_training and self.dataset.target.pairs > 1
        shown = slice(None, None, -(-len(training.rows) // _TRAINING_ROWS_SCORED) if sampled else 1)
        outcomes = self._decide(
            family, training, _stacked(new, training.matrix[shown]) if sampled else new
        )
        result.converged[members] = [each.converged for each in outcomes]
        result.errors[members] = [each.error for each in outcomes]
        done, decision = _gathered(members, [each.decision for each in outcomes], training)
        if not len(done):
            return
        tested, own = np.split(decision, [len(usable)], axis=1)
        result.scores[done] = self._score(tested, split.test[usable])
        if result.decision is not None:
            result.decision[np.ix_(done, usable)] = tested
        if self.trial.score_training and not sampled:
            done, own = _gathered(members, [each.training_decision for each in outcomes], training)
        if self.trial.score_training and len(done):
            result.training_scores[done] = self._score(own, training.rows[shown])

    def _decide(self, family: _Family, training: TrainingData, new: Any) -> "list[Outcome]":
        from svmcli.svm.training import decide_many

        specs = [training.spec(self.trial.candidates[member]) for member in family.members]
        if family.preparation.gives == "string":
            specs = _sharing_values(specs, [*training.matrix, *new], self.shelf)
        matrix = training.matrix
        weights = training.weights
        return decide_many(
            matrix, training.y, specs, new, weights, self.control, training.n_classes
        )

    def _score(self, decision: np.ndarray, rows: np.ndarray) -> np.ndarray | float:
        if not (self.trial.metrics and len(rows)):
            return np.nan
        target = self.dataset.target
        truth = self.dataset.y[rows]
        return score_forecast(
            Postprocessor(target).apply(decision), target, truth, self.trial.metrics
        )


def _gathered(
    members: np.ndarray, decisions: list[np.ndarray | None], training: TrainingData
) -> tuple[np.ndarray, np.ndarray]:
    """The members that have decision values, and those as one array in the target's units."""
    stack = np.array([each for each in decisions if each is not None], float)
    if training.target.task == "regression":
        stack = stack * training.scale + training.centre
    return members[[each is not None for each in decisions]], stack


def _prepare(
    dataset: Dataset, split: Split, preparation: Preparation, control: Control
) -> tuple[TrainingData, np.ndarray, Any]:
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


def _sharing_values(specs: list[SVMParams], texts: list[str], shelf: FoldCache) -> list[SVMParams]:
    """With string kernels that remember their values for the other folds, if there is room."""
    distinct = tuple(sorted(set(texts)))
    size = 8 * len(distinct) ** 2
    kernels = {}
    for kernel in dict.fromkeys(spec.kernel for spec in specs):
        plain = kernel.measure
        kept = shelf.get_if_room((plain, distinct), partial(Remembered, plain, distinct), size)
        kernels[kernel] = replace(kernel, measure=kept or plain)
    return [replace(spec, kernel=kernels[spec.kernel]) for spec in specs]


def score_forecast(
    forecast: ModelOutput, target: Target, truth: np.ndarray, metrics: Sequence[Metric]
) -> np.ndarray:
    """(..., metrics) for rows that all have a prediction."""
    scores = np.full((*forecast.predicted.shape[:-1], len(metrics)), np.nan)
    rows = forecast.against(target, truth, any(metric.needs == "scores" for metric in metrics))
    for column, metric in enumerate(metrics):
        if len(truth) and (metric.needs != "probabilities" or rows.probabilities is not None):
            scores[..., column] = metric(rows)
    return scores
