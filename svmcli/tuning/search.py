"""From data and a config to the refitted winner, with its table."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.files.writing import write_table
from svmcli.metrics import ranking_metric
from svmcli.tuning.announcing import announce_figures, announce_search, announce_winner
from svmcli.tuning.choosing import NoWinnerError, choose, ranked
from svmcli.tuning.engine import CrossValidator, Result
from svmcli.tuning.journal import journal_at, journal_path
from svmcli.tuning.nested import nested_figures, outer_folds
from svmcli.tuning.outputs import check_outputs, save_config
from svmcli.tuning.space import has_axes
from svmcli.tuning.strategies import STRATEGIES, races_a_grid
from svmcli.tuning.tables import candidate_table, fold_table, settings_frame
from svmcli.workflow.data.dataset import Parts, prepare
from svmcli.workflow.data.sources import Source, is_path
from svmcli.workflow.fitted.model import Model
from svmcli.workflow.fitted.snapshots import frame_state
from svmcli.workflow.fitting import finish
from svmcli.workflow.notes import log_info
from svmcli.workflow.resources import training_control
from svmcli.workflow.settings.config import Config, configure
from svmcli.workflow.settings.declared import Settings
from svmcli.workflow.settings.scoring import RequirementError
from svmcli.workflow.training.validation import figures_of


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
    strategy = _strategy(config)
    inputs = [config.settings.data, config.path]
    check_outputs(config.settings, output, inputs)
    parts = prepare(data, config)
    parts = parts._replace(config=_with_one_metric(parts.config))
    settings = parts.config.settings
    if settings.task == "novelty":
        raise SvmError("novelty detection has no target to score a search on", cure="use svm fit")
    with (
        training_control(settings, progress) as control,
        journal_at(journal_path(output), parts) as journal,
    ):
        engine = CrossValidator(parts.training, settings, control, journal)
        search = _Search(parts, strategy, engine, replace(control, deadline=None))
        try:
            model, winner = search.run()
        except (RequirementError, NoWinnerError):
            journal.spent = search.complete
            raise
        if output is not None:
            model.save(output, inputs)
        if settings.save_config:
            save_config(winner, settings.save_config)
        journal.spent = search.complete
    return model


def _strategy(config: Config) -> str:
    settings = config.settings
    strategy = settings.search or ("grid" if has_axes(config) else "auto")
    if settings.search is None and settings.candidates is not None:
        return "random"
    if settings.candidates is not None and strategy in ("grid", "auto"):
        what = f"candidates does not apply to the {strategy} search"
        raise SvmError(what, "--candidates", "use --search random, race or bayes")
    if strategy in ("grid", "auto") or (strategy == "race" and races_a_grid(config)):
        config.check_size()
    return strategy


def _with_one_metric(config: Config) -> Config:
    """Class weights change the default metric, which must be the same for all candidates."""
    weights: list[Any] = [config.settings.class_weight]
    for block in config.blocks:
        axis = block.axes.get("class_weight")
        weights += axis.values if axis else [block.settings.class_weight]
    weights = [weight not in (None, "none") for weight in weights]
    if config.settings.metric or all(weights) or not any(weights):
        return config
    return config.resolved(metric=(ranking_metric("classification", True).name,))


@dataclass(eq=False)
class _Search:
    """control: for the refit, which has no time limit. complete: time cut nothing short."""

    parts: Parts
    strategy: str
    engine: CrossValidator
    control: Control
    complete: bool = False

    def order(self, engine: CrossValidator) -> list[Result]:
        return ranked(engine, STRATEGIES[self.strategy](engine, self.parts.config))

    def run(self) -> tuple[Model, Settings]:
        """The refitted winner and its settings. An error that judges the table carries it."""
        engine = self.engine
        settings = self.engine.settings
        outer = outer_folds(engine)
        log_info(*engine.folds.notes)
        if not (order := self.order(engine)):
            raise SvmError("no candidate finished in time", "--time-limit", "allow more time")
        self.complete = not engine.control.expired()
        frame = settings_frame(order)
        winner = None
        announce_search(engine, self.strategy, order)
        if settings.results:
            write_table(fold_table(engine, order, frame), settings.results)
        try:
            winner = choose(engine, order)
            row = order.index(winner)
            announce_winner(engine, winner, {name: frame[name][row] for name in frame.columns[1:]})
            nested = nested_figures(engine, outer, self.order) if outer else {}
            self.complete = self.complete and bool(nested or not outer)
            model = self._refit(winner, len(order) > 1, nested)
        except (RequirementError, NoWinnerError) as error:
            error.table = candidate_table(engine, order, frame, winner)
            raise
        table = frame_state(candidate_table(engine, order, frame, winner))
        search = {"search": self.strategy, "select": settings.select}
        return model.noting(tuning=table, search=search), winner.settings

    def _refit(self, winner: Result, optimistic: bool, nested: dict[str, float]) -> Model:
        """A requirement is judged on the holdout, else the nested figures, else the winner's."""
        own: dict[str, Any] = {"folds": len(winner.scores), "optimistic": optimistic}
        own |= figures_of(self.engine.metrics, winner.mean, winner.se)
        validated = {"cv": own, "nested": nested} if nested else {"cv": own}
        model = finish(self.parts, winner.settings, self.control, validated)
        announce_figures(self.engine, model.record.figures)
        return model
