"""Fit candidates on a set of rows. Every fold and every final model is trained through here.

`plan_candidates` groups the candidates that share a matrix. `fit_candidates` learns one group's
recipe and hands all its SVMs to `fit_svms`, which shares kernel values and warm starts among them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.errors import SvmError
from svmcli.kernels import OutOfRange
from svmcli.kernels.cached import CachedMeasure
from svmcli.resampling import Split
from svmcli.runtime.control import Control
from svmcli.settings.applicability import RECIPE_OPTIONS, loss_of
from svmcli.settings.declared import Settings
from svmcli.steps import STEPS, Step, SupervisedStep
from svmcli.steps.column_weights import input_numbers
from svmcli.svm import FittedSVM, SVMParams
from svmcli.training.fold_cache import FoldCache
from svmcli.training.preparation import (
    RecipePlan,
    TrainingData,
    class_weights,
    plan_recipe,
    prepare_training,
)

# A stored value of a sparse matrix and its column index, with room to spare.
_BYTES_PER_SPARSE_VALUE = 16
# The matrix and the solver's copies of it take this many times its size out of the memory budget,
# but leave the solver at least this share.
_MATRIX_COPIES = 4
_MIN_SOLVER_SHARE = 0.25
_MAX_NEWTON_STEPS = 6

_recipe_fields = attrgetter(
    "kernel", "recipe", "classic_recipe", "target_transform", "local", *RECIPE_OPTIONS
)


class CandidateGroup(NamedTuple):
    """The settings of SVMs that share a recipe, with their positions in the planned list."""

    recipe: RecipePlan
    settings: list[Settings]
    positions: list[int]

    @property
    def is_local(self) -> bool:
        return self.settings[0].local

    def take(self, indices: Sequence[int]) -> "CandidateGroup":
        """Return the group of the SVMs at these indices of this one."""
        settings = [self.settings[index] for index in indices]
        return CandidateGroup(self.recipe, settings, [self.positions[index] for index in indices])


def plan_candidates(dataset: Dataset, candidates: Sequence[Settings]) -> list[CandidateGroup]:
    """Group the settings of single SVMs by their recipe, and refuse what would fail on any rows."""
    groups: dict[tuple[RecipePlan, bool], CandidateGroup] = {}
    group_of_settings: dict[tuple[Any, ...], CandidateGroup] = {}
    for position, settings in enumerate(candidates):
        key = (settings.class_weight, _recipe_fields(settings))
        if key not in group_of_settings:
            class_weights(settings, dataset.target, dataset.y, dataset.weights)  # checks labels
            plan = plan_recipe(dataset, settings)
            empty = CandidateGroup(plan, [], [])
            group_of_settings[key] = groups.setdefault((plan, settings.local), empty)
        group_of_settings[key].settings.append(settings)
        group_of_settings[key].positions.append(position)
    return list(groups.values())


def all_rows(dataset: Dataset) -> Split:
    """Return the split of a final fit, which trains on every row and tests none."""
    return Split(np.arange(len(dataset)), np.arange(0), repeat=-1, fold=-1)


@dataclass(frozen=True, eq=False)
class PreparedSplit:
    """Both sides of a split after the recipe that was learned on its training side.

    tested: the indices, among the split's test rows, of those that the recipe can handle.
    test_matrix: their matrix.
    """

    training: TrainingData
    tested: np.ndarray
    test_matrix: Any

    @property
    def nbytes(self) -> int:
        return sum(
            matrix.nbytes
            if isinstance(matrix, np.ndarray)
            else _BYTES_PER_SPARSE_VALUE * matrix.nnz
            for matrix in (self.training.matrix, self.test_matrix)
        )


def fit_candidates(
    dataset: Dataset,
    group: CandidateGroup,
    split: Split,
    control: Control,
    cache: FoldCache,
    before_solving: Callable[[TrainingData, list[SVMParams]], None] | None = None,
) -> tuple[PreparedSplit, list[FittedSVM | SvmError]]:
    """Fit a group's candidates on the training rows of a split.

    Returns the prepared rows, and for each candidate its SVM or the reason why it has none. An
    error of the recipe is raised. The cache must serve one dataset and one set of folds only.
    """
    from svmcli.svm.training import fit_svms

    prepared = prepare_split(dataset, group.recipe, split, control, cache)
    data = prepared.training
    params = [data.params(settings) for settings in group.settings]
    if group.recipe.kernel_input == "string" and len(split.test):
        params = _sharing_kernel_values(params, [*data.matrix, *prepared.test_matrix], cache)
    try:
        if before_solving:
            before_solving(data, params)
        limits = _beside_matrix(control, prepared.nbytes)
        if group.is_local:
            svms = [
                _fit_local(data, *pair, control)
                for pair in zip(group.settings, params, strict=True)
            ]
        else:
            svms = fit_svms(data.matrix, data.y, data.weights, params, limits, data.n_classes)
    except OutOfRange as error:
        raise error.named(data.recipe.features) from None
    for index, svm in enumerate(svms):
        if isinstance(svm, OutOfRange):
            svms[index] = svm.named(data.recipe.features)
        elif isinstance(svm, FittedSVM) and _is_shifted(group.settings[index]):
            svms[index] = _shifted_to_mean(svm, data, control)
    return prepared, svms


def _fit_local(
    data: TrainingData, settings: Settings, params: SVMParams, control: Control
) -> FittedSVM | SvmError:
    from svmcli.svm.local.fit import fit_local

    assert data.y is not None
    inputs = input_numbers(data.recipe.origins())
    problem = data.matrix, data.y, data.weights, inputs, params, data.n_classes or 0
    return fit_local(*problem, control, learn_cost=settings.cost is None)


def _beside_matrix(control: Control, matrix_bytes: int) -> Control:
    """Return the limits with the memory that the matrix and its copies leave for the row cache."""
    if control.memory is None:
        return control
    left = max(control.memory - _MATRIX_COPIES * matrix_bytes, _MIN_SOLVER_SHARE * control.memory)
    return replace(control, memory=int(left), whole_memory=control.whole_budget)


def _is_shifted(settings: Settings) -> bool:
    """Return whether an SVM is a regression that is to have the target's mean."""
    if settings.task != "regression" or loss_of(settings) == "quantile":
        return False
    return settings.keeps_mean or (settings.classic_recipe and settings.target_transform == "log")


