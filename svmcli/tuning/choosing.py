"""Rank the results of a search, and choose the winner or the members of an average."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS
from svmcli.runtime.log import counted
from svmcli.settings.applicability import RECIPE_OPTIONS, kernel_of
from svmcli.settings.declared import Candidate, Settings
from svmcli.steps.column_weights import COLUMN_WEIGHT_KERNELS
from svmcli.training.preparation import DEFAULT_COST
from svmcli.training.results import CVResult, averaged
from svmcli.training.validation import CrossValidator

# The members of an average are chosen among this many times as many candidates.
CHOICES_PER_MEMBER = 2


class NoWinnerError(SvmError):
    """Every candidate failed. `table` shows how."""

    table: object = None


def ranked(validator: CrossValidator, results: Sequence[CVResult]) -> list[CVResult]:
    """Return the results best first, with a tie to the earlier. Those that cannot win come last."""

    def sort_key(result: CVResult) -> tuple[float, float]:
        score = result.score
        if score > -np.inf:
            return -score, 0
        mean = validator.metrics[0].direction * float(result.mean[0])
        return np.inf, np.inf if np.isnan(mean) else -mean

    return sorted(_barring_mostly_undefined(validator, results), key=sort_key)


def _barring_mostly_undefined(
    validator: CrossValidator, results: Sequence[CVResult]
) -> list[CVResult]:
    """Give a note to each result whose metric is defined in under half as many folds as another's.

    A mean skips the undefined folds, so such a candidate could win on its few good ones.
    """
    n_undefined = [int(np.isnan(result.scores[result.finished, 0]).sum()) for result in results]
    if not any(n_undefined) or validator.pooled:
        return list(results)
    defined_shares = [np.mean(~np.isnan(result.scores[:, 0])) for result in results]
    min_share = max(defined_shares) / 2
    marked = []
    for result, count, share in zip(results, n_undefined, defined_shares, strict=True):
        if count and share < min_share and not result.note:
            note = f"{validator.metrics[0].name} is undefined in {counted(count, 'fold')}"
            result = result.barred(note)
        marked.append(result)
    return marked


def choose(
    validator: CrossValidator, results: Sequence[CVResult]
) -> tuple[CVResult, list[CVResult]]:
    """Return the winner among ranked results, and the results that it is the average of.

    Members are added by forward selection (Caruana et al., 2004). Averaging helps more than noisy
    scores can show, so the largest average within one standard error of the best one wins.
    """
    members = [_single_winner(validator, results)]
    max_members = validator.settings.max_members
    if max_members == 1:
        return members[0], members
    averages = members.copy()
    choices = [result for result in results if result.score > -np.inf]
    kept = _column_choice(members[0].settings)
    choices = [result for result in choices if _column_choice(result.settings) == kept]
    choices = _varied_first(choices)[: CHOICES_PER_MEMBER * max_members]
    choices = [result for result in choices if result is not members[0]]
    while len(members) < max_members and choices and not validator.control.expired():
        weights = [1.0] * (len(members) + 1)
        tried = [averaged([*members, choice], weights, validator.control) for choice in choices]
        best = int(np.argmax([average.score for average in tried]))
        averages.append(tried[best])
        members.append(choices.pop(best))
    winner = _close_to_best(averages)[-1]
    return winner, members[: averages.index(winner) + 1]


def _column_choice(candidate: Settings) -> object:
    """Return a value that candidates share if --max-features keeps the same columns in them."""
    if candidate.max_features is None:
        return None
    is_local = kernel_of(candidate) in COLUMN_WEIGHT_KERNELS
    steps = [getattr(candidate, name) for name in RECIPE_OPTIONS if name != "column_weights"]
    recipe = (candidate.recipe, candidate.classic_recipe, candidate.target_transform)
    return is_local or candidate.kernel, steps, recipe


def model_kind(candidate: Candidate) -> Candidate:
    """Return a value that is equal for candidates that differ only in cost and gamma."""
    return replace(candidate, cost=None, gamma=None)


def _varied_first(results: Sequence[CVResult]) -> list[CVResult]:
    """Return ranked results in a new order: the best of each kind, then the second best."""
    seen: Counter[Candidate] = Counter()
    rank_in_kind = {}
    for result in results:
        kind = model_kind(result.candidate)
        rank_in_kind[result] = seen[kind]
        seen[kind] += 1
    return sorted(results, key=rank_in_kind.__getitem__)


def _close_to_best(results: Sequence[CVResult]) -> list[CVResult]:
    """Return the results within one standard error of the best, in their order."""
    best = max(results, key=attrgetter("score"))
    min_score = best.score - np.nan_to_num(best.se[0])
    return [result for result in results if result.score >= min_score]


def _single_winner(validator: CrossValidator, results: Sequence[CVResult]) -> CVResult:
    """Return the first of the ranked results, or the simplest within one standard error of it."""
    best = results[0]
    if np.isinf(best.score):
        raise _no_winner(validator, best)
    if validator.settings.select == "best":
        return best
    return min(_close_to_best(results), key=lambda result: _complexity(result.settings))


def _no_winner(validator: CrossValidator, best: CVResult) -> NoWinnerError:
    metric = validator.metrics[0]
    reason = best.note
    cure = None
    if not reason and best.converged:
        reason = f"{metric.name} is undefined: {metric.undefined}"
        cure = "change --metric"
    elif not reason:
        reason = "the solver did not converge"
        cure = "lower --cost, or scale the predictors"
    return NoWinnerError(f"no candidate can win, the first because {reason}", cure=cure)


def _complexity(candidate: Candidate) -> tuple[float, ...]:
    """Order linear before curved, then by a lower degree, cost and gamma, a larger nu and tube."""
    gamma = candidate.gamma if isinstance(candidate.gamma, float) else 0
    degree = candidate.degree or KERNELS[candidate.kernel or "rbf"].defaults.get("degree", 0)
    is_curved = candidate.kernel != "linear"
    cost = candidate.cost or DEFAULT_COST
    return is_curved, degree, cost, gamma, -(candidate.nu or 0), -candidate.epsilon
