"""Which settings apply, given the others.

A setting that applies to no candidate is an error, and an axis multiplies only the candidates to
which it applies.
"""

from operator import attrgetter

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS
from svmcli.settings.declared import SETTINGS, Candidate, Settings, settings_in
from svmcli.steps.column_weights import COLUMN_WEIGHT_KERNELS

KERNEL_SETTINGS = [name for name in settings_in("Kernel") if name != "kernel"]
# The options that change the default recipe.
RECIPE_OPTIONS = [name for name in settings_in("Recipe") if name != "recipe"]

kernel_settings = attrgetter(*KERNEL_SETTINGS)


def has_step(settings: Candidate, name: str) -> bool:
    """Return whether a written recipe has a step of this name."""
    return any(step.name == name for step in settings.recipe or ())


def kernel_of(settings: Settings) -> str:
    """Return the kernel that was named, or else the one that suits the columns."""
    if settings.kernel:
        return settings.kernel
    if settings.local:
        return "matern"
    if settings.smiles:
        return "tanimoto"
    return "linear" if settings.text else "rbf"


def loss_of(settings: Settings) -> str:
    """Return the loss that was named, or else the one that other settings imply, or hinge."""
    if settings.loss:
        return settings.loss
    if settings.quantile is not None:
        return "quantile"
    return "squared" if settings.local else "hinge"


def check_local(settings: Settings) -> None:
    """Refuse `--local` beside a setting that a local model cannot follow."""
    if not settings.local:
        return
    conflicts = {
        f"the {kernel_of(settings)} kernel": kernel_of(settings) not in COLUMN_WEIGHT_KERNELS,
        f"the {loss_of(settings)} loss": loss_of(settings) != "squared",
        "--approximate": settings.approximate is not None,
        "--text or --smiles": bool(settings.text or settings.smiles),
    }
    for what, is_conflict in conflicts.items():
        if is_conflict:
            raise SvmError(f"a local model cannot have {what}", "--local", "leave one of them out")


def why_inapplicable(name: str, settings: Settings) -> str | None:
    """Return why a setting does not apply, or None if it does or still may.

    The reason completes the sentence "NAME does not apply ...".
    """
    tasks = SETTINGS[name].tasks
    if tasks and settings.task and settings.task not in tasks:
        return f"to {settings.task}"
    if name == "positive" and settings.task == "novelty" and settings.target is None:
        return "to novelty without --target"
    return (
        _kernel_conflict(name, settings)
        or _loss_conflict(name, settings)
        or _resampling_conflict(name, settings)
    )


def _kernel_conflict(name: str, settings: Settings) -> str | None:
    kernel = kernel_of(settings)
    kernel_type = KERNELS[kernel]
    if name in RECIPE_OPTIONS and name != "max_features" and settings.recipe is not None:
        return "beside a recipe, which runs as written"
    if name == "warps" and not settings.column_weights:
        return "without --column-weights"
    shapes_columns = name in ("categorical", "text", "smiles") or (
        name == "recipe" and not settings.classic_recipe
    )
    unsuited = (
        (name in KERNEL_SETTINGS and name not in kernel_type.defaults)
        or (name in RECIPE_OPTIONS and kernel_type.takes in ("string", "precomputed"))
        or (shapes_columns and kernel_type.takes == "precomputed")
        or (name in ("column_weights", "warps") and kernel not in COLUMN_WEIGHT_KERNELS)
        or (name == "approximate" and not kernel_type.definite)
    )
    return f"to the {kernel} kernel" if unsuited else None


def _loss_conflict(name: str, settings: Settings) -> str | None:
    loss = loss_of(settings)
    if name in ("epsilon", "nu") and loss != "hinge":
        return f"to the {loss} loss"
    if name == "quantile" and loss != "quantile":
        return f"to the {loss} loss"
    if name == "cost" and settings.task == "novelty":
        return "to novelty"
    has_nu = settings.nu is not None and loss == "hinge"
    if name == "cost" and settings.task == "classification" and has_nu:
        return "to nu-classification, where nu takes its place"
    if name == "epsilon" and has_nu:
        return "to nu-regression, where nu takes its place"
    return None


def _resampling_conflict(name: str, settings: Settings) -> str | None:
    if name in ("repeats", "predictions") and not settings.validated:
        return "without --cv"
    if name == "refit_all" and settings.holdout is None:
        return "without --holdout"
    if settings.validated or settings.holdout is not None:
        return None
    if name == "group" and settings.group == "none":  # It also keeps a column among the predictors.
        return None
    unused = name == "require" or (name in ("strata", "group") and not settings.needs_calibration)
    return "without --holdout or --cv" if unused else None