def _shifted_to_mean(svm: FittedSVM, data: TrainingData, control: Control) -> FittedSVM:
    """Move the intercept so that the predictions for the training rows have the target's mean.

    The epsilon loss aims at the median, and the exponential of a mean logarithm is too low as well.
    """
    assert data.y is not None
    known = svm.training_decision
    if known is None and control.expired():
        return svm
    fitted = (
        svm.decision_function(data.matrix, control, precision="float64") if known is None else known
    )
    scaling = data.scaling
    if scaling.transform == "log":
        log_weights = 0 if data.weights is None else np.log(data.weights)
        log_total = np.logaddexp.reduce(scaling.scale * data.y + log_weights)
        log_fitted_total = np.logaddexp.reduce(scaling.scale * fitted[:, 0] + log_weights)
        shift = (log_total - log_fitted_total) / scaling.scale
    else:
        floor = data.target.floor
        lowest = -np.inf if floor is None else (floor - scaling.center) / scaling.scale
        shift = _shift_above_floor(fitted[:, 0].astype(float), data.y, data.weights, lowest)
    intercept = svm.intercept + shift
    return replace(svm, intercept=intercept, shift=float(shift), training_decision=fitted + shift)


def _shift_above_floor(
    fitted: np.ndarray, y: np.ndarray, weights: np.ndarray | None, floor: float
) -> float:
    """Return the s at which the mean of max(fitted + s, floor) is that of y.

    The mean is convex and piecewise linear in s, so Newton's method falls straight to the root.
    """
    wanted = np.average(y, weights=weights)
    shift = wanted - np.average(fitted, weights=weights)
    for _ in range(_MAX_NEWTON_STEPS):
        slope = np.average(fitted + shift > floor, weights=weights)
        if slope in (0, 1) or wanted <= floor:
            break
        shift -= (np.average(np.maximum(fitted + shift, floor), weights=weights) - wanted) / slope
    return float(shift)


def prepare_split(
    dataset: Dataset, plan: RecipePlan, split: Split, control: Control, cache: FoldCache
) -> PreparedSplit:
    """Learn a recipe on a split's training rows and apply it to its test rows, unless cached."""

    def prepare() -> PreparedSplit:
        memo = partial(_learned_step, cache, split, plan)
        training = prepare_training(dataset, split.train, plan, control, memo)
        if not len(split.test):
            return PreparedSplit(training, split.test, training.matrix[:0])
        test = training.recipe.apply(dataset.columns.take(split.test), control)
        tested = np.flatnonzero(test.usable)
        matrix = test.matrix if test.usable.all() else test.matrix[tested]
        return PreparedSplit(training, tested, matrix)

    return cache.get((split.repeat, split.fold, plan), prepare, attrgetter("nbytes"))


def _learned_step(
    cache: FoldCache, split: Split, plan: RecipePlan, position: int, learn: Callable[[], Step]
) -> Step:
    """Learn a supervised step once for all recipes that agree up to it, and any other afresh."""
    if not issubclass(STEPS[plan.steps[position].name], SupervisedStep):
        return learn()
    inputs = plan._replace(steps=plan.steps[: position + 1])
    # Such a step is costly to learn and holds a few numbers for each column, so it is always kept.
    return cache.get((split.repeat, split.fold, "step", inputs), learn, lambda step: 0)


def _sharing_kernel_values(
    params: list[SVMParams], texts: list[str], cache: FoldCache
) -> list[SVMParams]:
    """Return the parameters with string kernels that keep their values for the other folds."""
    distinct = tuple(sorted(set(texts)))
    size = np.dtype(float).itemsize * len(distinct) ** 2
    shared = {}
    for kernel in dict.fromkeys(each.kernel for each in params):
        measure = kernel.measure
        cached = cache.get_if_room(
            (measure, distinct), partial(CachedMeasure, measure, distinct), size
        )
        shared[kernel] = replace(kernel, measure=cached or measure)
    return [replace(each, kernel=shared[each.kernel]) for each in params]
