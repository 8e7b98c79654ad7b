"""What to search when the user gives no axis: ranges for each kernel, scaled to the data."""

from dataclasses import dataclass, replace

import numpy as np

from svmcli.control import Control
from svmcli.kernels import GAMMA_RULES
from svmcli.resampling import subsample
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.settings.applicability import obstacle
from svmcli.workflow.settings.axes import SearchAxis, Span
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.training.learning import learn, preparation_for

STEP = 4
_SAMPLED_ROWS = 5000


@dataclass(frozen=True)
class LogGrid:
    """The values unit x STEP^rung. A search starts on `first` and may reach all of `rungs`."""

    name: str
    first: range
    rungs: range
    unit: float = 1.0

    def reaches(self, rung: float) -> bool:
        return self.rungs[0] <= rung <= self.rungs[-1]

    def value(self, rung: float) -> float:
        exact = self.unit * float(STEP) ** rung
        return exact if self.name == "cost" else float(f"{exact:.3g}")

    def axis(self) -> SearchAxis:
        """For a search that cannot widen its range, a rung more at each end."""
        values = tuple(map(self.value, range(self.first.start - 1, self.first.stop + 1)))
        return SearchAxis(self.name, values, Span(values[0], values[-1], log=True, whole=False))


_COST = LogGrid("cost", range(-1, 3), range(-6, 8))
_GAMMA = LogGrid("gamma", range(-1, 2), range(-6, 5))
_LADDERS = {
    "rbf": (_GAMMA, _COST),
    "laplace": (_GAMMA, _COST),
    "bessel": (_GAMMA, _COST),
    "anova": (_GAMMA, replace(_COST, first=range(-2, 2))),
    "poly": (LogGrid("gamma", range(-1, 1), range(-4, 2)), replace(_COST, rungs=range(-6, 5))),
    "sigmoid": (LogGrid("gamma", range(-2, 1), range(-6, 2)), replace(_COST, rungs=range(-6, 6))),
}
_CHOICES = {
    "poly": ("degree", (2, 3)),
    "spectrum": ("length", (3, 4, 5, 6)),
    "subsequence": ("length", (2, 3, 4)),
    "weighted-degree": ("degree", (2, 4, 8, 16)),
}


def default_ranges(
    dataset: Dataset, settings: Settings, given: set[str], control: Control
) -> tuple[list[LogGrid], list[SearchAxis]]:
    """Ladders and lists for the settings that apply and are not among those `given`."""
    kernel = settings.kernel or ""
    ladders = [
        ladder
        for ladder in _LADDERS.get(kernel, (_COST,))
        if ladder.name not in given and not obstacle(ladder.name, settings)
    ]
    units = _units(dataset, settings, control) if ladders else {}
    ladders = [replace(ladder, unit=units.get(ladder.name, 1.0)) for ladder in ladders]
    choices = [SearchAxis(*_CHOICES[kernel])] if kernel in _CHOICES else []
    return ladders, [axis for axis in choices if axis.name not in given]


def _units(dataset: Dataset, settings: Settings, control: Control) -> dict[str, float]:
    """Gamma's unit makes a typical distance about 1. A plain dot product scales the cost."""
    kernel = settings.kernel
    dot = kernel == "linear" or (kernel == "wl" and not settings.normalize_kernel)
    if not dot and kernel not in _LADDERS.keys() - {"anova"}:
        return {}
    rows = subsample(dataset.design, _SAMPLED_ROWS, settings.seed)
    matrix = learn(dataset, rows, preparation_for(dataset, settings), control).matrix
    scale = GAMMA_RULES["scale"](matrix)
    if dot:
        return {"cost": float(STEP) ** np.ceil(np.log(scale) / np.log(STEP)).item()}
    return {"gamma": scale**0.5 if kernel in ("laplace", "bessel") else scale}
