"""Checks of an estimator's parameters and sample weights; scikit-learn's own are private."""

from collections.abc import Callable, Mapping
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS


class _Rule(NamedTuple):
    """A value may be one of `words`, or else must pass `allows`, which `wanted` describes."""

    wanted: str = ""
    allows: Callable[[Any], bool] = lambda _: False
    words: tuple[str, ...] = ()


_POSITIVE = _Rule("a number above 0", lambda x: isinstance(x, Real) and 0 < float(x) < inf)
_NOT_NEGATIVE = _Rule(
    "a number of 0 or more", lambda x: isinstance(x, Real) and 0 <= float(x) < inf
)
# On a matrix, wl is the linear kernel.
_KERNELS = tuple(name for name, kind in KERNELS.items() if kind.takes != "string" and name != "wl")
_RULES = {
    "C": _Rule("a number above 0", lambda x: isinstance(x, Real) and float(x) > 0),
    "nu": _Rule("a number above 0 and at most 1", lambda x: _POSITIVE.allows(x) and x <= 1),
    "epsilon": _NOT_NEGATIVE,
    "kernel": _Rule("a function", callable, _KERNELS),
    "degree": _Rule("a whole number from 0", lambda x: isinstance(x, Integral) and int(x) >= 0),
    "gamma": _NOT_NEGATIVE._replace(words=("scale", "auto")),
    "coef0": _Rule("a number", lambda x: isinstance(x, Real) and abs(float(x)) < inf),
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "max_iter": _Rule("a whole number from -1", lambda x: isinstance(x, Integral) and int(x) >= -1),
    "class_weight": _Rule("a dict or None", lambda x: isinstance(x, dict | None), ("balanced",)),
    "decision_function_shape": _Rule(words=("ovr", "ovo")),
    "n_jobs": _Rule("a whole number or None", lambda x: isinstance(x, Integral | None)),
}


def check_parameters(estimator: str, given: Mapping[str, Any]) -> None:
    for name, rule in _RULES.items():
        if name not in given:
            continue
        value = given[name]
        if not (value in rule.words if isinstance(value, str) else rule.allows(value)):
            wanted = " or ".join(filter(None, [", ".join(map(repr, rule.words)), rule.wanted]))
            raise SvmError(f"the {name} parameter of {estimator} must be {wanted}, not {value!r}")


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """(rows,) from None, one number or one for each row. As in LIBSVM, below 0 counts as 0."""
    if sample_weight is None:
        return np.ones(rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise SvmError(f"sample_weight has the shape {weights.shape}, and X has {rows} rows")
    return np.maximum(weights, 0)
