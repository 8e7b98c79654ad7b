"""What the progress bar says of a search: the share done, and the best score so far."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np

from svmcli.metrics import Metric
from svmcli.tuning.journal import Holding
from svmcli.workflow.training.folds import FoldResult


class Tally:
    """Running means of the ranking metric, turned so that larger is better."""

    def __init__(self, metric: Metric, label: str) -> None:
        self._metric = metric
        self._label = label
        self._best = -np.inf
        self._lock = threading.Lock()

    def begin(
        self, held: Sequence[Holding], missing: np.ndarray, folds: int, stretch: tuple[float, float]
    ) -> None:
        """Before the fits that are `missing` (candidates, folds), with those that are `held`."""
        self._sums, self._defined, self._seen = np.zeros((3, len(missing)))
        self._folds = folds
        self._stretch = stretch
        self._leading = -np.inf
        self._due = int(missing.sum())
        self._done = 0
        for by_fold, at, places in held:
            for result in by_fold.values():
                self._count(at, result.scores[places, 0], result.converged[places])

    def add(self, at: np.ndarray, result: FoldResult) -> tuple[str, float]:
        with self._lock:
            self._count(at, result.scores[:, 0], result.converged)
            self._done += len(at)
            return self.status()

    def finish(self, merits: Iterable[float]) -> None:
        """With the final figures, since a calibrated or pooled one is no mean over the folds."""
        self._best = max([self._best, *merits])

    def status(self) -> tuple[str, float]:
        """Until some candidate has finished, the best is that on the folds so far."""
        best = self._best if np.isfinite(self._best) else self._leading
        shown = f", best {self._metric.name} {self._metric.direction * best:.4g}"
        start, end = self._stretch
        share = start + (end - start) * self._done / self._due
        return self._label + (shown if np.isfinite(best) else ""), share

    def _count(self, at: np.ndarray, scores: np.ndarray, converged: np.ndarray) -> None:
        self._sums[at] += np.where(
            converged, np.nan_to_num(self._metric.direction * scores), -np.inf
        )
        self._defined[at] += ~np.isnan(scores)
        self._seen[at] += 1
        at = at[self._defined[at] > 0]
        means = self._sums[at] / self._defined[at]
        self._leading = means.max() if len(at) else self._leading
        self._best = means[self._seen[at] == self._folds].max(initial=self._best)
