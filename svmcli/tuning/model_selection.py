"""The automatic search for a whole model: its encoding, column weights, kernel, loss and target.

It starts from the model that suits most tables: ramps, learned column weights, the Matérn kernel
and the squared loss. Learning the weights gives gamma and the cost too, so such a candidate needs
no grid. The search then changes one choice at a time, and keeps a change that scores better.
Equally weighted columns under a curved and a linear kernel run beside them. All this is judged on
the first few folds, of a sample if the table is large, and only finalists are scored on every fold.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.runtime.log import counted, log_info
from svmcli.settings.applicability import kernel_of, loss_of
from svmcli.settings.config import Config
from svmcli.solver.heuristics import MAX_CHOLESKY_ROWS
from svmcli.training.batching import FEATURES_PER_RAMPED_COLUMN, RECIPE_BYTES_PER_CELL
from svmcli.training.candidates import Candidate, candidate_key
from svmcli.training.validation import ONE_CLASS_SCORE, CrossValidator, CVResult
from svmcli.tuning.choosing import model_kind
from svmcli.tuning.lattice import Lattice, hill_climb
from svmcli.tuning.ranges import default_ranges

# Choices are compared on the first folds that test this many rows. They take two folds at least,
# unless one alone tests far more rows and needs no other to calibrate it.
SCREENING_TEST_ROWS = 1000
MIN_TEST_ROWS_OF_ONE_FOLD = 5000
# With the squared loss every row is a support vector, and the time grows with the cube of the rows.
# Beyond MAX_CHOLESKY_ROWS the choices are made on a sample, from which a few candidates go on.
SAMPLE_ROWS = 4000
MAX_FINALISTS_ON_MANY_ROWS = 4
# The rank of the model that keeps the squared loss on many rows. It needs under 200 MB.
LOW_RANK = 1200
# With more classes, that model takes longest and rarely wins: all pairs share its landmarks.
MAX_LOW_RANK_CLASSES = 3
# Ramps make many features of a number, so they are not tried on more numbers than this.
MAX_RAMPED_COLUMNS = 100
# A logarithm is tried if the target's skewness is above this.
MIN_SKEWNESS_FOR_LOG = 0.5
# Rows that are enough to tell a 0/1 column from a number.
ROWS_TO_COUNT_VALUES = 1000


def select_model(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Screen the choices that the config leaves open, and score the finalists on every fold."""
    screening = _Screening(_screening_validator(validator), validator, config)
    screening.try_choices()
    results: dict[str, CVResult] = {}
    if screening.validator is not validator:
        results = screening.dropped()
        if_time_runs_out = _quick_to_refit(screening)
        candidates = _for_many_rows(screening)
        screening = _Screening(validator, validator, config)  # This frees the sample's cache.
        if not screening.score(candidates):
            log_info("time ran out, so the scores are from a sample")
            return if_time_runs_out
    final = screening.final_results()
    if final:
        results |= screening.dropped() | final
    elif screening.results:
        log_info(f"time ran out, so the scores are from {screening.extent}")
        results |= screening.results
    return list(results.values())


def _quick_to_refit(sample: "_Screening") -> list[CVResult]:
    """Return a sample's results such that only a hinge loss can win, if there is one."""
    hinge = {key: each for key, each in sample.results.items() if loss_of(each.settings) == "hinge"}
    return list((sample.dropped() | hinge if hinge else sample.results).values())


