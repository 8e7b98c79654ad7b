"""Compiling everything in one go, so that the first fit is the only one that has to wait."""

from collections.abc import Callable
from typing import Any

import numpy as np

from svmcli.control import Control
from svmcli.kernels import make_kernel
from svmcli.kernels.compiling import ANNOUNCER
from svmcli.solver.faces import follow
from svmcli.solver.series import SMO_FIRST
from svmcli.svm.spec import Spec


def compile_the_rest(train: Callable[..., Any]) -> None:
    """If this process has had to compile, run each other compiled path on a toy problem."""
    if not ANNOUNCER.said or ANNOUNCER.primed or not ANNOUNCER.kept:
        return
    ANNOUNCER.primed = True
    rng = np.random.default_rng(0)
    numbers, texts = (
        rng.normal(size=(1100, 150)),
        np.array(["abcab", "bcab", "cabc", "abc"], object),
    )
    long = rng.normal(size=(SMO_FIRST + 1, 2))
    toys = [(numbers, "rbf"), (numbers[:50], "rbf"), (long, "linear")]
    toys += [(texts, name) for name in ("spectrum", "subsequence", "weighted-degree")]
    follow(np.eye(1), np.zeros(1), np.zeros(1), np.ones(1), np.zeros(1))
    for X, name in toys:
        for tol in (1e-3, 1e-6):
            spec = Spec("classification", make_kernel(name, X), tol=tol)
            train(X, np.arange(len(X)) % 2, spec, control=Control(jobs=1)).decision(X[:2])
