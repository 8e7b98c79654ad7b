"""The table of kernels. Config checks, help, tuning axes and tests all read it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from svmcli.errors import SvmError, suggestion
from svmcli.kernels import shapes
from svmcli.kernels.gamma import GAMMA_RULES
from svmcli.kernels.kernel import Kernel, KernelType, Measure, Normalized, Rows
from svmcli.kernels.precomputed import Precomputed
from svmcli.kernels.strings import Spectrum, Subsequence, WeightedDegree
from svmcli.kernels.vectors import Anova, Bessel, Distance, Dot, Jaccard, Spline


def _of(measure: Callable[..., Measure], *names: str) -> Callable[[Mapping[str, Any]], Measure]:
    """Return a function that makes the measure from the named settings, normalised if asked."""

    def make(settings: Mapping[str, Any]) -> Measure:
        plain = measure(*(settings[name] for name in names))
        return Normalized(plain) if settings.get("normalize_kernel") else plain

    return make


KERNELS: dict[str, KernelType] = {
    "linear": KernelType("x'z", _of(Dot)),
    "poly": KernelType(
        "(gamma x'z + coef0)^degree",
        _of(Dot),
        {"gamma": "scale", "degree": 3, "coef0": 1.0},
        shapes.POWER,
    ),
    "rbf": KernelType("exp(-gamma d^2)", _of(Distance), {"gamma": "scale"}, shapes.GAUSSIAN),
    "sigmoid": KernelType(
        "tanh(gamma x'z + coef0)",
        _of(Dot),
        {"gamma": "scale", "coef0": 0.0},
        shapes.TANH,
        definite=False,
    ),
    "laplace": KernelType(
        "exp(-gamma d)", _of(Distance), {"gamma": "scale"}, shapes.EXPONENTIAL, gamma_power=0.5
    ),
    "matern": KernelType(
        "(1 + r) exp(-r), where r = sqrt(3) gamma d",
        _of(Distance),
        {"gamma": "scale"},
        shapes.MATERN,
        gamma_power=0.5,
    ),
    "anova": KernelType(
        "(sum over features of exp(-gamma (x - z)^2))^degree",
        _of(Anova, "gamma", "degree"),
        {"gamma": 1.0, "degree": 1},
    ),
    "bessel": KernelType(
        "the Bessel function of gamma d, scaled to 1 at 0, to the power degree",
        _of(Bessel, "gamma", "order", "degree"),
        {"gamma": "scale", "order": 1, "degree": 1},
        definite=False,
        gamma_power=0.5,
    ),
    "spline": KernelType("a product of linear splines", _of(Spline), definite=False),
    "precomputed": KernelType(
        "kernel values given as data, one column for each training row",
        _of(Precomputed),
        takes="precomputed",
        definite=False,
    ),
    "spectrum": KernelType(
        "shared substrings of a given length, or up to it",
        _of(Spectrum, "length", "up_to"),
        {"length": 4, "up_to": False, "normalize_kernel": True},
        takes="string",
    ),
    "subsequence": KernelType(
        "shared subsequences of a given length, weighted down by their gaps",
        _of(Subsequence, "length", "decay"),
        {"length": 3, "decay": 0.5, "normalize_kernel": True},
        takes="string",
    ),
    "weighted-degree": KernelType(
        "substrings up to degree letters long that match at the same position",
        _of(WeightedDegree, "degree"),
        {"degree": 8, "normalize_kernel": True},
        takes="string",
    ),
    "tanimoto": KernelType(
        "shared fingerprint bits over the bits of either",
        _of(lambda: Jaccard(minimum=False)),
        takes="molecule",
    ),
    "minmax": KernelType(
        "the sum of the smaller fingerprint counts over the sum of the larger",
        _of(lambda: Jaccard(minimum=True)),
        takes="molecule",
    ),
    "wl": KernelType(
        "shared Weisfeiler-Lehman subtrees of the molecular graphs",
        _of(Dot),
        {"normalize_kernel": False},
        takes="molecule",
    ),
}
ALIASES = {"radial": "rbf", "polynomial": "poly"}


def kernel_name(typed: str) -> str:
    """Return the table's name for a kernel as the user typed it."""
    name = typed.strip().lower().replace("_", "-")
    name = ALIASES.get(name, name)
    if name not in KERNELS:
        raise SvmError(f"there is no kernel named {typed}", cure=suggestion(typed, KERNELS))
    return name


def make_kernel(
    name: str, X: Rows = None, weights: np.ndarray | None = None, n_warps: int = 0, **settings: Any
) -> Kernel:
    """Return a kernel with its defaults filled in, and a gamma rule applied to the rows X.

    n_warps: how many of the last features are warps. Only a kernel of the `Distance` heeds it.
    """
    name = kernel_name(name)
    kind = KERNELS[name]
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given.keys() - kind.defaults.keys():
        raise SvmError(f"{key} does not apply to the {name} kernel")
    resolved = {**kind.defaults, **given}
    if resolved.get("gamma") in GAMMA_RULES:
        resolved["gamma"] = GAMMA_RULES[resolved["gamma"]](X, weights) ** kind.gamma_power
    gamma, coef0, degree = (resolved.get(key, 0) for key in ("gamma", "coef0", "degree"))
    form = kind.shape, float(gamma), float(coef0), int(degree)
    measure = kind.measure(resolved)
    return Kernel(name, resolved, Distance(n_warps) if measure == Distance() else measure, form)