def _for_many_rows(sample: "_Screening") -> list[Candidate]:
    """Return the candidates that go on from a sample, in forms that are quick on all rows.

    Ramps and rough kernels gain from more rows, so the best candidate with both always goes on,
    and alone unless the sample's winner leads it clearly or several may win.
    Unless each pair of classes is small, the squared loss gives way to the hinge loss and to a
    low-rank model.
    """
    ramped = [each for each in sample.best_of_each_kind() if each.ramps]
    ramped.sort(key=lambda each: each.kernel == "rbf")
    finalists = sample.finalists()[:MAX_FINALISTS_ON_MANY_ROWS]
    if len(finalists) == 1 and ramped and not sample.leads_clearly(finalists[0], ramped[0]):
        finalists = []
    candidates = [*finalists, *ramped[:1]]
    dataset = sample.whole.dataset
    largest_problem = len(dataset)
    if dataset.target.task == "classification":
        largest_problem = int(np.sort(np.bincount(dataset.y))[-2:].sum())
    if largest_problem <= MAX_CHOLESKY_ROWS or not sample.may_choose("loss"):
        return candidates
    quick = [
        each if each.kernel == "linear" else replace(each, loss="hinge") for each in candidates
    ]
    if len(dataset.target.labels) > MAX_LOW_RANK_CLASSES:
        return quick
    return quick + [replace(each, loss="squared", approximate=LOW_RANK) for each in ramped[:1]]


def _screening_validator(validator: CrossValidator) -> CrossValidator:
    """Return the validator itself, or one for a sample if the squared loss would be too slow."""
    if len(validator.dataset) <= MAX_CHOLESKY_ROWS:
        return validator
    size = SAMPLE_ROWS
    while size < len(validator.dataset):
        if sample := validator.on_sample(size):
            return sample
        size *= 2
    return validator


