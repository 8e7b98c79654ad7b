"""One batch solved for many specs, with shared kernel values and warm starts."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels.blocks import Points
from svmcli.solver.designs import Landmarks
from svmcli.solver.series import PathSolver
from svmcli.svm.batches import PairBatch
from svmcli.svm.formulations import Fits, copies, formulate, interpret, scale_of
from svmcli.svm.spec import SVMParams


def grouped(
    specs: Sequence[SVMParams], among: Iterable[int], key: Callable[[SVMParams], Hashable]
) -> list[list[int]]:
    """The numbers in `among`, in groups whose specs share a key."""
    groups = defaultdict(list)
    for number in among:
        groups[key(specs[number])].append(number)
    return list(groups.values())


def solve_batch(
    points: Points,
    batch: PairBatch,
    specs: Sequence[SVMParams],
    landmarks: Landmarks | None,
    control: Control,
) -> Iterator[tuple[list[int], Fits | SvmError]]:
    """Paths of specs that differ only in cost, by their numbers, each with its fits.

    The specs share a measure, a count of variables, and with landmarks a kernel.
    """
    kernels = grouped(specs, range(len(specs)), lambda spec: spec.kernel)
    series = PathSolver(points, np.tile(batch.rows, copies(specs[0])), control, len(kernels))
    for numbers in kernels:
        first = specs[numbers[0]]
        try:
            series.use(first.kernel, landmarks, len(numbers))
        except SvmError as error:
            yield numbers, error
            continue
        for path in grouped(specs, numbers, lambda s: (s.epsilon, s.nu, s.class_weight, s.tol)):
            path.sort(key=lambda number: specs[number].cost)
            yield path, _solve_path(series, batch, [specs[number] for number in path])


def _solve_path(series: PathSolver, batch: PairBatch, specs: list[SVMParams]) -> Fits:
    spec = specs[0]
    scales = np.array([scale_of(each) for each in specs], float)
    stack = formulate(spec, batch)
    # Nu-classification is divided by its margin afterwards, which magnifies what is left undone.
    tolerance = spec.tol / 2 if spec.nu and spec.task == "classification" else spec.tol
    fits = interpret(spec, batch, stack, series.solve(stack, scales, tolerance, spec.max_iter))
    if series.landmarks is None:
        return fits
    # Variables that stand for one row have the same features, so the first can carry their sum.
    padding = 0, len(series.rows) - len(batch.rows)
    coef = [[series.landmark_coef(np.pad(each[0], padding))] for each in fits.coef]
    return replace(fits, coef=np.array(coef))
