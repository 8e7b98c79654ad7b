"""Metrics of how well scores order the rows: areas under the ROC and precision-recall curves."""

from collections.abc import Callable

import numpy as np

from svmcli.metrics.predictions import Predictions, mean_of_defined, ratio


class Sweep:
    """One class against the rest, with the rows in falling order of its score: (..., n) arrays.

    A threshold passes tied rows together, so each row has two running totals: of the rows that
    score higher, and of those that score at least as high.
    """

    def __init__(self, rows: Predictions, code: int, weights: np.ndarray | None = None) -> None:
        assert rows.ranking is not None
        scores = rows.ranking[..., code]
        order = np.argsort(-scores, axis=-1)
        self.scores = _gather(scores, order)
        self.weights = _gather(rows.row_weights if weights is None else weights, order)
        self.events = self.weights * (rows.truth[order] == code)

        # Where each row's run of equal scores starts, and where it stops.
        edge = np.ones((*order.shape[:-1], len(rows) + 1), bool)
        edge[..., 1:-1] = self.scores[..., 1:] != self.scores[..., :-1]
        place = np.arange(len(rows) + 1)
        self.ends_run = edge[..., 1:]
        self._start = np.maximum.accumulate(place * edge, axis=-1)[..., :-1]
        backwards = np.where(edge, place, len(rows))[..., :0:-1]
        self._stop = np.minimum.accumulate(backwards, axis=-1)[..., ::-1]

    def totals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the sum of `values` above its score, and at or above its score."""
        running = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values, axis=-1, out=running[..., 1:])
        if self.ends_run.all():
            return running[..., :-1], running[..., 1:]
        return _gather(running, self._start), _gather(running, self._stop)

    def precisions(self) -> tuple[np.ndarray, np.ndarray]:
        """The precision just before and just after each row is passed; 1 while none is."""
        before, after = (
            np.divide(events, called, out=np.ones(events.shape), where=called > 0)
            for events, called in zip(
                self.totals(self.events), self.totals(self.weights), strict=True
            )
        )
        return before, after


def _gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """values[..., index] along the last axis, with the leading axes broadcast."""
    if values.ndim == 1 or index.ndim == 1:
        return values.take(index, axis=-1)
    batch = np.broadcast_shapes(values.shape[:-1], index.shape[:-1])
    values, index = (np.broadcast_to(a, (*batch, a.shape[-1])) for a in (values, index))
    return np.take_along_axis(values, index, axis=-1)


def _mean_over(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return ratio(np.einsum("...n,...n->...", weights, values), weights.sum(-1))


def roc_area(sweep: Sweep) -> np.ndarray:
    """The chance that an event outscores another row, with a tie counting half."""
    above, through = sweep.totals(sweep.events)
    outscored_by = _mean_over(sweep.weights - sweep.events, above + through) / 2
    return np.minimum(ratio(outscored_by, sweep.events.sum(-1)), 1)


def pr_area(sweep: Sweep) -> np.ndarray:
    """Trapezoids under the precision-recall curve, from recall 0 and precision 1."""
    before, after = sweep.precisions()
    return _mean_over(sweep.events, before + after) / 2


def average_precision(sweep: Sweep) -> np.ndarray:
    return _mean_over(sweep.events, sweep.precisions()[1])


def over_classes(
    area: Callable[[Sweep], np.ndarray], equal_classes: bool = False
) -> Callable[[Predictions], np.ndarray]:
    """The metric that is the positive class's area, or else the mean over the classes.

    With `equal_classes` every class weighs the same within "the rest". The mean ROC area is then
    the mean over ordered class pairs: Hand and Till's (2001) measure, from k sorts.
    """

    def metric(rows: Predictions) -> np.ndarray:
        if rows.positive is not None:
            return area(Sweep(rows, rows.positive))
        weights = rows.row_weights
        if equal_classes:
            sizes = rows.counts.actual
            weights = weights / np.where(sizes > 0, sizes, 1)[..., rows.truth]
        areas = [area(Sweep(rows, code, weights)) for code in range(rows.n_classes)]
        return mean_of_defined(np.stack(areas, axis=-1))

    return metric
