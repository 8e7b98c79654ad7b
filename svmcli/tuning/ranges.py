"""What to search where the user gives no axis: ranges for each kernel, scaled to the data."""

from dataclasses import dataclass, replace

import numpy as np

from svmcli.kernels import KERNELS
from svmcli.resampling import subsample
from svmcli.settings.applicability import has_step, why_inapplicable
from svmcli.settings.axes import SearchAxis, Span
from svmcli.settings.declared import Settings
from svmcli.training.preparation import plan_recipe, prepare_training
from svmcli.training.validation import CrossValidator

# The ratio between neighbouring values of a grid.
GRID_RATIO = 4
# Rows that are enough to measure the spread of the predictors.
SAMPLED_ROWS = 5000


@dataclass(frozen=True)
class LogGrid:
    """The values unit x GRID_RATIO^exponent of one setting.

    A search starts with the exponents in `first`, and may reach all of `exponents`.
    """

    name: str
    first: range
    exponents: range
    unit: float = 1.0

    def reaches(self, exponent: float) -> bool:
        return self.exponents[0] <= exponent <= self.exponents[-1]

    def value(self, exponent: float) -> float:
        """Return the value at an exponent. Costs are powers of two; others get three digits."""
        exact = self.unit * float(GRID_RATIO) ** exponent
        return exact if self.name == "cost" else float(f"{exact:.3g}")

    def axis(self) -> SearchAxis:
        """Return `first` and one more step at each end, for a search that cannot widen a range."""
        values = tuple(map(self.value, range(self.first.start - 1, self.first.stop + 1)))
        return SearchAxis(self.name, values, Span(values[0], values[-1], log=True, whole=False))


_COST = LogGrid("cost", range(-1, 3), range(-6, 8))
_GAMMA = LogGrid("gamma", range(-1, 2), range(-6, 5))
# A kernel that is not listed has only `_COST`.
_GRIDS_OF_KERNEL = {
    "rbf": (_GAMMA, _COST),
    "laplace": (_GAMMA, _COST),
    "matern": (_GAMMA, _COST),
    "bessel": (_GAMMA, _COST),
    "anova": (_GAMMA, replace(_COST, first=range(-2, 2))),
    "poly": (LogGrid("gamma", range(-1, 1), range(-4, 2)), replace(_COST, exponents=range(-6, 5))),
    "sigmoid": (
        LogGrid("gamma", range(-2, 1), range(-6, 2)),
        replace(_COST, exponents=range(-6, 6)),
    ),
}
_LIST_OF_KERNEL = {
    "poly": SearchAxis("degree", (2, 3)),
    "spectrum": SearchAxis("length", (3, 4, 5, 6)),
    "subsequence": SearchAxis("length", (2, 3, 4)),
    "weighted-degree": SearchAxis("degree", (2, 4, 8, 16)),
}


def open_grids(settings: Settings, given: set[str]) -> list[LogGrid]:
    """Return the unscaled grids of the settings that apply and are not among those `given`."""
    grids = _GRIDS_OF_KERNEL.get(settings.kernel or "", (_COST,))
    return [
        grid
        for grid in grids
        if grid.name not in given and not why_inapplicable(grid.name, settings)
    ]


def default_ranges(
    validator: CrossValidator, settings: Settings, given: set[str]
) -> tuple[list[LogGrid], list[SearchAxis]]:
    """Return the grids and the lists to search, for the settings that are not `given`."""
    grids = open_grids(settings, given)
    units = _units(validator, settings) if grids else {}
    grids = [replace(grid, unit=units.get(grid.name, 1.0)) for grid in grids]
    listed = _LIST_OF_KERNEL.get(settings.kernel or "")
    return grids, [listed] if listed and listed.name not in given else []


def _units(validator: CrossValidator, settings: Settings) -> dict[str, float]:
    """Return the gamma at which a typical distance is about 1, or a dot product's unit of cost."""
    kernel = settings.kernel or ""
    is_dot_product = kernel == "linear" or (kernel == "wl" and not settings.normalize_kernel)
    if not is_dot_product and (kernel == "anova" or kernel not in _GRIDS_OF_KERNEL):
        return {}
    if settings.local or settings.column_weights or has_step(settings, "column_weights"):
        return {}  # Learned weights scale the columns to suit gamma 1.
    dataset = validator.dataset
    rows = subsample(dataset.design, SAMPLED_ROWS, settings.seed)
    data = prepare_training(dataset, rows, plan_recipe(dataset, settings), validator.control)
    scale = data.gamma_by_rule("scale")
    if is_dot_product:
        exponent = np.ceil(np.log(scale) / np.log(GRID_RATIO)).item()
        return {"cost": float(GRID_RATIO) ** exponent}
    return {"gamma": scale ** KERNELS[kernel].gamma_power}
