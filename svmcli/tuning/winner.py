"""Fit the winner of a search, or under a time limit the best candidate that can still finish."""

from collections.abc import Sequence
from dataclasses import replace

from svmcli.dataset.inference import Problem
from svmcli.errors import SvmError
from svmcli.model.parts import FittedModel
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_warning
from svmcli.training.final import final_model
from svmcli.training.results import CVResult
from svmcli.training.scores import Validation

# A candidate whose fits took at most this share of the time limit may be finished after it.
LATE_SHARE = 0.05


def fit_winner(
    problem: Problem, winner: CVResult, validation: Validation, control: Control
) -> FittedModel | None:
    """Return the winner's model, or None if the deadline cut it short.

    A winner that was scored only on a sample is trained on that sample, so that its score is its
    own. Such a model counts as unconverged.
    """
    settings = winner.settings
    sample = winner.resampling.dataset
    is_sampled = len(sample) < len(problem.training)
    if is_sampled:
        problem = problem._replace(training=sample, score_runs=False)
        settings = replace(settings, refit_all=False)
    try:
        model = final_model(problem, settings, control, validation, truncated=is_sampled)
    except SvmError:
        if control.expired():
            return None
        raise
    if control.expired() and not all(member.svm.converged for member in model.members):
        return None
    if is_sampled:
        log_warning(f"time ran out, so the model is trained on a sample of {len(sample):,} rows")
    return model


def quick_substitute(results: Sequence[CVResult], time_limit: float) -> CVResult:
    """Return the best of the ranked results that are quick to fit, or else the quickest."""
    sound = [result for result in results if result.converged]
    quick = (result for result in sound if result.seconds <= LATE_SHARE * time_limit)
    return next(quick, min(sound, key=lambda result: result.seconds))