def _has_room_for_ramps(validator: CrossValidator) -> bool:
    """Return whether there are numbers to make ramps of, and few enough for time and memory."""
    columns = validator.dataset.columns
    step = max(1, len(columns) // ROWS_TO_COUNT_VALUES)
    ordered = np.sort(columns.numbers[:, ::step], axis=1)
    n_ramped = int(np.count_nonzero((np.diff(ordered, axis=1) > 0).sum(axis=1) > 1))
    needed = RECIPE_BYTES_PER_CELL * FEATURES_PER_RAMPED_COLUMN * n_ramped * len(columns)
    return 0 < n_ramped <= MAX_RAMPED_COLUMNS and needed <= validator.control.whole_budget


def _is_skewed(dataset: Dataset) -> bool:
    """Return whether the target is a quantity with a long upper tail, which has a logarithm."""
    y = dataset.y
    if dataset.target.task != "regression" or y.min() < 0 or y.min() == y.max():
        return False
    deviations = y / y.max() - (y / y.max()).mean()
    return bool((deviations**3).mean() > MIN_SKEWNESS_FOR_LOG * deviations.std() ** 3)


@dataclass(eq=False)
class _Screening:
    """A comparison of candidates on the first folds.

    validator: for the rows that they are compared on. whole: for all rows of the search.
    results: by each candidate's key.
    """

    validator: CrossValidator
    whole: CrossValidator
    config: Config
    results: dict[str, CVResult] = field(default_factory=dict)

    @property
    def n_folds(self) -> int:
        """The folds to judge on: all of a sample's, and all in time, whose first have few rows."""
        folds = self.validator.folds
        test_rows = len(self.validator.dataset) / folds.count
        needed = math.ceil(SCREENING_TEST_ROWS / test_rows)
        if self.validator is not self.whole or folds.forward or needed >= folds.count - 1:
            return folds.count
        needs_two = self.validator.settings.calibrates_predictions or self.validator.pooled
        return max(needed, 2 if needs_two or test_rows < MIN_TEST_ROWS_OF_ONE_FOLD else 1)

    @property
    def extent(self) -> str:
        """What the candidates are compared on, for a message."""
        of_sample = "" if self.validator is self.whole else " of a sample"
        return counted(self.n_folds, "fold") + of_sample

    def may_choose(self, name: str) -> bool:
        """Return whether the user left a setting open. Some settings imply a loss."""
        implying = ("epsilon", "quantile") if name == "loss" else ()
        return not any(map(self.config.gives, (name, *implying)))

    def try_choices(self) -> None:
        """Try the choices in turn, each on the best candidate so far."""
        plain = replace(self.config.settings, kernel=kernel_of(self.config.settings))
        ramps = _has_room_for_ramps(self.whole)
        best = self._changed(
            plain, kernel="matern", loss="squared", ramps=ramps, column_weights=True
        )
        if _is_skewed(self.validator.dataset):
            best = self._better(best, {"target_transform": "log"})
        best = self._better(best, {"kernel": "rbf"}, {"ramps": False}, {"loss": "hinge"})
        if best.kernel == "matern":  # Laplace's is rougher still, so it can win only here.
            best = self._better(best, {"kernel": "laplace"})
        if self.may_choose("column_weights"):
            plain = replace(plain, target_transform=best.target_transform)
            linear = self._changed(plain, kernel="linear", loss="squared")
            self._climb([plain, linear] if linear.kernel == "linear" else [plain])

    def best_of_each_kind(self) -> list[Candidate]:
        """Return the candidates best first, with only the best cost and gamma of each model."""
        ranked = sorted(self.results.values(), key=lambda result: -self.validator.score(result))
        by_kind: dict[str, Candidate] = {}
        for result in ranked:
            by_kind.setdefault(model_kind(result.settings), result.settings)
        return list(by_kind.values())

    def finalists(self) -> list[Candidate]:
        """Return the best candidate, or several if a simpler one or an average may win."""
        settings = self.config.settings
        is_one = settings.members == 1 and settings.select == "best"
        return self.best_of_each_kind()[: 1 if is_one else None]

    def leads_clearly(self, first: Candidate, second: Candidate) -> bool:
        """Return whether the first scores better by more than its standard error."""
        leader = self.results[candidate_key(first)]
        lead = self.validator.score(leader) - self.validator.score(
            self.results[candidate_key(second)]
        )
        return not lead <= leader.se[0]

    def final_results(self) -> dict[str, CVResult]:
        """Score the finalists on every fold. If none of them can win, try the next best in turn."""
        finalists = self.finalists()
        final = self.whole.cross_validate(finalists)
        for candidate in self.best_of_each_kind()[len(finalists) :]:
            if any(self.whole.score(result) > ONE_CLASS_SCORE for result in final):
                break
            final += self.whole.cross_validate([candidate])
        return _by_key(final)

    def dropped(self) -> dict[str, CVResult]:
        """Return the results, each barred from winning by a note unless it had all the data."""
        if self.validator is self.whole and self.n_folds == len(self.whole.folds):
            return self.results
        note = f"dropped after {self.extent}"
        return {key: replace(each, note=each.note or note) for key, each in self.results.items()}

    def _changed(self, candidate: Candidate, **choices: Any) -> Candidate:
        """Return the candidate with those of these choices that the user left open."""
        return replace(candidate, **{n: v for n, v in choices.items() if self.may_choose(n)})

    def _better(self, best: Candidate, *changes: dict[str, Any]) -> Candidate:
        """Score a candidate and each change to it, and return the winner."""
        results = self.score([best, *(self._changed(best, **change) for change in changes)])
        return max(results, key=self.validator.score).settings if results else best

    def score(self, candidates: list[Candidate]) -> list[CVResult]:
        """Return the candidates' results, without those that the deadline cut short."""
        new = [each for each in candidates if candidate_key(each) not in self.results]
        self.results |= _by_key(self.validator.cross_validate(new, self.n_folds))
        keys = map(candidate_key, candidates)
        return [self.results[key] for key in keys if key in self.results]

    def _climb(self, candidates: list[Candidate]) -> None:
        """Score each candidate's first grid of cost and gamma, and climb on one that leads."""
        for candidate in candidates:
            if self.validator.control.expired():
                return
            lattice = Lattice(candidate, default_ranges(self.validator, candidate, set())[0])
            to_beat = max(map(self.validator.score, self.results.values()), default=-np.inf)
            first = [lattice.candidate(point.exponents) for point in lattice.first_points()]
            if any(self.validator.score(result) > to_beat for result in self.score(first)):
                climbed = hill_climb(self.validator, [lattice], self.n_folds)
                self.results |= _by_key(climbed.values())


def _by_key(results: Iterable[CVResult]) -> dict[str, CVResult]:
    return {candidate_key(result.settings): result for result in results}
