"""Chart a search: a metric against each setting, and a map over two."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, suggestion
from svmcli.explain import Evidence
from svmcli.files.selectors import select_columns
from svmcli.metrics import METRICS
from svmcli.model.summary import is_chosen, tuning_columns, tuning_table
from svmcli.report.marks import Axis, ChartData, Heat, Panel, Plane, Series, display_name

# A setting with more values than this is cut into ranges for a map.
MAX_HEAT_LEVELS = 11
# Positive values that span more than this factor get a logarithmic axis.
_LOG_SPAN = 20


@dataclass(frozen=True, eq=False)
class _TuningTable:
    """The candidates that have a score, the best first. `chosen` indexes the winners."""

    table: pd.DataFrame
    metric: str
    direction: int
    chosen: pd.Index

    def axis(self, name: str) -> tuple[Axis, pd.Series]:
        """Return a setting's axis, and each candidate's place on it."""
        column = self.table[name]
        if column.dtype.kind == "f":
            log = bool(0 < _LOG_SPAN * column.min() < column.max())
            whole = bool((column.dropna() % 1 == 0).all())
            return Axis(display_name(name), log, whole=whole), column
        codes, levels = pd.factorize(column, sort=True)
        places = pd.Series(np.where(codes < 0, np.nan, codes), column.index)
        return Axis(display_name(name), ticks=[display_name(level, 30) for level in levels]), places


def tuning(evidence: Evidence, columns: str | Sequence[str] = ()) -> ChartData:
    """Chart the scores against the settings in `columns`, or against all."""
    table = tuning_table(evidence.model).infer_objects()
    table = table.astype({name: float for name in table if table[name].dtype.kind in "iu"})
    settings, metrics = tuning_columns(table)
    metric = _metric(evidence, metrics)
    direction = METRICS[metric].direction or -1
    scored = table.dropna(subset=metric).sort_values(metric, ascending=direction < 0, kind="stable")
    names = select_columns(columns, settings, None, "--columns") if columns else settings
    names = [name for name in names if scored[name].notna().any()]
    if not names:
        what = f"no setting varies among the candidates that have a value of {metric}"
        raise SvmError(what, cure="see svm inspect --show tuning")
    search = _TuningTable(scored, metric, direction, table.index[is_chosen(table)])
    panels: list[Panel] = [_setting_panel(search, name, settings) for name in names]
    panels += _maps(search, [name for name in names if name != "kernel"])
    subtitle = f"{len(scored)} candidates; mean over folds ± standard error"
    if len(settings) > 1:
        subtitle += "; at each value, the best over the other settings"
    return ChartData("Tuning", subtitle, panels)


def _metric(evidence: Evidence, scored: list[str]) -> str:
    named = evidence.settings.metric
    if len(named) > 1:
        raise SvmError("the plot shows one metric", "--metric", "name one")
    if named and named[0] not in scored:
        raise SvmError(f"the search has no {named[0]}", "--metric", suggestion(named[0], scored))
    return (named or scored)[0]


def _setting_panel(search: _TuningTable, name: str, settings: list[str]) -> Plane:
    """Return the best score at each value of one setting, with a line for each kernel."""
    axis, places = search.axis(name)
    table = search.table.assign(x=places).dropna(subset="x")
    metric = search.metric
    is_complete = table["folds"] == search.table["folds"].max()
    if "note" in table:
        is_complete &= table["note"].isna() | (table["note"] == "")
    early = table[~is_complete]
    marks = []
    if len(early):
        marks.append(Series(early["x"], early[metric], "dropped early", "points", -1))
    kernels = sorted(search.table["kernel"].unique()) if "kernel" in settings else []
    for group, kernel in enumerate(kernels or [""]):
        part = table[is_complete & (table["kernel"] == kernel)] if kernel else table[is_complete]
        others = part[settings].drop(columns=name).nunique().gt(1).any()
        scattered = others and part["x"].nunique() > len(part) / 2
        if len(part):
            marks += _scores(search, part, f"{kernel} ", group, bool(axis.ticks) or scattered)
    winners = table[table.index.isin(search.chosen)]
    if len(winners):
        marks.append(Series(winners["x"], winners[metric], "chosen", "rings"))
    return Plane(axis, Axis(metric), marks)


def _scores(
    search: _TuningTable, part: pd.DataFrame, prefix: str, group: int, apart: bool
) -> list[Series]:
    """Return the validation and the training scores, as points if `apart` and else as lines."""
    best = part.drop_duplicates("x").sort_values("x")
    metric = search.metric
    label = f"{prefix}validation".strip()
    errors = best[f"{metric}_se"]
    marks = [Series(best["x"], best[metric], label, "points" if apart else "joined", group, errors)]
    training = best.get(f"train_{metric}")
    if training is not None and training.notna().any():
        label = f"{prefix}training".strip()
        marks.append(Series(best["x"], training, label, "hollow" if apart else "dashed", group))
    return marks


def _maps(search: _TuningTable, names: list[str]) -> list[Heat]:
    """Return a map for each kernel, over the first two of these settings that vary for it."""
    table = search.table
    maps = []
    for kernel, part in table.groupby("kernel") if "kernel" in table else [("", table)]:
        varied = [name for name in names if part[name].nunique() > 1]
        pair = sorted(varied, key=lambda name: part[name].dtype.kind != "f")[:2]
        if len(pair) < 2:
            continue
        best = part.dropna(subset=pair)
        if len(best):
            title = f"{kernel} kernel" if kernel else ""
            maps.append(_map(search, best, pair[1], pair[0], title))
    return maps


def _map(search: _TuningTable, best: pd.DataFrame, across: str, up: str, title: str) -> Heat:
    """Return a heat map of the best score in each cell."""
    cells = best.assign(**{name: _levels(best[name]) for name in (across, up)})
    cells = cells.drop_duplicates([across, up])
    grid = cells.pivot(index=up, columns=across, values=search.metric).iloc[::-1]
    axes = []
    for name, levels in ((across, grid.columns), (up, grid.index)):
        label = display_name(name) + (", up to" if len(levels) < best[name].nunique() else "")
        ticks = [f"{x:.4g}" if isinstance(x, float) else display_name(x, 30) for x in levels]
        axes.append(Axis(label, ticks=ticks))
    texts = grid.map(_score_text).to_numpy(str)
    values = grid.to_numpy(float)
    return Heat(axes[0], axes[1], values, texts, search.metric, search.direction, title=title)


def _levels(setting: pd.Series) -> pd.Series:
    """Return a setting's values or, if they are many, the top of the range that each lies in."""
    if setting.dtype.kind != "f" or setting.nunique() <= MAX_HEAT_LEVELS:
        return setting
    ranges = pd.qcut(setting, MAX_HEAT_LEVELS // 2, labels=False, duplicates="drop")
    return setting.groupby(ranges).transform("max")


def _score_text(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.0f}" if 100 <= value < 1e6 else f"{value:#.3g}"
