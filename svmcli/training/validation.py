"""Cross-validation, for `fit --cv`, for the folds of a calibration and for every search.

`CrossValidator` plans the candidates, runs `fit_and_score` for each batch and fold on threads or
on a cluster, and has `results` sum up each candidate's folds.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.errors import SvmError
from svmcli.resampling import Folds, subsample
from svmcli.runtime.control import Control
from svmcli.settings.declared import Candidate, Settings
from svmcli.settings.resources import seconds_left
from svmcli.settings.scoring import metrics_of
from svmcli.training.batching import shared_batches, short_batches, task_memory
from svmcli.training.candidates import CandidateGroup, plan_candidates
from svmcli.training.fold_cache import FoldCache
from svmcli.training.fold_scores import (
    FoldResult,
    Scoring,
    fit_and_score,
    values_type,
    values_width,
)
from svmcli.training.journal import Journal, digest
from svmcli.training.results import CVResult, Resampling, averaged, summarized

# Candidates times folds.
MAX_FITS = 10_000_000
# The share of the memory that holds prepared matrices and string kernel values between tasks.
CACHE_SHARE = 0.25
# Time may run out unless the remaining fits could take this many times as long as the earlier.
TIME_SAFETY_FACTOR = 10


class _Record(NamedTuple):
    """A candidate's full settings, its key in the journal, and its results so far by fold."""

    settings: Settings
    key: str
    folds: dict[int, FoldResult]

    def lacks(self, n_folds: int) -> int:
        return sum(fold not in self.folds for fold in range(n_folds))


