"""The recipe that is used when a config gives none."""

from collections.abc import Sequence

from svmcli.steps.specs import StepSpec, step_spec

_FEATURES_OF_KERNEL = {"minmax": "counts", "wl": "wl"}


def default_recipe(
    *,
    takes: str = "vector",
    kernel: str = "rbf",
    task: str = "classification",
    classic: bool = False,
    time: str | None = None,
    scale: bool = True,
    nzv: bool = False,
    corr: float | None = None,
    lincomb: bool = False,
    drop_missing: bool = False,
    categorical: Sequence[str] = (),
    text: Sequence[str] = (),
    smiles: Sequence[str] = (),
) -> list[StepSpec]:
    """The steps for these options, and for a kernel with this name and `KernelType.takes`.

    String and precomputed kernels get their columns untouched, so their recipe is empty; learn
    it with `strings=True` for a string kernel.
    """
    if takes in ("string", "precomputed"):
        return []
    features = _FEATURES_OF_KERNEL.get(kernel, "bits")
    wanted = [
        (categorical, step_spec("categorical", columns=list(categorical))),
        (drop_missing, step_spec("drop_missing")),
        (True, step_spec("date")),
        (True, step_spec("impute_median")),
        (True, step_spec("unknown")),
        (True, step_spec("zv")),
        # Splines start at 0, and are no kernel for negative numbers.
        (scale, step_spec("range" if kernel == "spline" else "normalize")),
        (True, step_spec("dummy", one_hot=True)),
        (text, step_spec("tfidf", columns=list(text))),
        (smiles, step_spec("fingerprint", columns=list(smiles), features=features)),
        (nzv, step_spec("nzv")),
        (corr is not None, step_spec("corr", threshold=corr or 0)),
        (lincomb, step_spec("lincomb")),
    ]
    return [spec for used, spec in wanted if used]
