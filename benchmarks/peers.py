"""The peers, each with its best settings: every core, a large cache, float32 where it helps."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks.timing import Setup, Timing, fastest

CACHE_MB = 4000
# The likeliest winner comes first, so that the others can be cut short.
PEERS = {"sklearn": ("sklearn.svm", np.float64)}
if find_spec("sklearnex"):
    INTELEX = {"intelex32": ("sklearnex.svm", np.float32), "intelex64": ("sklearnex.svm", float)}
    PEERS = INTELEX | PEERS
    import_module("sklearnex.svm")


def estimator(module: str, kind: str, **settings: Any) -> Any:
    """Return the module's estimator of this class, with a large cache."""
    return getattr(import_module(module), kind)(**{"cache_size": CACHE_MB, **settings})


def for_each(setup: Callable[..., Any], first: str = "", kind: str = "SVC") -> dict[str, Setup]:
    """Return `setup(module, dtype)` for each peer that has the class, beginning with `first`."""
    names = [name for name in PEERS if hasattr(import_module(PEERS[name][0]), kind)]
    names.sort(key=lambda name: name != first)
    return {name: partial(setup, *PEERS[name]) for name in names}


def columns(timings: dict[str, Timing]) -> tuple[Timing, Timing | str]:
    """Return scikit-learn's time, and the better of intelex's."""
    intelex = {name: each for name, each in timings.items() if name != "sklearn"}
    return timings["sklearn"], fastest(intelex) if intelex else ""
