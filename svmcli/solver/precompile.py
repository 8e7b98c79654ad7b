"""Compiling everything in one go, so that the first fit is the only one that has to wait."""

from functools import cache

import numpy as np

from svmcli.kernels import Rows, make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.runtime.compiling import COMPILATION
from svmcli.runtime.control import Control
from svmcli.solver import heuristics
from svmcli.solver.path import solve_path
from svmcli.solver.problem import Problem, ProblemBatch
from svmcli.solver.subspace import subspace_minimization


def compile_the_rest() -> None:
    """If this process has had to compile and can store the result, compile all other code too."""
    if COMPILATION.has_started and COMPILATION.can_store:
        _solve_toy_problems()


@cache
def _solve_toy_problems() -> None:
    """Run each compiled function once, in both precisions."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    n = heuristics.MAX_WHOLE_BLOCK_ROWS + 100
    wide = rng.normal(size=(n, 300))
    long = rng.normal(size=(heuristics.MAX_SMO_FIRST_ROWS + 1, 2))
    texts = np.array(["abcab", "bcab", "cabc", "abc"], object)
    toys = [(wide, "rbf"), (wide[:50], "rbf"), (long, "linear"), (csr_array(np.eye(n)), "linear")]
    toys += [(texts, name) for name in ("spectrum", "subsequence", "weighted-degree")]
    for X, name in toys:
        for tolerance in 1e-3, 1e-6:
            _solve_toy(X, name, tolerance)
    ones = np.ones(2)
    problem = Problem(ones, -ones, ones, ones / 2, np.zeros(2, np.uint8))
    for dtype in np.float32, np.float64:
        subspace_minimization(np.eye(2, dtype=dtype), problem, ones / 2, ones / 2, np.arange(2))


def _solve_toy(X: Rows, name: str, tolerance: float) -> None:
    n = X.shape[0]
    kernel = make_kernel(name, X)
    operator = CpuOperator(kernel, kernel.measure.embed(X), Control(jobs=1))
    y = np.arange(n) % 2 * 2 - 1.0
    problem = Problem(y, np.minimum(y, 0), np.maximum(y, 0), np.zeros(n), np.zeros(n, np.uint8))
    batch = ProblemBatch(problem, np.array([0, n]), np.arange(n))
    solve_path(operator, batch, np.array([0.5, 1.0]), tolerance)
