"""The table of plots, and the function that makes one by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from svmcli.dataset.targets import Target
from svmcli.errors import SvmError, listed, suggestion
from svmcli.explain import Evidence
from svmcli.explain.grids import Slice
from svmcli.report import effect_plots, grid_plots, score_plots, tuning_plot
from svmcli.report.chart import Chart
from svmcli.report.marks import ChartData
from svmcli.values import number

_CLASSES = ("classification",)
_NUMBERS = ("regression",)
_ANY = (*_CLASSES, *_NUMBERS, "novelty")


@dataclass(frozen=True)
class PlotType:
    """One kind of plot.

    make: takes the `Evidence`, then `columns`, `slice` and `row` if they are among its options.
    tasks: the tasks whose models have it.
    caption: how to read it.
    options: which of those in `OPTIONS` it takes.
    """

    make: Callable[..., ChartData]
    tasks: tuple[str, ...]
    caption: str
    options: tuple[str, ...] = ()

    def suits(self, target: Target) -> bool:
        """Return whether a model has this plot. Labelled outliers have those of two classes."""
        return target.task in self.tasks or target.scored_as in self.tasks


_ROW_NUMBER = number("a row's number, from 1", lambda row: row >= 1, whole=True)

OPTIONS = ("columns", "slice", "metric", "repeats", "row")

KINDS = {
    "confusion": PlotType(
        score_plots.confusion, _CLASSES, "Rows on the diagonal are predicted rightly."
    ),
    "roc": PlotType(
        score_plots.roc,
        _CLASSES,
        "The nearer a curve comes to the top left corner, the better the class is told apart.",
    ),
    "pr": PlotType(
        score_plots.pr,
        _CLASSES,
        "How many of the rows called a class belong to it, as more of the class is found.",
    ),
    "gains": PlotType(
        score_plots.gains,
        _CLASSES,
        "How much of a class is reached by going through the rows from the highest score down.",
    ),
    "calibration": PlotType(
        score_plots.calibration, _CLASSES, "Probabilities that can be trusted lie on the diagonal."
    ),
    "observed": PlotType(
        score_plots.observed, _NUMBERS, "Perfect predictions would lie on the diagonal."
    ),
    "residuals": PlotType(
        score_plots.residuals,
        _NUMBERS,
        "A curve or a funnel shows where the model is biased or less sure.",
    ),
    "importance": PlotType(
        effect_plots.importance_chart,
        _ANY,
        "How much the model relies on each column. Columns that carry the same information "
        "share the credit.",
        ("columns", "metric", "repeats"),
    ),
    "dependence": PlotType(
        effect_plots.dependence_chart,
        _ANY,
        "The model's mean response when one column is set to each value in every row. It "
        "describes the model, and not cause and effect.",
        ("columns",),
    ),
    "contributions": PlotType(
        effect_plots.contributions_chart,
        _ANY,
        "How far each column moved each row's result from the baseline. A point is one row, and "
        "a row's contributions add up to its result.",
        ("row",),
    ),
    "drift": PlotType(
        effect_plots.drift_chart,
        _ANY,
        "How far each column has moved since training. A drift of 0.2 means that a share of the "
        "rows, such as those below some value, has changed by 20 percentage points.",
    ),
    "boundary": PlotType(
        grid_plots.boundary,
        (*_CLASSES, "novelty"),
        "What the model predicts across two columns. Rows differ in the other columns too, so a "
        "row may be predicted rightly and still lie in another region.",
        ("columns", "slice"),
    ),
    "fit": PlotType(
        grid_plots.fit,
        _NUMBERS,
        "The prediction along one column. Errors within the tube cost nothing in training.",
        ("columns", "slice"),
    ),
    "tuning": PlotType(
        tuning_plot.tuning,
        _ANY,
        "Cross-validated scores of the candidates. A training score far better than the "
        "validation score means overfitting.",
        ("columns", "metric"),
    ),
}


def find_kind(name: str) -> PlotType:
    """Return the kind of plot with this name."""
    if name not in KINDS:
        raise SvmError(f"there is no plot {name}", cure=suggestion(name, KINDS))
    return KINDS[name]


def plot(
    name: str,
    evidence: Evidence,
    columns: str | Sequence[str] = (),
    slice: Slice = (),
    row: int | str | None = None,
) -> Chart:
    """Return the chart of `svm plot`. Print its `text()`, or `save(path)` it."""
    kind = find_kind(name)
    target = evidence.model.target
    if not kind.suits(target):
        others = listed((other for other in KINDS if KINDS[other].suits(target)), len(KINDS))
        raise SvmError(f"a {target.task} model has no {name} plot", cure=f"choose from {others}")
    own = {
        "columns": columns,
        "slice": slice,
        "row": None if row is None else _ROW_NUMBER.check(row, "--row"),
    }
    for option in OPTIONS:
        if (evidence.options | own).get(option) and option not in kind.options:
            raise SvmError(f"this does not apply to the {name} plot", f"--{option}", "leave it out")
    data = kind.make(evidence, *(value for key, value in own.items() if key in kind.options))
    check_output = evidence.model.check_output
    return Chart(data.title, data.subtitle, data.panels, evidence.privacy, check_output)
