"""The automatic search on a small table: encoding, column weights, kernel, loss and target.

It starts from the model that suits most tables: warps, learned column weights, the Matérn kernel
and the squared loss. Learning the weights gives gamma and the cost too, so such a candidate needs
no grid. The search then changes one choice at a time, and keeps a change that scores better.
Equally weighted columns under a curved and a linear kernel run beside them. All this is judged on
the first few folds, and only finalists are scored on every fold.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.runtime.log import counted, log_info
from svmcli.settings.config import Config
from svmcli.settings.declared import Candidate
from svmcli.solver.heuristics import MAX_CHOLESKY_ROWS
from svmcli.svm.heuristics import MIN_BUDGET
from svmcli.training.batching import task_memory
from svmcli.training.candidates import plan_candidates
from svmcli.training.results import ONE_CLASS_SCORE, CVResult
from svmcli.training.validation import CrossValidator
from svmcli.tuning.choices import changed, may_choose, plain_candidate, target_transforms
from svmcli.tuning.choosing import model_kind
from svmcli.tuning.lattice import Lattice, hill_climb
from svmcli.tuning.ranges import default_ranges

# Choices are compared on the first folds that test this many rows, and on two at least.
SCREENING_TEST_ROWS = 1000
# So many are then scored on every fold, since a lead on the first folds may be luck.
FINALISTS = 2
# Ramps have a dozen weights for each number, so they are not learned for more numbers than this.
MAX_RAMPED_COLUMNS = 100
# These counts of whitened components are tried if there are more numbers than that, and the median
# number is correlated this strongly with another, as in a spectrum.
WHITENED_COMPONENTS = (10, 15, 20)
MIN_CORRELATION_TO_WHITEN = 0.95
# Rows and columns that are enough to judge the numbers by.
SAMPLED_ROWS = 1000
MAX_CORRELATED_COLUMNS = 2000

_PLAIN_NUMBERS = {"ramps": False, "warps": False}


def suits_exact_model(validator: CrossValidator, config: Config) -> bool:
    """Return whether a least-squares SVM of all rows is quick, and within `--memory`."""
    settings = config.settings
    dataset = validator.dataset
    if settings.local or len(dataset) > MAX_CHOLESKY_ROWS:
        return False
    if not settings.memory:
        return True
    (group,) = plan_candidates(dataset, [settings.with_candidate(_first(config, dataset))])
    return task_memory(dataset, group) <= max(settings.memory, MIN_BUDGET)


def select_model(validator: CrossValidator, config: Config) -> list[CVResult]:
    """Screen the choices that the config leaves open, and score the finalists on every fold."""
    screening = _Screening(validator, config)
    screening.try_choices()
    final = screening.final_results()
    results = screening.results
    extent = counted(screening.n_folds, "fold")
    if not final:
        log_info(f"time ran out, so the scores are from {extent}")
    elif screening.n_folds < len(validator.folds) and not validator.folds.is_one_split:
        results = {key: each.barred(f"dropped after {extent}") for key, each in results.items()}
    return list((results | final).values())


def _first(config: Config, dataset: Dataset) -> Candidate:
    """Return the candidate that suits most tables."""
    choices = {"kernel": "matern", "loss": "squared", "column_weights": True}
    bends = 0 < len(_numbers(dataset)) <= MAX_RAMPED_COLUMNS and may_choose(config, "ramps")
    first = changed(config, plain_candidate(config), warps=bends, **choices)
    return changed(config, first, ramps=bends and not first.warps)


def _numbers(dataset: Dataset) -> np.ndarray:
    """Return (columns, some rows) of the numeric columns that have over two values."""
    numbers = dataset.columns.numbers[:, :: max(1, len(dataset) // SAMPLED_ROWS)]
    return numbers[(np.diff(np.sort(numbers, axis=1), axis=1) > 0).sum(axis=1) > 1]


def _are_correlated(numbers: np.ndarray) -> bool:
    if len(numbers) <= max(WHITENED_COMPONENTS):
        return False
    numbers = numbers[:MAX_CORRELATED_COLUMNS]
    with np.errstate(all="ignore"):
        centered = np.nan_to_num(numbers - np.nanmean(numbers, axis=1, keepdims=True))
        correlations = np.abs(np.corrcoef(centered))
    np.fill_diagonal(correlations, 0)
    return bool(np.median(correlations.max(axis=1)) > MIN_CORRELATION_TO_WHITEN)


@dataclass(eq=False)
class _Screening:
    """A comparison of candidates on the first folds."""

    validator: CrossValidator
    config: Config
    results: dict[Candidate, CVResult] = field(default_factory=dict)

    @property
    def n_folds(self) -> int:
        """The folds to judge on. Forward in time it is all, since the first have few rows."""
        folds = self.validator.folds
        needed = math.ceil(SCREENING_TEST_ROWS * folds.count / len(self.validator.dataset))
        return folds.count if folds.forward or needed >= folds.count - 1 else max(needed, 2)

    def try_choices(self) -> None:
        """Try the choices in turn, each on the best candidate so far."""
        config = self.config
        dataset = self.validator.dataset
        plain = plain_candidate(config)
        if self.validator.control.deadline is not None:
            self._score([plain])  # It is quick, so that there is a model however short the time.
        best = _first(config, dataset)
        transforms = target_transforms(config, dataset)
        best = self._best([replace(best, target_transform=each) for each in transforms])
        if _are_correlated(_numbers(dataset)):
            whitened = [{"whiten": count, **_PLAIN_NUMBERS} for count in WHITENED_COMPONENTS]
            best = self._better(best, *whitened)
        # From rough to smooth, the kernels are laplace, matern and rbf, and a number enters with a
        # warp, with ramps or as it is. The first step shows in which direction to take the second.
        smoother: dict[str, Any] = {"kernel": "rbf"}
        if best.warps and may_choose(config, "warps"):
            smoother |= {"warps": False, "ramps": True}
        best = self._better(best, smoother, {"loss": "hinge"})
        is_rough = best.kernel == "matern" and may_choose(config, "kernel")
        best = self._better(best, {"kernel": "laplace"} if is_rough else _PLAIN_NUMBERS)
        if may_choose(config, "column_weights"):
            plain = replace(plain, target_transform=best.target_transform, whiten=best.whiten)
            linear = changed(config, plain, kernel="linear", loss="squared")
            for candidate in [plain, linear] if linear.kernel == "linear" else [plain]:
                self._climb(candidate)

    def final_results(self) -> dict[Candidate, CVResult]:
        """Score the finalists on every fold. If none of them can win, try the next best in turn.

        A finalist is the best candidate of its kind. Every kind has one if a simpler model or an
        average may win.
        """
        by_kind: dict[Candidate, Candidate] = {}
        for result in sorted(self.results.values(), key=lambda result: -result.score):
            by_kind.setdefault(model_kind(result.candidate), result.candidate)
        best_first = list(by_kind.values())
        count = FINALISTS if self.config.settings.only_best_counts else len(best_first)
        final = self.validator.cross_validate(best_first[:count])
        for candidate in best_first[count:]:
            if self.validator.control.expired() or any(
                each.score > ONE_CLASS_SCORE for each in final
            ):
                break
            final += self.validator.cross_validate([candidate])
        return _by_candidate(final)

    def _better(self, best: Candidate, *changes: dict[str, Any]) -> Candidate:
        """Score a candidate and each change to it, and return the winner."""
        return self._best([best, *(changed(self.config, best, **change) for change in changes)])

    def _best(self, candidates: list[Candidate]) -> Candidate:
        """Return the best of the candidates. A lone one is scored later, beside its rivals."""
        results = self._score(candidates) if len(candidates) > 1 else []
        return max(results, key=lambda each: each.score).candidate if results else candidates[0]

    def _score(self, candidates: list[Candidate]) -> list[CVResult]:
        """Return the candidates' results, without those that the deadline cut short."""
        new = [each for each in candidates if each not in self.results]
        self.results |= _by_candidate(self.validator.cross_validate(new, self.n_folds))
        return [self.results[each] for each in candidates if each in self.results]

    def _climb(self, candidate: Candidate) -> None:
        """Score a candidate's first grid of cost and gamma, and climb on if it leads."""
        if self.validator.control.expired():
            return
        settings = self.config.settings.with_candidate(candidate)
        lattice = Lattice(candidate, default_ranges(self.validator, settings, set())[0])
        to_beat = max((result.score for result in self.results.values()), default=-np.inf)
        first = [lattice.candidate(point.exponents) for point in lattice.first_points()]
        if any(result.score > to_beat for result in self._score(first)):
            climbed = hill_climb(self.validator, [lattice], self.n_folds)
            self.results |= _by_candidate(climbed.values())


def _by_candidate(results: Iterable[CVResult]) -> dict[Candidate, CVResult]:
    return {result.candidate: result for result in results}
