"""Ranking the candidates, and choosing the winner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS
from svmcli.tuning.engine import CrossValidator, Result
from svmcli.workflow.notes import counted
from svmcli.workflow.settings.declared import Settings


class NoWinnerError(SvmError):
    """Every candidate failed. `table` shows how."""

    table: object = None


def ranked(engine: CrossValidator, results: Sequence[Result]) -> list[Result]:
    """Best first, and a tie to the earlier. Those that cannot win come last."""

    def key(result: Result) -> tuple[float, float]:
        merit = engine.merit(result)
        score = engine.metrics[0].direction * float(result.mean[0])
        return -merit, 0 if merit > -np.inf else np.inf if np.isnan(score) else -score

    return sorted(_without_flukes(engine, results), key=key)


def _without_flukes(engine: CrossValidator, results: Sequence[Result]) -> list[Result]:
    """A mean skips undefined folds, which must not let a candidate win on its few good ones."""
    gaps = [int(np.isnan(result.scores[:, 0]).sum()) for result in results]
    if not any(gaps) or engine.settings.cv == "loo":
        return list(results)
    shares = [1 - gap / len(result.scores) for result, gap in zip(results, gaps, strict=True)]
    least = max(shares) / 2
    name = engine.metrics[0].name
    return [
        replace(result, note=f"{name} is undefined in {counted(gap, 'fold')}")
        if share < least and not result.note
        else result
        for result, gap, share in zip(results, gaps, shares, strict=True)
    ]


def choose(engine: CrossValidator, order: Sequence[Result]) -> Result:
    """The first of the ranked results, or the simplest within one standard error of it."""
    best = order[0]
    metric = engine.metrics[0]
    if np.isinf(engine.merit(best)):
        reason = best.note
        cure = None
        if not reason and best.converged:
            reason = f"{metric.name} is undefined: {metric.undefined}"
            cure = "change --metric"
        elif not reason:
            reason = "the solver did not converge"
            cure = "lower --cost, or scale the predictors"
        raise NoWinnerError(f"no candidate can win, the first because {reason}", cure=cure)
    if engine.settings.select == "best":
        return best
    floor = engine.merit(best) - np.nan_to_num(best.se[0])
    close = [result for result in order if engine.merit(result) >= floor]
    return min(close, key=lambda result: _complexity(result.settings))


def _complexity(settings: Settings) -> tuple[float, ...]:
    """Linear before curved; then a lower degree, cost and gamma, a larger nu, a wider tube."""
    gamma = settings.gamma if isinstance(settings.gamma, float) else 0
    degree = settings.degree or KERNELS[settings.kernel or "rbf"].defaults.get("degree", 0)
    curved = settings.kernel != "linear"
    return curved, degree, settings.cost, gamma, -(settings.nu or 0), -settings.epsilon
