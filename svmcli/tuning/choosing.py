"""Rank the results of a search, and choose the winner or the members of an average."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS
from svmcli.workflow.notes import counted
from svmcli.workflow.training import Candidate
from svmcli.workflow.validation import CrossValidator, CVResult

# The members of an average come from this many of the best candidates.
MAX_MEMBER_CHOICES = 20


class NoWinnerError(SvmError):
    """Every candidate failed. `table` shows how."""

    table: object = None


def ranked(validator: CrossValidator, results: Sequence[CVResult]) -> list[CVResult]:
    """Return the results best first, with a tie to the earlier. Those that cannot win come last."""

    def sort_key(result: CVResult) -> tuple[float, float]:
        score = validator.score(result)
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
            result = replace(result, note=note)
        marked.append(result)
    return marked


def choose(
    validator: CrossValidator, results: Sequence[CVResult]
) -> tuple[CVResult, list[CVResult]]:
    """Return the winner among ranked results, and the results that it is the average of."""
    winner = _single_winner(validator, results)
    members = [winner]
    max_members = validator.settings.members
    assert isinstance(max_members, int)
    choices = [result for result in results if validator.score(result) > -np.inf]
    choices = [result for result in choices[:MAX_MEMBER_CHOICES] if result is not winner]
    # Forward selection (Caruana et al., 2004): add whichever improves the average most.
    while len(members) < max_members and choices and not validator.control.expired():
        weights = [1.0] * (len(members) + 1)
        averages = [validator.average([*members, choice], weights) for choice in choices]
        best = int(np.argmax([validator.score(average) for average in averages]))
        if validator.score(averages[best]) <= validator.score(winner):
            break
        winner = averages[best]
        members.append(choices.pop(best))
    return winner, members


def _single_winner(validator: CrossValidator, results: Sequence[CVResult]) -> CVResult:
    """Return the first of the ranked results, or the simplest within one standard error of it."""
    best = results[0]
    if np.isinf(validator.score(best)):
        raise _no_winner(validator, best)
    if validator.settings.select == "best":
        return best
    min_score = validator.score(best) - np.nan_to_num(best.se[0])
    close = [result for result in results if validator.score(result) >= min_score]
    return min(close, key=lambda result: _complexity(result.settings))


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
    return is_curved, degree, candidate.cost or 1, gamma, -(candidate.nu or 0), -candidate.epsilon
