"""From data and a config to the refitted winner of a search, with its table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from svmcli.dataset.inference import Problem, read_problem
from svmcli.dataset.sources import Source, is_path
from svmcli.errors import SvmError
from svmcli.files.privacy import privacy_scope
from svmcli.files.writing import write_table
from svmcli.model.frames import frame_state
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_warning
from svmcli.settings.config import Config, configure
from svmcli.settings.declared import TUNE_SETTINGS, Settings
from svmcli.settings.keywords import with_keywords
from svmcli.settings.resources import ProgressCallback, control_for, with_time_share
from svmcli.settings.scoring import RequirementError, metrics_of
from svmcli.solver.heuristics import MAX_CHOLESKY_ROWS
from svmcli.training.journal import journal_at, journal_path
from svmcli.training.predictions import write_predictions
from svmcli.training.results import CVResult
from svmcli.training.scores import Validation, validation_of
from svmcli.training.validation import CrossValidator
from svmcli.tuning.choosing import NoWinnerError, choose, ranked
from svmcli.tuning.messages import announce_search
from svmcli.tuning.nested import nested_validation, outer_folds
from svmcli.tuning.strategies import STRATEGIES, strategy_of
from svmcli.tuning.tables import candidate_table, fold_table, settings_frame
from svmcli.tuning.winner import fit_winner, quick_substitute
from svmcli.workflow.fitting import for_training, warn_if_unconverged
from svmcli.workflow.model import Model
from svmcli.workflow.outputs import check_outputs, save_config

# The share of a time limit that the search may use. The rest is for fitting the winner, which
# needs more on a large table, or if the winner is fitted several times.
SEARCH_TIME_SHARE = 0.8
SEARCH_TIME_SHARE_BEFORE_LONG_FIT = 0.5


@privacy_scope()
@with_keywords(TUNE_SETTINGS)
def tune(
    data: Source | None = None, config: str | os.PathLike[str] | None = None, **settings: Any
) -> Model:
    """Do what `svm tune` does, with its options as keywords. A list makes an axis.

    The table is the model's `tuning()`. Only `output` saves the model.
    """
    is_file = is_path(data)
    checked = configure({"data": data if is_file else None, **settings}, config, search=True)
    model = tune_config(checked, None if is_file else data, checked.settings.output)
    warn_if_unconverged(model)
    return model


def tune_config(
    config: Config,
    data: Source | None = None,
    output: str | None = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """Run a config's search, on `data` or else its own, and save the winner at `output`."""
    limits = control_for(config.settings, progress)
    strategy = strategy_of(config)
    inputs = [config.settings.data, config.path]
    check_outputs(config.settings, output, inputs, journal_path(output))
    problem = read_problem(data, config)
    settings = problem.config.settings
    if settings.task == "novelty" and settings.target is None:
        cure = "name the labels with --target and the outliers with --positive, or use svm fit"
        raise SvmError("novelty detection has no target to score a search on", cure=cure)
    ranking = metrics_of(settings)[0]
    if not ranking.direction:
        what = f"{ranking.name} cannot rank candidates, as neither more nor less is better"
        raise SvmError(what, "--metric", "name another first")
    with (
        for_training(limits, settings) as control,
        journal_at(journal_path(output), problem) as journal,
    ):
        search_control = with_time_share(control, _search_time_share(problem))
        validator = CrossValidator(problem.training, settings, search_control, journal)
        search = _Search(problem, strategy, validator, control)
        try:
            model, winner = search.run()
        except (RequirementError, NoWinnerError):
            journal.complete = search.complete
            raise
        if output is not None:
            model = replace(model, path=model.save(output, inputs, settings.output is None))
        if settings.save_config:
            save_config(winner, settings.save_config)
        journal.complete = search.complete
    return model


def _search_time_share(problem: Problem) -> float:
    settings = problem.config.settings
    is_long = (
        len(problem.training) > MAX_CHOLESKY_ROWS or settings.refit_all or settings.max_members > 1
    )
    return SEARCH_TIME_SHARE_BEFORE_LONG_FIT if is_long else SEARCH_TIME_SHARE


@dataclass(eq=False)
class _Search:
    """One run of `tune`.

    control: the limits of the whole command. The validator's deadline is earlier.
    complete: whether the search has run to its end, with nothing cut short by the deadline.
    """

    problem: Problem
    strategy: str
    validator: CrossValidator
    control: Control
    complete: bool = False

    def run(self) -> tuple[Model, Settings]:
        """Return the refitted winner and its settings. An error about the table carries it."""
        validator = self.validator
        settings = validator.settings
        outer = outer_folds(validator)
        log_warning(*validator.folds.notes)
        results = self.ranked_results(validator)
        if not results:
            raise SvmError("no candidate finished in time", "--time-limit", "allow more time")
        validator.free_memory()
        self.complete = not validator.control.expired()
        frame = settings_frame(results)
        announce_search(validator, self.strategy, results)
        if settings.results:
            write_table(fold_table(validator, results, frame), settings.results)
        members: Sequence[CVResult] = ()
        try:
            winner, members = choose(validator, results)
            validation = validation_of(winner, results)
            if outer:
                nested = nested_validation(validator, outer, self.ranked_results)
                self.complete = self.complete and nested is not None
                validation = _with_nested(validation, nested)
            fitted = fit_winner(self.problem, winner, validation, self.control)
            if fitted is None:
                quick = quick_substitute(results, settings.time_limit or 0)
                if quick is not winner:
                    rank = results.index(quick) + 1
                    log_warning(f"time ran out in the winner's fit, so the model is rank {rank}")
                    winner = quick
                    members = [quick]
                    validation = validation_of(quick)
                unlimited = replace(self.control, deadline=None)
                fitted = fit_winner(self.problem, winner, validation, unlimited)
        except (RequirementError, NoWinnerError) as error:
            error.table = candidate_table(validator, results, frame, members)
            if members:
                write_predictions(validator, winner)
            raise
        write_predictions(validator, winner)
        table = frame_state(candidate_table(validator, results, frame, members))
        search = {"search": self.strategy, "select": settings.select}
        assert fitted is not None
        return Model.of(fitted).with_metadata(tuning=table, search=search), winner.settings

    def ranked_results(self, validator: CrossValidator) -> list[CVResult]:
        """Run the strategy on a validator's rows, and return its results, best first."""
        return ranked(validator, STRATEGIES[self.strategy](validator, self.problem.config))


def _with_nested(validation: Validation, nested: Validation | None) -> Validation:
    """Add the nested figures, which a requirement then judges in place of the winner's own."""
    if nested is None:
        return validation
    figures = validation.figures | nested.figures
    return replace(validation, figures=figures, judged=nested.judged, shortfall=nested.shortfall)
