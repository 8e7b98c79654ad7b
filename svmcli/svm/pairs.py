"""The binary problems of a training set, each solved for many specs with shared work."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels.blocks import Points
from svmcli.solver.designs import Landmarks
from svmcli.solver.series import Series
from svmcli.svm.formulations import Fit, copies, formulate, interpret
from svmcli.svm.spec import Spec
from svmcli.svm.voting import class_pairs

Array = np.ndarray


@dataclass(frozen=True)
class Pair:
    """Two classes, or all rows in regression and novelty detection.

    rows: those with any weight. y: +1 for the first class and -1 for the second, or the targets.
    """

    rows: Array
    y: Array
    weights: Array
    classes: tuple[int, int] | None = None

    def weights_for(self, spec: Spec) -> Array:
        if self.classes is None or spec.class_weight is None:
            return self.weights
        first, second = (spec.class_weight[code] for code in self.classes)
        return self.weights * np.where(self.y > 0, first, second)


def make_pairs(y: Array | None, weights: Array, n_classes: int) -> Iterator[Pair]:
    rows = np.flatnonzero(weights)
    if y is None or not n_classes:
        yield Pair(rows, np.zeros(len(rows)) if y is None else y[rows].astype(float), weights[rows])
        return
    members = [rows[y[rows] == code] for code in range(n_classes)]
    for first, second in class_pairs(n_classes):
        rows = np.sort(np.concatenate([members[first], members[second]]), kind="stable")
        yield Pair(rows, np.where(y[rows] == first, 1.0, -1.0), weights[rows], (first, second))


def grouped(
    specs: Sequence[Spec], among: Sequence[int], key: Callable[[Spec], Hashable]
) -> list[list[int]]:
    """The numbers in `among`, in groups whose specs share a key."""
    groups = defaultdict(list)
    for number in among:
        groups[key(specs[number])].append(number)
    return list(groups.values())


def fit_pair(
    points: Points,
    pair: Pair,
    specs: Sequence[Spec],
    landmarks: Callable[[Spec], Landmarks | None],
    control: Control,
) -> Iterator[dict[int, Fit | SvmError]]:
    """For each kernel in turn, the fits of its specs by their numbers.

    The specs share a measure, a count of variables and a rank. Each walks up the costs, starting
    from the solution before. With landmarks, a fit's coefficients are theirs.
    """
    if pair.classes and abs(pair.y.sum()) == len(pair.y):
        yield dict.fromkeys(range(len(specs)), _walkover(pair))
        return
    series = Series(points, np.tile(pair.rows, copies(specs[0])), control, many=len(specs) > 1)
    for numbers in grouped(specs, range(len(specs)), lambda spec: spec.kernel):
        fits: dict[int, Fit | SvmError] = {}
        try:
            series.use(specs[numbers[0]].kernel, landmarks(specs[numbers[0]]), len(numbers))
        except SvmError as error:
            yield dict.fromkeys(numbers, error)
            continue
        for path in grouped(specs, numbers, lambda s: (s.epsilon, s.nu, s.class_weight, s.tol)):
            path.sort(key=lambda number: specs[number].cost)
            fits.update(zip(path, _walk(series, pair, [specs[i] for i in path]), strict=True))
        yield fits


def _walk(series: Series, pair: Pair, specs: list[Spec]) -> Iterator[Fit]:
    weights, last = pair.weights_for(specs[0]), None
    for spec in specs:
        problem = formulate(spec, pair.y, weights)
        reach = float(problem.upper.max())
        solution = series.solve(problem, spec.tol, last and reach / last, spec.max_iter)
        if series.landmarks is None:
            yield interpret(spec, problem, solution)
        else:
            fit = interpret(spec, problem, solution)
            yield replace(fit, coef=series.landmark_coef(solution) / fit.margin)
        last = reach


def _walkover(pair: Pair) -> Fit:
    """With a class absent, the other wins everywhere."""
    winner = float(pair.y[0]) if len(pair.y) else 0.0
    return Fit(np.zeros(0), winner, 0.0, True, pair.y)
