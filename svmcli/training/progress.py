"""Tell the user how far a cross-validation has come, and early on, if it will take long."""

import threading
import time
from collections.abc import Iterable

import numpy as np

from svmcli.metrics import Metric
from svmcli.runtime.control import Control
from svmcli.runtime.log import counted, duration, info_enabled, log_info

# Work that takes longer than this gets an estimate of its time.
LONG_SECONDS = 20
# Finished tasks are watched for this long before their pace is extrapolated.
SECONDS_TO_WATCH = 2


def seconds_left(control: Control) -> float:
    return np.inf if control.deadline is None else control.deadline - time.monotonic()


class Progress:
    """Counts the fits of one validator. Tasks on several threads may report to it.

    Scores are those of the ranking metric, signed so that larger is better.
    """

    def __init__(self, control: Control, label: str) -> None:
        self._control = control
        self._label = label
        self._lock = threading.Lock()
        self._metric: Metric | None = None
        self._best_complete = -np.inf
        self._best_partial = -np.inf
        self._announced = False
        self._fits_due = 0
        self._fits_done = 0
        self._range = (0.0, 1.0)
        self._first_report: tuple[float, int] | None = None

    def begin(self, n_fits: int, progress_range: tuple[float, float]) -> None:
        """Start a round of `n_fits` fits, which fills this part of the progress bar."""
        self._fits_due = n_fits
        self._fits_done = 0
        self._range = progress_range
        self._first_report = None
        self._show()

    def advance(self, n_fits: int) -> None:
        with self._lock:
            self._fits_done += n_fits
            self._extrapolate()
            self._show()

    def note_scores(self, metric: Metric, scores: np.ndarray, complete: np.ndarray) -> None:
        """Take the mean scores of some candidates, of which the `complete` have all their folds."""
        defined = ~np.isnan(scores)
        with self._lock:
            self._metric = metric
            self._best_complete = scores[defined & complete].max(initial=self._best_complete)
            if defined.any():
                self._best_partial = scores[defined].max()

    def note_final_scores(self, scores: Iterable[float]) -> None:
        """Take the scores of finished candidates. Calibrated ones are known only at this point."""
        self._best_complete = max([self._best_complete, *scores])

    def wants_estimate(self) -> bool:
        return not self._announced and info_enabled() and seconds_left(self._control) > LONG_SECONDS

    def announce(self, seconds: float) -> None:
        """Tell the user, once, that the current round will take this long."""
        self._announced = True
        fits = counted(self._fits_due, "fit")
        log_info(
            f"{self._label} will take roughly {duration(seconds)}, for {fits} "
            "(--time-limit cuts it short)"
        )

    def _extrapolate(self) -> None:
        """Announce a long round from its pace. The first task is not timed: it may compile code."""
        if self._first_report is None:
            self._first_report = (time.monotonic(), self._fits_done)
            return
        first_time, first_fits = self._first_report
        elapsed = time.monotonic() - first_time
        if elapsed >= SECONDS_TO_WATCH and self.wants_estimate():
            seconds = elapsed * self._fits_due / (self._fits_done - first_fits)
            if seconds > LONG_SECONDS:
                self.announce(seconds)

    def _show(self) -> None:
        label = self._label
        best = self._best_complete if np.isfinite(self._best_complete) else self._best_partial
        if self._metric is not None and np.isfinite(best):
            label += f", best {self._metric.name} {self._metric.direction * best:.4g}"
        start, end = self._range
        self._control.report(label, start + (end - start) * self._fits_done / self._fits_due)
