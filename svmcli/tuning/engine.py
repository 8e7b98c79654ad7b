"""The one engine under every search: candidates in, their cross-validated scores out.

A task is one fold for a batch of candidates. The costs of one kernel share a batch, since each
starts from the one before; beyond that, how tasks are cut changes no result.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isnan
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.metrics.predictions import mean_of_defined
from svmcli.tuning.journal import Journal, Keys, digest
from svmcli.tuning.progress import Tally
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.settings.applicability import KERNEL_SETTINGS
from svmcli.workflow.settings.declared import Settings, settings_in
from svmcli.workflow.settings.scoring import metrics_of
from svmcli.workflow.training.fold_tasks import Scope, fitting_folds, run_task, with_shelf
from svmcli.workflow.training.folds import CandidatePlan, FoldResult, recipe_key
from svmcli.workflow.training.validation import gather, plan_validation

# Candidates times folds.
MAX_FITS = 10_000_000
# The settings in which the candidates of one search can differ.
VARIED = settings_in("Kernel", "Loss", "Recipe")

# Above this many rows, gammas share a task only if distances are costly enough to be worth keeping.
_MANY_ROWS = 5000
_WIDE = 100
_TASKS_A_THREAD = 4
# Under a time limit, batches are short, so that some candidates finish all their folds early.
_BATCH_AGAINST_TIME = 4
_varied = attrgetter(*VARIED)
_kernel_settings = attrgetter(*KERNEL_SETTINGS)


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


class _Batch(NamedTuple):
    """Candidates that are fitted together: their positions, their keys and their plan."""

    at: np.ndarray
    keys: Keys
    trial: CandidatePlan


def identity(candidate: Settings) -> str:
    """Equal for two candidates of one search if they make the same model."""
    return repr(_varied(candidate))


class CrossValidator:
    """Cross-validates candidates on a dataset, or on its `rows`, and fits none on a fold twice."""

    def __init__(
        self,
        whole: Dataset,
        settings: Settings,
        control: Control,
        journal: Journal,
        rows: np.ndarray | None = None,
        stage: str = "",
    ) -> None:
        self.dataset = whole if rows is None else whole.take(rows)
        self.settings = settings
        self.journal = journal
        self.folds = self.dataset.folds(settings)
        self.metrics = metrics_of(settings)
        self.control, shelf = with_shelf(control)
        self._whole = whole
        self._rows = rows
        self._limits = control
        self._stage = stage
        self._task = partial(run_task, whole, Scope(self.folds, shelf, rows, self.dataset))
        self._name = digest(self.dataset.rows)
        self._tally = Tally(self.metrics[0], f"{stage}searching {len(self.dataset):,} rows")

    def on(self, rows: np.ndarray, stage: str = "") -> "CrossValidator":
        """An engine for some of the rows. `stage` goes before its progress."""
        rows = rows if self._rows is None else self._rows[rows]
        stage = self._stage + stage
        return CrossValidator(self._whole, self.settings, self._limits, self.journal, rows, stage)

    def merit(self, result: Result) -> float:
        """Larger is better. A candidate that cannot win has minus infinity."""
        value = self.metrics[0].direction * float(result.mean[0])
        sound = result.converged and result.note is None and not isnan(value)
        # Means of the same fold scores in another order differ by rounding, and must tie.
        return float(f"{value:.12g}") if sound else -np.inf

    def evaluate(
        self,
        candidates: Sequence[Settings],
        folds: int | None = None,
        stretch: tuple[float, float] = (0, 1),
    ) -> list[Result]:
        """Scores on the first `folds` folds, or all; none for a repeat or one that time cut short.

        stretch: the part of the progress bar that this work fills.
        """
        count = len(self.folds) if folds is None else folds
        unique = dict[str, Settings]()
        self._check_size(len(candidates))
        for each in candidates:
            unique.setdefault(digest(self._name, identity(each)), each)
        self._fit_missing(list(unique), list(unique.values()), count, stretch)
        finished = map(all, self._fitted(list(unique), count).tolist())
        done = {key: each for (key, each), ok in zip(unique.items(), finished, strict=True) if ok}
        results = self._results(list(done), list(done.values()), count) if done else []
        if self.control.progress and count == len(self.folds):
            self._tally.finish(map(self.merit, results))
        return results

    def _check_size(self, candidates: int) -> None:
        from svmcli.svm.footprint import MIN_BUDGET

        settings = self.settings
        folds = len(self.folds)
        if candidates * folds > MAX_FITS:
            what = f"{candidates:,} candidates on {folds:,} folds make too many fits"
            raise SvmError(f"{what}: the limit is {MAX_FITS:,}", cure="use fewer of either")
        values = candidates * self.folds.assignment.size * self.dataset.target.pairs
        need = 16 * values if settings.calibrated or settings.cv == "loo" else 0
        if need > max(MIN_BUDGET, self._limits.budget):
            raise SvmError(
                f"keeping the decision values of {candidates:,} candidates needs about "
                f"{need / 1e9:.2g} GB, and the limit is {self._limits.budget / 1e9:.2g} GB",
                cure="raise --memory, try fewer, or leave out --probability and --cv loo",
            )

    def _fitted(self, keys: list[str], count: int) -> np.ndarray:
        """(candidates, folds): whether the journal has that fit."""
        fitted = np.zeros((len(keys), len(self.folds)), bool)
        for by_fold, at, _ in self.journal.holding(keys):
            fitted[np.ix_(at, np.fromiter(by_fold, int))] = True
        return fitted[:, :count]

    def _results(self, keys: list[str], candidates: list[Settings], count: int) -> list[Result]:
        trial = plan_validation(self.dataset, candidates, self.metrics)
        pairs = self.dataset.target.pairs
        merged = dict[int, FoldResult]()
        for by_fold, at, places in self.journal.holding(keys):
            for fold, result in by_fold.items():
                if fold not in merged:
                    merged[fold] = FoldResult.blank(trial, result.test, pairs)
                merged[fold].fill(at, result, places)
        results = [merged[fold] for fold in range(count)]
        found = gather(self.dataset, trial, results, self.folds.count, self.control)
        training = mean_of_defined(np.array([each.training_scores[:, 0] for each in results]).T)
        scores = found.scores.swapaxes(0, 1)
        converged = found.converged.tolist()
        columns = scores, found.mean, found.se, training.tolist(), converged, found.errors
        return list(map(Result, candidates, *columns))

    def _fit_missing(
        self, keys: list[str], candidates: list[Settings], count: int, stretch: tuple[float, float]
    ) -> None:
        control = self.control
        missing = ~self._fitted(keys, count)
        if control.expired() or not (pending := list(self._pending(keys, candidates, missing))):
            return
        needs = (fitting_folds(control, self.dataset, t) for t in {b.trial for b, _ in pending})
        limits = max(needs, key=attrgetter("task_bytes"))
        tally = self._tally
        if control.progress:
            tally.begin(self.journal.holding(keys), missing, len(self.folds), stretch)
            control.report(*tally.status())

        def record(number: int, result: FoldResult) -> None:
            batch, fold = pending[number]
            # A solver that the deadline stopped has not failed, and runs again on resuming.
            if control.expired() and not (result.converged | result.errors.astype(bool)).all():
                return
            self.journal.add(batch.keys, fold, result)
            if control.progress:
                control.report(*tally.add(batch.at, result))

        limits.stream(self._task, [(batch.trial, fold) for batch, fold in pending], record)

    def _pending(
        self, keys: list[str], candidates: list[Settings], missing: np.ndarray
    ) -> Iterator[tuple[_Batch, int]]:
        """The tasks, with all folds of a batch together and one plan for them."""
        for whole in map(np.array, self._batches(candidates, int(missing.any(axis=0).sum()))):
            planned: dict[bytes, _Batch] = {}
            for fold in np.flatnonzero(missing[whole].any(axis=0)).tolist():
                at = whole[missing[whole, fold]]
                if at.tobytes() not in planned:
                    chosen = [candidates[each] for each in at]
                    trial = plan_validation(self.dataset, chosen, self.metrics, score_training=True)
                    planned[at.tobytes()] = _Batch(at, tuple(keys[each] for each in at), trial)
                yield planned[at.tobytes()], fold

    def _batches(self, candidates: Sequence[Settings], folds: int) -> list[list[int]]:
        families: dict[Hashable, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
        for at, each in enumerate(candidates):
            families[recipe_key(each)][_kernel_settings(each)].append(at)
        paths = [list(family.values()) for family in families.values()]
        apart = [path for family in paths for path in family]
        if self.control.deadline is not None:
            # The low costs of every kernel come first: they are the quickest.
            apart = [sorted(path, key=lambda at: candidates[at].cost) for path in apart]
            step = _BATCH_AGAINST_TIME
            longest = max(map(len, apart), default=0)
            return [p[at : at + step] for at in range(0, longest, step) for p in apart if p[at:]]
        columns = self.dataset.columns
        if len(columns) > _MANY_ROWS and len(columns.kinds) < _WIDE and not self.dataset.roles.text:
            return apart
        threads = self.control.remote_threads or self.control.threads
        parts = -(-_TASKS_A_THREAD * threads // max(1, folds * len(paths)))
        return [
            [at for path in family[part::parts] for at in path]
            for family in paths
            for part in range(min(parts, len(family)))
        ]
