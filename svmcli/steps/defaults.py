"""The recipe that is used when a config gives none."""

from collections.abc import Sequence

from svmcli.steps.dummy import DEFAULT_MAX_LEVELS
from svmcli.steps.engine.specs import StepSpec, step_spec

_FINGERPRINT_OF_KERNEL = {"minmax": "counts", "wl": "wl"}
# These kernels fall to 0 with distance, so far from the data every prediction is the intercept.
DECAYING_KERNELS = ("rbf", "laplace", "matern", "bessel", "anova")


def default_recipe(
    *,
    takes: str = "vector",
    kernel: str = "rbf",
    task: str | None = None,
    classic: bool = False,
    time: str | None = None,
    real: Sequence[float] = (),
    scale: bool = True,
    nzv: bool = False,
    corr: float | None = None,
    lincomb: bool = False,
    drop_missing: bool = False,
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    smiles: Sequence[str] = (),
    whiten: int | None = None,
    ramps: bool = False,
    max_features: int | None = None,
    weights: bool = False,
    warps: bool = False,
) -> list[StepSpec]:
    """Return the steps for these options, and for a kernel with this name and `KernelType.takes`.

    `classic` asks for the recipe of release 0.2.0, and `time` names the column that orders the
    rows. The numbers in `real` are never wild. Without a `task`, no step learns from the target.
    String and precomputed kernels get their columns untouched, so their recipe is empty.
    """
    if takes in ("string", "precomputed"):
        return []
    steps = []
    if categorical:
        steps.append(step_spec("categorical", columns=list(categorical)))
    if drop_missing:
        steps.append(step_spec("drop_missing"))
    if classic:
        steps += _classic_steps(kernel, scale)
    else:
        steps += _date_steps(kernel, task, time)
        steps += _number_steps(kernel, task, scale, real)
    if whiten is not None:
        # Clamping some of several correlated columns makes a difference that whitening magnifies.
        steps = [step for step in steps if step.name != "clamp"]
        steps.append(step_spec("whiten", num_comp=whiten))
    if ramps:
        steps.append(step_spec("ramps", keep=True))
    if not classic and task in ("classification", "regression"):
        steps.append(step_spec("target_encode", min_levels=DEFAULT_MAX_LEVELS + 1, keep=True))
    steps.append(step_spec("dummy", one_hot=True))
    if text:
        steps.append(step_spec("tfidf", columns=list(text)))
    if smiles:
        features = _FINGERPRINT_OF_KERNEL.get(kernel, "bits")
        steps.append(step_spec("fingerprint", columns=list(smiles), features=features))
    if nzv:
        steps.append(step_spec("nzv"))
    if corr is not None:
        steps.append(step_spec("corr", threshold=corr))
    if lincomb:
        steps.append(step_spec("lincomb"))
    if max_features is not None:
        ranking_kernel = "linear" if kernel == "linear" else "rbf"
        steps.append(step_spec("rfe", max_features=max_features, kernel=ranking_kernel))
    if weights:
        steps.append(step_spec("column_weights", kernel=kernel, warps=warps))
    return steps


def _classic_steps(kernel: str, scale: bool) -> list[StepSpec]:
    steps = [step_spec(name) for name in ("date", "impute_median", "unknown", "zv")]
    if scale:
        steps.append(step_spec("range" if kernel == "spline" else "normalize", sparse=False))
    return steps


def _date_steps(kernel: str, task: str | None, time: str | None) -> list[StepSpec]:
    """Return the steps for dates. In novelty detection, a trend would flag every later row."""
    steps = []
    if time is not None and task != "novelty" and kernel not in DECAYING_KERNELS:
        if_a_date = [time, "-numeric", "-categorical"]
        steps.append(step_spec("date_cycles", columns=if_a_date, clamp=False))
    steps.append(step_spec("date_cycles", trend=task != "novelty"))
    return steps


def _number_steps(
    kernel: str, task: str | None, scale: bool, real: Sequence[float]
) -> list[StepSpec]:
    """In novelty detection, wild values, new extremes and broken constants are the signal."""
    novelty = task == "novelty"
    decays = kernel in DECAYING_KERNELS
    steps = []
    if scale and not novelty:
        steps.append(step_spec("cap_wild", real=list(real)))
    steps += [step_spec("indicate_missing"), step_spec("unknown")]
    steps.append(step_spec("zv", only_empty=True) if novelty else step_spec("zv", rounding=True))
    if scale and decays and not novelty:
        steps.append(step_spec("clamp"))
    if scale:
        # A kernel that extrapolates keeps the column too, since the target may follow it in a line.
        steps.append(step_spec("log_tails", keep=not decays and not novelty))
    steps.append(step_spec("impute_median"))
    if scale and kernel == "spline":  # which is no kernel for negative numbers
        steps.append(step_spec("range", sparse=False))
    elif scale:
        steps.append(step_spec("normalize", magnify=False, sparse=False))
    return steps
