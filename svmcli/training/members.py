"""Fit the SVMs of a final model on all training rows, and say what the user should know first."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.errors import SvmError, listed
from svmcli.model.parts import Member
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, log_warning
from svmcli.settings.declared import Settings
from svmcli.settings.resources import with_time_share
from svmcli.svm import FittedSVM, SVMParams
from svmcli.training.candidates import all_rows, fit_candidates, plan_candidates
from svmcli.training.fold_cache import FoldCache
from svmcli.training.preparation import TrainingData
from svmcli.training.scores import Validation


@dataclass(frozen=True, eq=False)
class FittedMembers:
    """A model's SVMs before calibration, each with its prepared rows and its weight.

    order: the position in the caller's dataset of each row of `dataset`.
    """

    dataset: Dataset
    order: np.ndarray
    data: list[TrainingData]
    svms: list[FittedSVM]
    weights: list[float]

    def members(self) -> tuple[Member, ...]:
        """Return the SVMs as a model keeps them."""
        svms = [replace(svm, training_decision=None, unbeaten=None) for svm in self.svms]
        return tuple(
            Member(data.recipe, svm, data.scaling, weight)
            for data, svm, weight in zip(self.data, svms, self.weights, strict=True)
        )


def fit_members(
    dataset: Dataset,
    settings: Settings,
    control: Control,
    validation: Validation | None,
    quiet: bool = False,
) -> FittedMembers:
    """Fit each SVM of the model on all rows of the dataset."""
    members = settings.weighted_members()
    order = np.arange(len(dataset))
    if any(member.approximate for member, _ in members):
        # Landmarks are drawn by position, so the file's order must go.
        order = np.argsort(dataset.hashes)
        dataset = dataset.take(order)
    if settings.needs_calibration and (validation is None or validation.values is None):
        control = with_time_share(control, 0.5)
    groups = plan_candidates(dataset, [member for member, _ in members])
    cache = FoldCache(0)
    fitted: dict[int, tuple[TrainingData, FittedSVM]] = {}
    for number, group in enumerate(groups):
        share = with_time_share(control, 1 / (len(groups) - number))
        check = partial(_check_before_solving, dataset, quiet or number > 0)
        prepared, svms = fit_candidates(dataset, group, all_rows(dataset), share, cache, check)
        for position, svm in zip(group.positions, svms, strict=True):
            if isinstance(svm, SvmError):
                raise svm
            fitted[position] = (prepared.training, svm.compact())
            _note_if_degenerate(fitted[position][1])
    in_order = [fitted[position] for position in range(len(members))]
    return FittedMembers(
        dataset,
        order,
        data=[data for data, _ in in_order],
        svms=[svm for _, svm in in_order],
        weights=[weight for _, weight in members],
    )


def _check_before_solving(
    dataset: Dataset,
    quiet: bool,
    data: TrainingData,
    params: list[SVMParams],
) -> None:
    """Refuse rows of fewer than two classes. Unless quiet, give the recipe's notes."""
    if not quiet:
        log_warning(*data.notes)
        is_novelty = dataset.target.task == "novelty"
        n_rows = int(np.count_nonzero(dataset.y == 0)) if is_novelty else len(dataset)
        left_out = n_rows - len(data.rows)
        if left_out:
            log_warning(f"left out of training by the recipe: {counted(left_out)}")
    for each in params:
        _require_two_classes(data, each.class_weight)


def _require_two_classes(data: TrainingData, class_weight: tuple[float, ...] | None) -> None:
    if data.n_classes is None or data.y is None:
        return
    sizes = np.bincount(data.y, minlength=data.n_classes) * (class_weight or 1)
    if np.count_nonzero(sizes) < 2:
        left = listed(data.target.labels[code] for code in np.flatnonzero(sizes))
        raise SvmError(
            f"training needs two classes, but is left with {left or 'none'}",
            cure="check the holdout, the class weights and the rows that the recipe leaves out",
        )


def _note_if_degenerate(svm: FittedSVM) -> None:
    params = svm.params
    if params.task == "regression" and svm.converged and not len(svm.support):
        log_warning(
            "every target lies within epsilon: no support vectors, and a constant prediction"
        )
    has_no_margin = (np.abs(svm.objective) < 1e-9) & (np.abs(svm.intercept) < 1e-6)
    if svm.n_classes and params.nu and has_no_margin.any():
        log_warning(
            "this nu leaves two classes no margin, so rounding decides between them (raise --nu)"
        )
