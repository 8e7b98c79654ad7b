"""Ranking the candidates, and choosing the winner."""

from collections.abc import Sequence

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS
from svmcli.tuning.engine import Engine, Result
from svmcli.workflow.settings import Settings


def ranked(engine: Engine, results: Sequence[Result]) -> list[Result]:
    """Best first, and a tie to the earlier. Those that cannot win come last."""

    def key(result: Result) -> tuple[float, float]:
        merit, score = engine.merit(result), engine.metrics[0].direction * result.mean[0]
        return -merit, 0 if np.isfinite(merit) else np.nan_to_num(-score, nan=np.inf)

    return sorted(results, key=key)


def choose(engine: Engine, order: Sequence[Result]) -> Result:
    """The first of the ranked results, or the simplest within one standard error of it."""
    if not order:
        raise SvmError("no candidate finished in time", "--time-limit", "allow more time")
    best, metric = order[0], engine.metrics[0]
    if np.isinf(engine.merit(best)):
        undefined = f"{metric.name} is undefined: {metric.undefined}"
        reason = best.note or (undefined if best.converged else "the solver did not converge")
        raise SvmError(f"no candidate can win, the first because {reason}")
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
