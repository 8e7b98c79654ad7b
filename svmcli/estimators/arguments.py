"""Checks of an estimator's parameters and sample weights. scikit-learn's own are private."""

from collections.abc import Callable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_array

from svmcli import values
from svmcli.errors import SvmError
from svmcli.kernels import KERNELS
from svmcli.runtime.control import DEVICES
from svmcli.values import ValueType


def _such_that(wanted: str, allowed: Callable[[Any], bool], *words: str) -> ValueType:
    """Return the type of one of `words`, or of a Python object for which `allowed` holds."""
    wanted = " or ".join(filter(None, [wanted, ", ".join(words)]))

    def read(value: Any) -> Any:
        if not (value in words if isinstance(value, str) else allowed(value)):
            raise values.refusal(value, wanted)
        return value

    return ValueType(read, "", choices=words, wanted=wanted)


# On a matrix, wl is the linear kernel.
_KERNELS = [name for name, kind in KERNELS.items() if kind.takes != "string" and name != "wl"]
_PARAMETERS = {
    "C": _such_that("a number above 0", lambda x: isinstance(x, Real) and float(x) > 0),
    "nu": values.UP_TO_ONE,
    "epsilon": values.NON_NEGATIVE,
    "kernel": _such_that("a function", callable, *_KERNELS),
    "degree": values.number("a whole number from 0", lambda x: x >= 0, whole=True),
    "gamma": values.number("a number of 0 or more", lambda x: 0 <= x < inf, ("scale", "auto")),
    "coef0": values.number(),
    "tol": values.above_zero(),
    "cache_size": values.above_zero(),
    "max_iter": values.number("a whole number from -1", lambda x: x >= -1, whole=True),
    "class_weight": _such_that("a dict or None", lambda x: isinstance(x, dict | None), "balanced"),
    "decision_function_shape": _such_that("", lambda _: False, "ovr", "ovo"),
    "device": values.choice(*DEVICES),
    "n_jobs": _such_that("a whole number or None", lambda x: isinstance(x, Integral | None)),
}


def checked_parameters(estimator: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the canonical values of an estimator's parameters, or name the first bad one."""
    checked = {}
    for name, kind in _PARAMETERS.items():
        if name not in given:
            continue
        value = given[name]
        try:
            # A command reads numbers from text, but scikit-learn does not.
            if isinstance(value, str) and value not in kind.choices:
                raise values.refusal(value, kind.wanted)
            checked[name] = kind.read(value)
        except SvmError:
            what = f"the {name} parameter of {estimator} must be {kind.wanted}, not {value!r}"
            raise SvmError(what) from None
    return checked


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return weights (rows,) from None, one number or one a row. As in LIBSVM, below 0 is 0."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise SvmError(f"sample_weight has the shape {weights.shape}, and X has {n_rows} rows")
    return np.maximum(weights, 0)
