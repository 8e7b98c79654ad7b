"""One problem at rising scales of its bounds, which several solvers may take in turn."""

from collections.abc import Iterator

import numpy as np

from svmcli.solver.conditions import widen
from svmcli.solver.problem import Problem, Solution


class WarmStarts:
    """found: for each step, the best so far; None where nothing has been tried."""

    def __init__(self, base: Problem, scales: np.ndarray, begun: list[Solution]) -> None:
        self.problems = [base.widened(scale) for scale in scales]
        self.growths = scales / np.roll(scales, 1)
        self.found: list[Solution | None] = [*begun, *[None] * (len(scales) - len(begun))]

    def unsolved(self) -> Iterator[tuple[int, Problem]]:
        return (each for each in enumerate(self.problems) if not self.solution(each[0]))

    def solution(self, step: int) -> Solution | None:
        """If there is such a step, and it has converged."""
        found = self.found[step] if step >= 0 else None
        return found if found and found.converged else None

    def start(self, step: int) -> Solution | None:
        """What has been done on this step, or else the solution before it, adapted."""
        if self.found[step] or not (last := self.solution(step - 1)):
            return self.found[step]
        problem = self.problems[step]
        b = last.coef.copy()
        G = last.gradient.copy()
        sums_grow = bool(problem.start.any())
        factor = widen(b, G, problem.target, problem.limits, self.growths[step], sums_grow)
        return Solution(b, G, last.levels, False, last.noise * factor**2)

    def tried(self) -> list[Solution]:
        return [found for found in self.found if found]