@dataclass(eq=False)
class _FoldContext:
    """What all tasks of one validator share. It travels to each worker of a cluster once.

    rows: the positions in the whole dataset that are cross-validated, or None for all.
    """

    folds: Folds
    scoring: Scoring
    cache: FoldCache
    rows: np.ndarray | None
    dataset: Dataset | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Leave out the dataset, which a worker takes from its own copy of the whole."""
        return _FoldContext, (self.folds, self.scoring, self.cache, self.rows)


class _Task(NamedTuple):
    """Candidates to fit once, and the folds that test them. Those share their training rows."""

    group: CandidateGroup
    folds: Sequence[int]


def _run_task(
    whole: Dataset, context: _FoldContext, task: _Task, control: Control
) -> list[list[FoldResult]]:
    if context.dataset is None:
        context.dataset = whole if context.rows is None else whole.take(context.rows)
    splits = [context.folds[fold] for fold in task.folds]
    return fit_and_score(
        context.dataset, task.group, splits, context.scoring, control, context.cache
    )


class CrossValidator:
    """Cross-validates candidates on one set of folds, and fits none on a fold twice.

    settings: what the candidates share, such as the folds, the metrics and the calibration.
    journal: receives each finished task, and supplies those of an interrupted search. With one,
        this is a search: recipes are cached, and training rows are scored.
    folds: folds other than those of the settings. They give values only, and no scores.
    keep_values: keep out-of-fold values even if the settings have no use for them.
    rows: use only these positions of the dataset. Callers use `on_rows` for that.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        control: Control,
        journal: Journal | None = None,
        *,
        folds: Folds | None = None,
        keep_values: bool = False,
        rows: np.ndarray | None = None,
        stage: str = "",
    ) -> None:
        self.dataset = dataset if rows is None else dataset.take(rows)
        self.settings = settings
        self.control = control
        self.folds = self.dataset.folds(settings) if folds is None else folds
        self.metrics = metrics_of(settings) if folds is None else []
        self.pooled = settings.cv == "loo" and folds is None
        self._resampling = Resampling(self.dataset, self.folds, self.metrics, self.pooled)
        self._whole = dataset
        self._journal = journal
        self._stage = stage
        self._records: dict[Candidate, _Record] = {}
        self._rows_digest = digest(self.dataset.rows)
        self._seconds_per_fit: float | None = None
        self._best_score = -np.inf
        self._fits_due = 0
        self._fits_done = 0

        averages = bool(settings.members) or settings.max_members > 1
        uses_values = settings.needs_calibration or settings.predictions is not None
        scoring = Scoring(
            metrics=self.metrics,
            keep_values=keep_values or uses_values or averages or self.pooled,
            margins=settings.calibrated or averages,
            calibrated=settings.calibrates_predictions,
            score_training=journal is not None,
        )
        # A single candidate visits each fold once, so only a string kernel has anything to share.
        is_cached = journal is not None or bool(dataset.roles.text)
        cache = FoldCache(int(CACHE_SHARE * control.budget) if is_cached else 0)
        self._context = _FoldContext(self.folds, scoring, cache, rows, self.dataset)
        self._label = "calibrating" if folds else "cross-validating"
        if journal:
            self._label = f"{stage}searching {len(self.dataset):,} rows"

    def on_rows(self, rows: np.ndarray, stage: str = "") -> "CrossValidator":
        """Return a validator like this one for some of its rows. `stage` labels its progress."""
        own_rows = self._context.rows
        return CrossValidator(
            self._whole,
            self.settings,
            self.control,
            self._journal,
            keep_values=self._context.scoring.keep_values,
            rows=rows if own_rows is None else own_rows[rows],
            stage=self._stage + stage,
        )

    def on_sample(self, n_rows: int) -> "CrossValidator | None":
        """Return `on_rows` for a random sample, or None if it lacks some groups or folds."""
        try:
            return self.on_rows(subsample(self.dataset.design, n_rows, self.settings.seed))
        except SvmError:
            return None

    def expect(self, n_candidates: int) -> None:
        """Tell the progress bar that a search in several rounds has this many candidates."""
        self._fits_due = self._fits_done + n_candidates * len(self.folds)

    def free_memory(self) -> None:
        """Drop the cached matrices, so that the next stage has the whole memory budget."""
        self._context.cache.clear()

    def cross_validate(
        self, candidates: Sequence[Candidate], n_folds: int | None = None, unfinished: bool = False
    ) -> list[CVResult]:
        """Return a result for each distinct candidate, on the first `n_folds` folds or on all.

        A candidate that the deadline cut short is left out, unless `unfinished` is set.
        """
        if n_folds is None or self.folds.is_one_split:
            n_folds = len(self.folds)
        distinct = dict.fromkeys(candidates)
        self._check_size(len(distinct.keys() | self._records.keys()))
        records = [self._record_of(candidate) for candidate in distinct]
        self._fit_missing([record for record in records if record.lacks(n_folds)], n_folds)
        cut_short = FoldResult([np.nan] * len(self.metrics))
        models = [
            (record.settings, [record.folds.get(fold, cut_short) for fold in range(n_folds)])
            for record in records
            if unfinished or not record.lacks(n_folds)
        ]
        results = summarized(self._resampling, models, self.control)
        if self._journal and self.control.progress and n_folds == len(self.folds):
            self._report([result.score for result in results if not result.one_class])
        return results

    def cross_validate_model(self, settings: Settings) -> CVResult:
        """Return the result of one model, of one member or several, even if time cut it short."""
        weights: dict[Candidate, float] = defaultdict(float)
        for member, weight in settings.weighted_members():
            weights[member.candidate] += weight
        results = self.cross_validate(list(weights), unfinished=True)
        if len(results) == 1:
            return results[0]
        return averaged(results, list(weights.values()), self.control)

    def _check_size(self, n_candidates: int) -> None:
        """Refuse more fits, or more out-of-fold values, than can be held."""
        from svmcli.svm.heuristics import MIN_BUDGET

        n_folds = len(self.folds)
        if n_candidates * n_folds > MAX_FITS:
            what = f"{n_candidates:,} candidates on {n_folds:,} folds make too many fits"
            raise SvmError(f"{what}: the limit is {MAX_FITS:,}", cure="use fewer of either")
        if not self._context.scoring.keep_values:
            return
        n_values = n_candidates * self.folds.assignment.size * values_width(self.dataset.target)
        needed = n_values * np.dtype(values_type(self.dataset.target)).itemsize
        if needed > max(MIN_BUDGET, self.control.budget):
            raise SvmError(
                f"keeping the decision values of {n_candidates:,} candidates needs about "
                f"{needed / 1e9:.2g} GB, and the limit is {self.control.budget / 1e9:.2g} GB",
                cure="raise --memory, try fewer, or leave out --probability and --cv loo",
            )

    def _record_of(self, candidate: Candidate) -> _Record:
        """Return a candidate's record, with the folds that an interrupted search finished."""
        if candidate not in self._records:
            key = digest(self._rows_digest, tuple(vars(candidate).values()))
            earlier = self._journal.earlier(key) if self._journal else {}
            self._records[candidate] = _Record(
                self.settings.with_candidate(candidate), key, earlier
            )
        return self._records[candidate]

    def _fit_missing(self, records: list[_Record], n_folds: int) -> None:
        """Run the folds that the records lack, until all are done or the deadline has passed."""
        if not records or self.control.expired():
            return
        groups = plan_candidates(self.dataset, [record.settings for record in records])
        n_fits = sum(record.lacks(n_folds) for record in records)
        self._fits_due = max(self._fits_due, self._fits_done + n_fits)
        self._report()
        self._run_local(records, [group for group in groups if group.is_local], n_folds)
        groups = [group for group in groups if not group.is_local]
        if not groups:
            return
        if self.control.deadline is not None and self._journal:
            # The cheapest batch shows whether there is time to do the rest in the faster way.
            batches = short_batches(groups)
            if self._seconds_per_fit is None:
                self._run(records, batches[:1], n_folds)
            needed = TIME_SAFETY_FACTOR * n_fits * (self._seconds_per_fit or 0)
            if needed > seconds_left(self.control):
                self._run(records, batches, n_folds)
        threads = (self.control.spread or self.control).threads
        n_splits = 1 if self.folds.is_one_split else n_folds
        self._run(records, shared_batches(self.dataset, groups, n_splits, threads), n_folds)

    def _run(self, records: list[_Record], batches: list[CandidateGroup], n_folds: int) -> None:
        """Run the missing folds of each batch, whose positions are those in `records`."""
        tasks = [task for batch in batches for task in self._missing(records, batch, n_folds)]
        if not tasks or self.control.expired():
            return
        control = replace(
            self.control,
            memory=self.control.budget - self._context.cache.budget,
            whole_memory=self.control.whole_budget,
        )
        started = time.monotonic()
        control.stream(
            partial(_run_task, self._whole, self._context),
            tasks,
            lambda number, results: self._receive(records, tasks[number], results),
            max(task_memory(self.dataset, batch) for batch in batches),
        )
        n_fits = sum(len(task.group.settings) * len(task.folds) for task in tasks)
        self._seconds_per_fit = (time.monotonic() - started) / n_fits

    def _run_local(
        self, records: list[_Record], groups: list[CandidateGroup], n_folds: int
    ) -> None:
        """Fit local models one at a time and here, since each spreads its own cells."""
        singles = [group.take([index]) for group in groups for index in range(len(group.settings))]
        context = replace(self._context, cache=FoldCache(0))
        for task in (task for each in singles for task in self._missing(records, each, n_folds)):
            if not self.control.expired():
                self._receive(records, task, _run_task(self._whole, context, task, self.control))

    def _missing(
        self, records: list[_Record], batch: CandidateGroup, n_folds: int
    ) -> Iterator[_Task]:
        """Yield a task for each set of training rows that some of the batch's candidates lack."""
        done = [records[position].folds for position in batch.positions]
        size = n_folds if self.folds.is_one_split else 1
        for start in range(0, n_folds, size):
            lacking = [index for index, own in enumerate(done) if start + size - 1 not in own]
            if lacking:
                yield _Task(batch.take(lacking), range(start, start + size))

    def _receive(
        self, records: list[_Record], task: _Task, results: list[list[FoldResult]]
    ) -> None:
        own = [records[position] for position in task.group.positions]
        for fold, by_candidate in zip(task.folds, results, strict=False):
            for record, result in zip(own, by_candidate, strict=True):
                record.folds[fold] = result
            self._fits_done += len(own)
            if self._journal:
                self._journal.add([record.key for record in own], fold, by_candidate)
        self._report(self._mean_scores(own))

    def _report(self, scores: Sequence[float] = ()) -> None:
        """Show the share of the fits that are done, and in a search the best score so far."""
        self._best_score = max([self._best_score, *filter(np.isfinite, scores)])
        label = self._label
        if self._journal and np.isfinite(self._best_score):
            metric = self.metrics[0]
            label += f", best {metric.name} {metric.direction * self._best_score:.4g}"
        self.control.report(label, self._fits_done / max(self._fits_due, 1))

    def _mean_scores(self, records: list[_Record]) -> list[float]:
        """Return the signed score of each record that has every fold, if anyone is watching."""
        if not (self.control.progress and self._journal):
            return []
        complete = [each.folds.values() for each in records if len(each.folds) == len(self.folds)]
        means = [np.mean([fold.scores[0] for fold in folds]) for folds in complete]
        return [self.metrics[0].direction * float(mean) for mean in means]
