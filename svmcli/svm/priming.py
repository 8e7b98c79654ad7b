"""Compiling everything in one go, so that the first fit is the only one that has to wait."""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.kernels import make_kernel
from svmcli.kernels.compiling import ANNOUNCER
from svmcli.solver.faces import subspace_minimization
from svmcli.solver.problem import Problem
from svmcli.solver.series import SMO_FIRST
from svmcli.svm.params import SVMParams


def compile_the_rest(train: Callable[..., Any]) -> None:
    """If this process has had to compile, run each other compiled path on a toy problem."""
    if not ANNOUNCER.said or ANNOUNCER.primed or not ANNOUNCER.kept:
        return
    from scipy.sparse import csr_array

    ANNOUNCER.primed = True
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(1100, 150))
    texts = np.array(["abcab", "bcab", "cabc", "abc"], object)
    long = rng.normal(size=(SMO_FIRST + 1, 2))
    toys = [(numbers, "rbf"), (numbers[:50], "rbf"), (long, "linear")]
    toys += [(csr_array(np.eye(1100)), "linear")]
    toys += [(texts, name) for name in ("spectrum", "subsequence", "weighted-degree")]
    ones = np.ones(2)
    face = Problem(ones, -ones, ones, ones / 2, np.zeros(2, np.uint8))
    for dtype in (np.float32, np.float64):
        subspace_minimization(np.eye(2, dtype=dtype), face, ones / 2, ones / 2, np.arange(2))
    for X, name in toys:
        for tol in (1e-3, 1e-6):
            spec = SVMParams("classification", make_kernel(name, X), tol=tol)
            train(X, np.arange(X.shape[0]) % 2, None, spec, Control(jobs=1)).decision(X[:2])
