"""The rank and the landmarks of an approximate SVM."""

import threading

import numpy as np

from svmcli.control import Control, serial_blas
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, Kernel
from svmcli.kernels.blocks import Points
from svmcli.solver.designs import Landmarks
from svmcli.svm.spec import Spec

Array = np.ndarray

LARGEST_RANK = 10_000
# For each entry of a rank x rank matrix, of which a Newton solver holds many at its peak.
BYTES_A_SQUARE = 128


def check_approximable(spec: Spec) -> None:
    kernel = spec.kernel
    if not KERNELS[kernel.name].definite or kernel.settings.get("coef0", 0) < 0:
        raise SvmError(
            f"this {kernel.name} kernel is not known to be positive definite, "
            "so it has no low-rank approximation",
            cure="leave out --approximate, or choose another kernel",
        )


def choose_rank(asked: int, rows: int, control: Control) -> int:
    """As asked; or, for 0, what the rows call for and the memory holds."""
    fitting = min(int((control.budget / BYTES_A_SQUARE) ** 0.5), LARGEST_RANK)
    if not asked:
        return max(1, min(rows, fitting, int(np.clip(2 * rows**0.5, 200, 1000))))
    if min(asked, rows) > fitting:
        raise SvmError(
            f"rank {asked:,} needs about {BYTES_A_SQUARE * asked**2 / 1e9:.2g} GB of memory, "
            f"and the limit is {control.budget / 1e9:.2g} GB, or rank {LARGEST_RANK:,}",
            cure=f"use --approximate {fitting} or less, or raise --memory",
        )
    return min(asked, rows)


class LandmarkSource:
    """Landmarks for each kernel, made once and shared by class pairs and costs."""

    def __init__(self, points: Points, weights: Array, rank: int | None, control: Control) -> None:
        self.points, self.chosen = points, None
        self._made: dict[Kernel, Landmarks] = {}
        if rank is not None:
            rows = np.flatnonzero(weights)
            rank = choose_rank(rank, len(rows), control)
            self.chosen = np.sort(np.random.default_rng(0).choice(rows, rank, replace=False))

    def __call__(self, spec: Spec) -> Landmarks | None:
        if self.chosen is None:
            return None
        with _making, serial_blas():
            if spec.kernel not in self._made:
                check_approximable(spec)
                made = Landmarks(self.points, self.chosen, spec.kernel, Control(jobs=1))
                self._made = {spec.kernel: made}
            return self._made[spec.kernel]


_making = threading.Lock()
