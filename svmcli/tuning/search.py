"""From data and a config to the refitted winner, with its table."""

import os
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.files.atomic import check_output
from svmcli.files.writing import format_of, write_table
from svmcli.files.yaml import write_yaml
from svmcli.tuning.choosing import choose, ranked
from svmcli.tuning.engine import Engine, Result
from svmcli.tuning.journal import journal_beside
from svmcli.tuning.nested import nested_figures
from svmcli.tuning.space import has_axes
from svmcli.tuning.strategies import STRATEGIES
from svmcli.tuning.tables import candidate_table, fold_table, varying
from svmcli.workflow.config import Config, configure
from svmcli.workflow.dataset import Parts, prepare
from svmcli.workflow.fitting import finish
from svmcli.workflow.model import Model
from svmcli.workflow.notes import counted, tell
from svmcli.workflow.resources import training_control
from svmcli.workflow.scoring import RequirementError
from svmcli.workflow.settings import Settings
from svmcli.workflow.snapshots import frame_state
from svmcli.workflow.sources import Source, is_path
from svmcli.workflow.storage import check_model_path


def tune(
    data: Source | None = None, config: str | os.PathLike[str] | None = None, **settings: Any
) -> Model:
    """What `svm tune` does, with its options as keywords; a list makes an axis.

    The table is the model's `tuning()`. The model is saved only with `output`.
    """
    named = is_path(data)
    checked = configure({"data": data if named else None, **settings}, config, search=True)
    return tune_config(checked, None if named else data, checked.settings.output)


def tune_config(
    config: Config,
    data: Source | None = None,
    output: str | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Model:
    strategy, inputs = _strategy(config), [config.settings.data, config.path]
    _check_outputs(config.settings, output, inputs)
    parts = prepare(data, config)
    config, settings = parts.config, parts.config.settings
    if settings.task == "novelty":
        raise SvmError("novelty detection has no target to score a search on", cure="use svm fit")
    with training_control(settings, progress) as control, journal_beside(output, parts) as journal:
        engine = Engine(parts.training, settings, control, journal)
        tell(*engine.folds.notes)

        def search(engine: Engine) -> list[Result]:
            return ranked(engine, STRATEGIES[strategy](engine, config))

        order = search(engine)
        winner = choose(engine, order)
        _announce(engine, strategy, order, winner)
        nested = settings.nested and nested_figures(engine, lambda e: choose(e, search(e)).settings)
        if settings.results:
            write_table(fold_table(engine, order), settings.results)
        table = candidate_table(engine, order, winner)
        try:
            model = _refit(parts, engine, winner, nested or {}, replace(control, deadline=None))
        except RequirementError as error:
            error.table = table
            raise
        model = model.noting(
            tuning=frame_state(table), search={"search": strategy, "select": settings.select}
        )
        if output is not None:
            model.save(output, inputs)
    if settings.save_config:
        _save_config(winner.settings, settings.save_config)
    return model


def _strategy(config: Config) -> str:
    settings = config.settings
    strategy = settings.search or ("grid" if has_axes(config) else "auto")
    if settings.search is None and settings.candidates is not None:
        return "random"
    if settings.candidates is not None and strategy in ("grid", "auto"):
        what = f"candidates does not apply to the {strategy} search"
        raise SvmError(what, "--candidates", "use --search random, race or bayes")
    if strategy in ("grid", "auto"):
        config.check_size()
    return strategy


def _check_outputs(settings: Settings, output: str | None, inputs: list[str | None]) -> None:
    if output is not None:
        check_model_path(output, inputs)
    if settings.results:
        format_of(settings.results)
    paths = [path for path in (output, settings.results, settings.save_config) if path]
    for path in paths:
        check_output(path, inputs)
    for first, second in combinations(paths, 2):
        if os.path.realpath(first) == os.path.realpath(second):
            raise SvmError("two outputs have this name", first, "give each its own")


def _announce(engine: Engine, strategy: str, order: list[Result], winner: Result) -> None:
    cut = " that finished within --time-limit" if engine.control.expired() else ""
    folds = counted(len(engine.folds), "fold")
    tell(f"search: {strategy}, {counted(len(order), 'candidate')}{cut}, {folds} (--search, --cv)")
    if unsound := sum(not result.converged for result in order):
        tell(f"failed or did not converge, and so cannot win: {counted(unsound, 'candidate')}")
    columns, row = varying([each.settings for each in order]), order.index(winner)
    values = {name: column[row] for name, column in columns.items() if column[row] is not None}
    chosen = ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    )
    score = f"{engine.metrics[0].name} {winner.mean[0]:.4g}"
    caveat = " is optimistic, since it chose the winner (--holdout, --nested)"
    tell(f"winner: {chosen}; its {score}{caveat}" if len(order) > 1 else f"one candidate: {score}")


def _refit(
    parts: Parts, engine: Engine, winner: Result, nested: dict[str, float], control: Control
) -> Model:
    """A requirement is judged on the holdout, else on the nested figures, else on the winner's."""
    own: dict[str, Any] = {"folds": len(winner.scores), "optimistic": True}
    for metric, mean, error in zip(engine.metrics, winner.mean, winner.se, strict=True):
        own |= {metric.name: float(mean), f"{metric.name}_se": float(error)}
    validated = {"cv": own, "nested": nested} if nested else {"cv": own}
    model = finish(parts, winner.settings, control, validated)
    name = engine.metrics[0].name
    for source in ("nested", "holdout"):
        if (value := model.record.figures.get(f"{source}_{name}")) is not None:
            tell(f"{source} {name}: {value:.4g}")
    return model


def _save_config(winner: Settings, path: str) -> None:
    entries = winner.changed()
    if entries.get("data", "-") != "-" and not os.path.isabs(entries["data"]):
        entries["data"] = os.path.relpath(entries["data"], os.path.dirname(path) or ".")
    write_yaml(path, entries)
