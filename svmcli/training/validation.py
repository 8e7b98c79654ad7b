"""Cross-validation, for `fit --cv`, for the folds of a calibration and for every search.

`CrossValidator` plans the candidates, runs `run_fold` for each batch and fold on threads or on a
cluster, and summarizes each candidate's folds as a `CVResult`.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.errors import SvmError
from svmcli.metrics import Metric
from svmcli.metrics.predictions import mean_and_standard_error, mean_of_defined
from svmcli.resampling import Folds, subsample
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_info
from svmcli.settings.declared import Settings, averaged_settings
from svmcli.settings.scoring import metrics_of
from svmcli.training.batching import shared_batches, short_batches, task_memory
from svmcli.training.candidates import (
    Candidate,
    CandidateGroup,
    candidate_key,
    plan_candidates,
)
from svmcli.training.fold_cache import FoldCache
from svmcli.training.fold_scores import (
    FoldResult,
    OutOfFold,
    Scoring,
    out_of_fold_output,
    pooled_scores,
    run_fold,
    score_output,
    values_width,
)
from svmcli.training.journal import Journal, digest
from svmcli.training.progress import Progress, seconds_left

# A candidate that predicts only one class wins only if no other can.
ONE_CLASS_SCORE = float(np.finfo(float).min)
# Candidates times folds.
MAX_FITS = 10_000_000
# The share of the memory that holds prepared matrices and string kernel values between tasks.
CACHE_SHARE = 0.25
# Time may run out unless the remaining fits could take this many times as long as the earlier.
TIME_SAFETY_FACTOR = 10
# On fewer rows, threads that calibrate only wait for the interpreter's lock.
MIN_ROWS_TO_CALIBRATE_ON_THREADS = 5000


@dataclass(frozen=True, eq=False)
class CVResult:
    """One candidate's cross-validation, on the first folds or on all.

    scores: (folds, metrics), NaN where undefined, and in a fold that failed, did not converge or
        was cut short.
    mean, se: (metrics,) over the other folds. With leave-one-out, they come from all predictions
        pooled.
    replicates: what `se` is the standard error of: `scores`, or if pooled, jackknife pseudo-values.
    training: the ranking metric on the rows trained on, by the candidate's own decision rule.
    finished, failed: (folds,) whether the fold was fitted to convergence, or raised an error.
    n_rows: the rows that were cross-validated, which tells a result on a sample from the others.
    values: (repeats, rows, width) out of fold, as `fold_scores` defines them, or None if the
        validator keeps none. NaN for a row that was not tested.
    one_class: it predicted only one class, though the ranking metric judges labels.
    note: why the candidate failed or was dropped. A candidate with a note cannot win.
    """

    settings: Candidate
    scores: np.ndarray
    mean: np.ndarray
    se: np.ndarray
    replicates: np.ndarray
    training: float
    finished: np.ndarray
    failed: np.ndarray
    n_rows: int
    values: np.ndarray | None
    one_class: bool = False
    note: str | None = None

    @property
    def converged(self) -> bool:
        return bool(self.finished.all())


@dataclass(eq=False)
class _Record:
    """What the folds have given for one candidate so far. The first axes are all the folds."""

    candidate: Candidate
    key: str
    done: np.ndarray
    converged: np.ndarray
    one_class: np.ndarray
    scores: np.ndarray
    training_scores: np.ndarray
    values: np.ndarray | None
    training_samples: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)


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
    group: CandidateGroup
    fold: int


def _run_task(
    whole: Dataset, context: _FoldContext, task: _Task, control: Control
) -> FoldResult | None:
    if context.dataset is None:
        context.dataset = whole if context.rows is None else whole.take(context.rows)
    split = context.folds[task.fold]
    return run_fold(context.dataset, task.group, split, context.scoring, control, context.cache)


class CrossValidator:
    """Cross-validates candidates on one set of folds, and fits none on a fold twice.

    settings: what the candidates share, such as the folds, the metrics and the calibration.
    journal: receives each finished task, and supplies those of an interrupted search.
    search: many candidates will come, so recipes are cached and training rows are scored.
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
        search: bool = False,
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
        self._whole = dataset
        self._journal = journal
        self._search = search
        self._stage = stage
        self._records: dict[str, _Record] = {}
        self._rows_digest = digest(self.dataset.rows)
        self._seconds_per_fit: float | None = None

        averages = settings.members != 1
        uses_values = settings.needs_calibration or settings.predictions is not None
        scoring = Scoring(
            metrics=self.metrics,
            keep_values=keep_values or uses_values or averages or self.pooled,
            margins=settings.calibrated or averages,
            calibrated=settings.calibrates_predictions,
            score_training=search,
        )
        # A single candidate visits each fold once, so only a string kernel has anything to share.
        is_cached = search or bool(dataset.roles.text)
        cache = FoldCache(int(CACHE_SHARE * control.budget) if is_cached else 0)
        self._context = _FoldContext(self.folds, scoring, cache, rows, self.dataset)
        if search:
            self.progress = Progress(control, f"{stage}searching {len(self.dataset):,} rows")
        else:
            self.progress = Progress(control, "calibrating" if folds else "cross-validating")

    def on_rows(self, rows: np.ndarray, stage: str = "") -> "CrossValidator":
        """Return a validator like this one for some of its rows. `stage` labels its progress."""
        own_rows = self._context.rows
        return CrossValidator(
            self._whole,
            self.settings,
            self.control,
            self._journal,
            search=self._search,
            keep_values=self._context.scoring.keep_values,
            rows=rows if own_rows is None else own_rows[rows],
            stage=self._stage + stage,
        )

    def on_sample(self, n_rows: int) -> "CrossValidator | None":
        """Return `on_rows` for a random sample, or None if it lacks some groups or folds."""
        rows = subsample(self.dataset.design, n_rows, self.settings.seed)
        try:
            sample = self.on_rows(rows)
        except SvmError:
            return None
        log_info(f"narrowing the field on a sample of {len(rows):,} rows")
        return sample

    def free_memory(self) -> None:
        """Drop the cached matrices, so that the next stage has the whole memory budget."""
        self._context.cache.clear()

    def score(self, result: CVResult) -> float:
        """Return the ranking metric, signed so that larger is better; -inf if it cannot win."""
        value = self.metrics[0].direction * float(result.mean[0])
        if np.isnan(value) or result.note is not None or not result.converged:
            return -np.inf
        if result.one_class:
            return ONE_CLASS_SCORE
        # Means of the same fold scores in another order differ by rounding, and must tie.
        return float(f"{value:.12g}")

    def cross_validate(
        self,
        candidates: Sequence[Candidate],
        n_folds: int | None = None,
        progress_range: tuple[float, float] = (0, 1),
        unfinished: bool = False,
    ) -> list[CVResult]:
        """Return a result for each distinct candidate, on the first `n_folds` folds or on all.

        A candidate that the deadline cut short is left out, unless `unfinished` is set.
        progress_range: the part of the progress bar that this call fills.
        """
        n_folds = len(self.folds) if n_folds is None else n_folds
        distinct: dict[str, Candidate] = {}
        for candidate in candidates:
            distinct.setdefault(candidate_key(candidate), candidate)
        self._check_size(len(distinct.keys() | self._records.keys()))
        records = [self._record_of(key, candidate) for key, candidate in distinct.items()]
        self._fit_missing(records, n_folds, progress_range)
        kept = [
            (record, candidate)
            for record, candidate in zip(records, distinct.values(), strict=True)
            if unfinished or record.done[:n_folds].all()
        ]
        for record, candidate in kept:
            record.candidate = candidate
        results = self._results([record for record, _ in kept], n_folds, self._needs_all_folds)
        if self.control.progress and self._search and n_folds == len(self.folds):
            self.progress.note_final_scores(
                self.score(each) for each in results if not each.one_class
            )
        return results

    def average(self, results: Sequence[CVResult], weights: Sequence[float]) -> CVResult:
        """Return the result of the model that averages these candidates, without fitting any.

        Its settings list the members. The results must be this validator's, on the same folds.
        """
        settings = averaged_settings([result.settings for result in results], weights)
        return self._averaged(settings, results, weights)

    def cross_validate_model(self, settings: Settings) -> CVResult:
        """Return the result of one model, of one member or several, even if time cut it short."""
        weight_of: dict[str, float] = defaultdict(float)
        members = settings.weighted_members()
        for member, weight in members:
            weight_of[candidate_key(member)] += weight
        results = self.cross_validate([member for member, _ in members], unfinished=True)
        return self._averaged(settings, results, list(weight_of.values()))

    def out_of_fold(self, result: CVResult, repeat: int = 0) -> OutOfFold:
        """Return a result's predictions for the rows of one repeat's finished folds."""
        assert result.values is not None
        return self._output(result.settings, result.values, result.finished, repeat)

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
        needed = n_values * self._values_type.itemsize
        if needed > max(MIN_BUDGET, self.control.budget):
            raise SvmError(
                f"keeping the decision values of {n_candidates:,} candidates needs about "
                f"{needed / 1e9:.2g} GB, and the limit is {self.control.budget / 1e9:.2g} GB",
                cure="raise --memory, try fewer, or leave out --probability and --cv loo",
            )

    @property
    def _values_type(self) -> np.dtype[Any]:
        """Single precision is ample for margins, of which many classes make many."""
        return np.dtype(np.float32 if self.dataset.target.pairs > 1 else np.float64)

    def _record_of(self, key: str, candidate: Candidate) -> _Record:
        """Return a candidate's record, with the folds that an interrupted search finished."""
        if key not in self._records:
            record = self._blank_record(candidate, digest(self._rows_digest, key))
            self._records[key] = record
            for fold, result, index in self._journal.earlier(record.key) if self._journal else ():
                self._store([record], fold, result, [index])
        return self._records[key]

    def _blank_record(self, candidate: Candidate, key: str) -> _Record:
        n_folds = len(self.folds)
        values = None
        if self._context.scoring.keep_values:
            shape = (*self.folds.assignment.shape, values_width(self.dataset.target))
            values = np.full(shape, np.nan, self._values_type)
        return _Record(
            candidate,
            key,
            done=np.zeros(n_folds, bool),
            converged=np.zeros(n_folds, bool),
            one_class=np.zeros(n_folds, bool),
            scores=np.full((n_folds, len(self.metrics)), np.nan),
            training_scores=np.full(n_folds, np.nan),
            values=values,
        )

    def _store(
        self, records: Sequence[_Record], fold: int, result: FoldResult, indices: Sequence[int]
    ) -> None:
        """Copy the candidates at `indices` of a fold's result into their records."""
        split = None if result.values is None else self.folds[fold]
        for record, index in zip(records, indices, strict=True):
            record.converged[fold] = result.converged[index]
            record.one_class[fold] = result.one_class[index]
            record.scores[fold] = result.scores[index]
            record.training_scores[fold] = result.training_scores[index]
            if split is not None and record.values is not None and result.values is not None:
                record.values[split.repeat, split.test] = result.values[index]
            if result.training_values is not None and result.training_truth is not None:
                sample = (result.training_values[index], result.training_truth)
                record.training_samples[fold] = sample
            error = result.errors[index]
            if error:
                record.errors[fold] = error
            record.done[fold] = True

    def _fit_missing(
        self, records: list[_Record], n_folds: int, progress_range: tuple[float, float]
    ) -> None:
        """Run the folds that the records lack, until all are done or the deadline has passed."""
        records = [record for record in records if not record.done[:n_folds].all()]
        if not records or self.control.expired():
            return
        groups = plan_candidates(self.dataset, [record.candidate for record in records])
        n_fits = sum(int(np.count_nonzero(~record.done[:n_folds])) for record in records)
        self.progress.begin(n_fits, progress_range)
        if self.control.deadline is not None and self._search:
            # The cheapest batch shows whether there is time to do the rest in the faster way.
            batches = short_batches(groups)
            if self._seconds_per_fit is None:
                self._run(records, batches[:1], n_folds)
            needed = TIME_SAFETY_FACTOR * n_fits * (self._seconds_per_fit or 0)
            if needed > seconds_left(self.control):
                self._run(records, batches, n_folds)
        threads = (self.control.spread or self.control).threads
        self._run(records, shared_batches(self.dataset, groups, n_folds, threads), n_folds)

    def _run(self, records: list[_Record], batches: list[CandidateGroup], n_folds: int) -> None:
        """Run the missing folds of each batch, whose positions are those in `records`."""
        tasks = [task for batch in batches for task in _missing_tasks(records, batch, n_folds)]
        if not tasks or self.control.expired():
            return

        def receive(number: int, result: FoldResult | None) -> None:
            if result is None:
                return
            group, fold = tasks[number]
            own = [records[position] for position in group.positions]
            self._store(own, fold, result, range(len(own)))
            if self._journal:
                self._journal.add([record.key for record in own], fold, result)
            self._report(own)

        budget = self.control.budget
        control = replace(
            self.control,
            memory=budget - self._context.cache.budget,
            whole_memory=self.control.whole_budget,
        )
        task_bytes = max(task_memory(self.dataset, batch) for batch in batches)
        started = time.monotonic()
        control.stream(partial(_run_task, self._whole, self._context), tasks, receive, task_bytes)
        n_fits = sum(len(task.group.candidates) for task in tasks)
        self._seconds_per_fit = (time.monotonic() - started) / n_fits

    def _report(self, records: list[_Record]) -> None:
        """Count a task's fits, and show the best score among its candidates."""
        if not (self.control.progress and self._search):
            self.progress.advance(len(records))
            return
        metric = self.metrics[0]
        means = mean_of_defined(np.array([record.scores[:, 0] for record in records]))
        complete = np.array([record.converged.all() for record in records])
        self.progress.note_scores(metric, metric.direction * means, complete)
        self.progress.advance(len(records))

    @property
    def _needs_all_folds(self) -> bool:
        """Whether a fold's score can only be computed from the values of the others too."""
        return bool(self.metrics) and (self.settings.calibrates_predictions or self.pooled)

    @property
    def _judges_labels(self) -> bool:
        """Whether the ranking metric scores predicted classes."""
        return any(
            metric.task == "classification" and metric.needs == "predicted"
            for metric in self.metrics[:1]
        )

    def _results(self, records: list[_Record], n_folds: int, from_values: bool) -> list[CVResult]:
        """Summarize the first folds of each record, scoring them afresh if `from_values`."""
        if not records:
            return []
        finished = np.array([record.converged[:n_folds] for record in records])
        scores = np.array([record.scores[:n_folds] for record in records])
        training = np.array([record.training_scores[:n_folds] for record in records])
        pooled: dict[int, tuple[np.ndarray, np.ndarray]] = {}

        def score_values(index: int, _: Control) -> None:
            record = records[index]
            for repeat in range(-(-n_folds // self.folds.count)):
                assert record.values is not None
                tested = self._output(record.candidate, record.values, finished[index], repeat)
                first = repeat * self.folds.count
                if self.settings.calibrates_predictions or record.candidate.is_averaged:
                    for fold in range(min(self.folds.count, n_folds - first)):
                        mask = tested.folds == fold
                        scores[index, first + fold] = tested.score(self.dataset, self.metrics, mask)
                if repeat == 0:
                    record.one_class[:] = tested.output.is_constant
                    self._score_training_samples(record, tested, training[index])
                if self.pooled:
                    pooled[index] = pooled_scores(self.dataset, tested, self.metrics, n_folds)

        if from_values:
            is_large = len(self.dataset) >= MIN_ROWS_TO_CALIBRATE_ON_THREADS
            control = self.control if is_large else replace(self.control, jobs=1)
            valid = [index for index, record in enumerate(records) if not record.errors]
            control.map(score_values, valid, "scoring")
        scores[~finished] = np.nan
        training[~finished] = np.nan
        means, errors = mean_and_standard_error(scores.swapaxes(1, 2))
        training_means = mean_of_defined(training).tolist()
        results = []
        for index, record in enumerate(records):
            replicates = scores[index]
            if index in pooled:
                means[index], replicates = pooled[index]
                errors[index] = mean_and_standard_error(replicates.T)[1]
            note = record.errors[min(record.errors)] if record.errors else None
            failed = np.zeros(n_folds, bool)
            if note:
                failed[[fold for fold in record.errors if fold < n_folds]] = True
                means[index] = np.nan
                errors[index] = np.nan
            results.append(
                CVResult(
                    settings=record.candidate,
                    scores=scores[index],
                    mean=means[index],
                    se=errors[index],
                    replicates=replicates,
                    training=training_means[index],
                    finished=finished[index],
                    failed=failed,
                    n_rows=len(self.dataset),
                    values=record.values,
                    one_class=self._judges_labels and bool(record.one_class[:n_folds].all()),
                    note=note,
                )
            )
        return results

    def _output(
        self, candidate: Candidate, values: np.ndarray, finished: np.ndarray, repeat: int
    ) -> OutOfFold:
        """Return the output for one repeat, from the folds that are `finished` alone."""
        count = self.folds.count
        own = np.flatnonzero(finished[repeat * count : (repeat + 1) * count])
        is_usable = np.isin(self.folds.assignment[repeat], own)
        usable_values = np.where(is_usable[:, None], values[repeat].astype(float), np.nan)
        return out_of_fold_output(self.dataset, candidate, usable_values, self.folds, repeat)

    def _score_training_samples(
        self, record: _Record, tested: OutOfFold, training_scores: np.ndarray
    ) -> None:
        """Fill in the training scores of a calibrated candidate, each by its fold's own rule."""
        for fold, (values, truth) in record.training_samples.items():
            if fold in tested.postprocessors and fold < len(training_scores):
                output = tested.postprocessors[fold].apply_margins(values)
                scores = score_output(output, self.dataset.target, truth, self.metrics[:1])
                training_scores[fold] = scores[0]

    def _averaged(
        self, settings: Settings, results: Sequence[CVResult], weights: Sequence[float]
    ) -> CVResult:
        if len(results) == 1:
            return replace(results[0], settings=settings)
        n_folds = min(len(result.finished) for result in results)
        record = self._blank_record(settings, key="")
        record.converged[:n_folds] = np.all([each.finished[:n_folds] for each in results], axis=0)
        for result in results:
            record.errors |= dict.fromkeys(
                np.flatnonzero(result.failed).tolist(), result.note or ""
            )
        record.values = np.average(np.array([each.values for each in results]), 0, weights)
        return self._results([record], n_folds, from_values=bool(self.metrics))[0]


def _missing_tasks(records: list[_Record], batch: CandidateGroup, n_folds: int) -> Iterator[_Task]:
    """Yield a task for each fold that some of the batch's candidates lack."""
    missing = ~np.array([records[position].done[:n_folds] for position in batch.positions])
    for fold in np.flatnonzero(missing.any(axis=0)).tolist():
        lacking = missing[:, fold]
        yield _Task(batch if lacking.all() else batch.take(np.flatnonzero(lacking).tolist()), fold)


def named_figures(
    metrics: Sequence[Metric], means: np.ndarray, errors: np.ndarray
) -> dict[str, float]:
    """Return `METRIC` and `METRIC_se` for each metric."""
    figures = {}
    for metric, mean, error in zip(metrics, means, errors, strict=True):
        figures[metric.name] = float(mean)
        figures[f"{metric.name}_se"] = float(error)
    return figures
