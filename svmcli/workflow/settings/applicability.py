"""Which settings apply, given the others. One that cannot apply is an error, and no axis."""

from svmcli.kernels import KERNELS
from svmcli.workflow.settings.declared import SETTINGS, Settings, settings_in

KERNEL_SETTINGS = [name for name in settings_in("Kernel") if name != "kernel"]
RECIPE_SWITCHES = [name for name in settings_in("Recipe") if name != "recipe"]


def has_step(settings: Settings, name: str) -> bool:
    return any(step.name == name for step in settings.recipe or ())


def kernel_of(settings: Settings) -> str:
    """The kernel that was named, or else the one that suits the columns."""
    if settings.kernel:
        return settings.kernel
    return "tanimoto" if settings.smiles else "linear" if settings.text else "rbf"


def obstacle(name: str, settings: Settings) -> str | None:
    """Why a setting does not apply, to follow "does not apply"; None if it does, or may."""
    tasks = SETTINGS[name].tasks
    if tasks and settings.task and settings.task not in tasks:
        return f"to {settings.task}"
    return _by_kernel(name, settings) or _by_loss(name, settings) or _by_resampling(name, settings)


def _by_kernel(name: str, settings: Settings) -> str | None:
    kernel = kernel_of(settings)
    kind = KERNELS[kernel]
    if name in RECIPE_SWITCHES and settings.recipe is not None:
        return "beside a recipe, which runs as written"
    unsuited = (
        (name in KERNEL_SETTINGS and name not in kind.defaults)
        or (name in RECIPE_SWITCHES and kind.takes in ("string", "precomputed"))
        or (name in ("recipe", "categorical", "text", "smiles") and kind.takes == "precomputed")
        or (name == "approximate" and not kind.definite)
    )
    return f"to the {kernel} kernel" if unsuited else None


def _by_loss(name: str, settings: Settings) -> str | None:
    if name == "cost" and settings.task == "novelty":
        return "to novelty"
    if name == "cost" and settings.task == "classification" and settings.nu is not None:
        return "to nu-classification, where nu takes its place"
    if name == "epsilon" and settings.nu is not None:
        return "to nu-regression, where nu takes its place"
    return None


def _by_resampling(name: str, settings: Settings) -> str | None:
    scored = settings.validated or settings.holdout is not None
    if name == "repeats" and not settings.validated:
        return "without --cv"
    if name == "refit_all" and settings.holdout is None:
        return "without --holdout"
    unused = (
        name == "require"
        or (name == "metric" and settings.threshold != "auto")
        or (name in ("strata", "group", "time") and not (settings.calibrated or settings.intervals))
    )
    return "without --holdout or --cv" if unused and not scored else None
