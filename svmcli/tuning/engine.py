"""The one engine under every search: candidates in, their cross-validated scores out.

A task is one fold for a batch of candidates. The costs of one kernel always share a batch, since
each starts from the one before; beyond that, how tasks are cut changes no result.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svmcli.control import Control
from svmcli.metrics import Metric
from svmcli.metrics.predictions import mean_of_defined
from svmcli.resampling import Folds
from svmcli.tuning.journal import Journal, digest
from svmcli.workflow.applicability import KERNEL_SETTINGS, RECIPE_SWITCHES
from svmcli.workflow.dataset import Dataset
from svmcli.workflow.folds import FoldResult, fitting_folds, run_fold
from svmcli.workflow.scoring import metrics_of
from svmcli.workflow.settings import Settings
from svmcli.workflow.shelf import Shelf
from svmcli.workflow.validation import gather, plan_validation

# Above this many rows, gammas share a task only if distances are costly enough to be worth keeping.
_MANY_ROWS, _WIDE = 5000, 100
_TASKS_A_THREAD = 4
# Under a time limit, batches are short, so that some candidates finish all their folds early.
_BATCH_AGAINST_TIME = 4


@dataclass(frozen=True, eq=False)
class Result:
    """A candidate's scores (folds, metrics), with their mean and se (metrics,).

    training: the ranking metric on the rows trained on.
    note: why it failed or was dropped. A candidate with a note cannot win.
    """

    settings: Settings
    scores: np.ndarray
    mean: np.ndarray
    se: np.ndarray
    training: float
    converged: bool
    note: str | None = None


Task = tuple[list[Settings], int]


def _run(
    dataset: Dataset,
    folds: Folds,
    metrics: Sequence[Metric],
    shelf: Shelf,
    task: Task,
    control: Control,
) -> FoldResult:
    trial = plan_validation(dataset, task[0], metrics, score_training=True)
    return run_fold(trial, folds[task[1]], control, shelf)


class Engine:
    """Cross-validates candidates on one dataset, and never fits one on a fold twice."""

    def __init__(
        self, dataset: Dataset, settings: Settings, control: Control, journal: Journal
    ) -> None:
        self.dataset, self.settings, self.journal = dataset, settings, journal
        self.folds, self.metrics = dataset.folds(settings), metrics_of(settings)
        self._limits, shelved = control, control.budget // 4
        self.control = replace(control, memory=control.budget - shelved)
        self._task = partial(_run, dataset, self.folds, self.metrics, Shelf(shelved))
        self._scope, self._best = digest(dataset.rows), -np.inf

    def on(self, rows: np.ndarray) -> "Engine":
        """An engine for some of the rows."""
        return Engine(self.dataset.take(rows), self.settings, self._limits, self.journal)

    def merit(self, result: Result) -> float:
        """Larger is better. A candidate that cannot win has minus infinity."""
        value = self.metrics[0].direction * result.mean[0]
        sound = result.converged and result.note is None and not np.isnan(value)
        # Means of the same fold scores in another order differ by rounding, and must tie.
        return float(f"{value:.12g}") if sound else -np.inf

    def evaluate(self, candidates: Sequence[Settings], folds: int | None = None) -> list[Result]:
        """Scores on the first `folds` folds, or all. Those that time cut short are left out."""
        count = len(self.folds) if folds is None else folds
        keys = [digest(self._scope, settings.changed() | {"data": ""}) for settings in candidates]
        self._fit_missing(candidates, keys, count)
        found = self.journal.found
        done = [at for at, key in enumerate(keys) if all((key, f) in found for f in range(count))]
        if not done:
            return []
        finished = [candidates[at] for at in done]
        results = [FoldResult.of([found[keys[at], fold] for at in done]) for fold in range(count)]
        trial = plan_validation(self.dataset, finished, self.metrics)
        validation = gather(trial, results, self.folds.count)
        training = mean_of_defined(np.array([each.training_scores[:, 0] for each in results]).T)
        return [
            Result(
                settings,
                validation.scores[:, at],
                validation.mean[at],
                validation.se[at],
                float(training[at]),
                bool(validation.converged[at]),
                validation.errors[at],
            )
            for at, settings in enumerate(finished)
        ]

    def _fit_missing(self, candidates: Sequence[Settings], keys: list[str], count: int) -> None:
        pending = [
            (missing, fold)
            for batch in self._batches(candidates, count)
            for fold in range(count)
            if (missing := [at for at in batch if (keys[at], fold) not in self.journal.found])
        ]
        tasks = [([candidates[at] for at in batch], fold) for batch, fold in pending]
        total, done = sum(len(batch) for batch, _ in pending), []

        def record(number: int, result: FoldResult) -> None:
            batch, fold = pending[number]
            if self.control.expired() and not result.converged.all():
                return
            self.journal.add([keys[at] for at in batch], fold, result)
            done.append(len(batch))
            if self.control.progress:
                self.control.report(self._status([keys[at] for at in batch]), sum(done) / total)

        fitting_folds(self.control, self.dataset, len(candidates)).stream(self._task, tasks, record)

    def _batches(self, candidates: Sequence[Settings], folds: int) -> list[list[int]]:
        families: dict[Hashable, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for at, each in enumerate(candidates):
            family = each.kernel, repr(each.recipe), *(getattr(each, n) for n in RECIPE_SWITCHES)
            families[family][tuple(getattr(each, name) for name in KERNEL_SETTINGS)].append(at)
        paths = [list(family.values()) for family in families.values()]
        if self.control.deadline is not None:
            step = _BATCH_AGAINST_TIME
            return [p[at : at + step] for f in paths for p in f for at in range(0, len(p), step)]
        columns = self.dataset.columns
        if len(columns) > _MANY_ROWS and len(columns.kinds) < _WIDE and not self.dataset.roles.text:
            return [path for family in paths for path in family]
        parts = -(-_TASKS_A_THREAD * self.control.threads // (folds * len(paths)))
        return [
            [at for path in family[part::parts] for at in path]
            for family in paths
            for part in range(min(parts, len(family)))
        ]

    def _status(self, keys: list[str]) -> str:
        """The best score so far; until some candidate has finished, that on its folds so far."""
        metric, found, count = self.metrics[0], self.journal.found, len(self.folds)
        leading = -np.inf
        for key in keys:
            places = [found[key, fold] for fold in range(count) if (key, fold) in found]
            value = metric.direction * np.mean([result.scores[at, 0] for result, at in places])
            leading = max(leading, value)
            self._best = max(self._best, value) if len(places) == count else self._best
        best = self._best if np.isfinite(self._best) else leading
        shown = f", best {metric.name} {metric.direction * best:.4g}" if np.isfinite(best) else ""
        return f"searching {len(self.dataset):,} rows{shown}"
