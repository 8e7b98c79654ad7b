"""Metrics of how well scores order the rows: areas under the ROC and precision-recall curves."""

from collections.abc import Callable

import numpy as np

from svmcli.metrics.predictions import Predictions, mean_of_defined, ratio

# Lift is measured in this share of the rows: those with the highest scores.
LIFT_SHARE = 0.1


class ThresholdSweep:
    """Counts of one class (the events) and of the rest, as a threshold falls through the scores.

    scores: (..., n), falling. ends_run: (..., n), true where the next score is lower.
    event_weights: (..., events), in that order.
    """

    def __init__(self, rows: Predictions, code: int, weights: np.ndarray | None = None) -> None:
        assert rows.ranking is not None
        scores = rows.ranking[..., code]
        is_event = rows.truth == code
        order = np.argsort(-scores, axis=-1)
        self.scores = _gather(scores, order)
        ordered = _gather(rows.row_weights if weights is None else weights, order)
        events = np.nonzero(is_event[order])[-1].reshape(*order.shape[:-1], is_event.sum())
        self.event_weights = _gather(ordered, events)
        self._all_passed = _running(ordered)
        self._events_passed = _running(self.event_weights)
        self._events_within = _running(is_event[order]).astype(np.intp)

        # A threshold passes tied rows together: find where each event's run starts and stops.
        edge = np.ones((*order.shape[:-1], len(rows) + 1), bool)
        edge[..., 1:-1] = self.scores[..., 1:] != self.scores[..., :-1]
        self.ends_run = edge[..., 1:]
        place = np.arange(len(rows) + 1)
        starts = np.maximum.accumulate(place * edge, axis=-1)
        stops = np.minimum.accumulate(np.where(edge, place, len(rows))[..., ::-1], axis=-1)
        self._runs = _gather(starts, events), _gather(stops[..., ::-1], events + 1)

    def passed(self, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight of events, and of other rows, among the first `depths` rows."""
        hits = _gather(self._events_passed, _gather(self._events_within, depths))
        return hits, _gather(self._all_passed, depths) - hits

    def around_events(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the result of `passed` just before, and just after, each event passes."""
        return [self.passed(depths) for depths in self._runs]

    def precisions(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the precision just before and just after each event is passed.

        The curve starts at the precision of the first rows. Starting at 1 would give a constant
        score an area of over a half, however rare the events.
        """
        before, after = (ratio(hits, hits + others) for hits, others in self.around_events())
        after = np.nan_to_num(after)
        return np.where(np.isnan(before), after, before), after

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight of all events, and of all other rows: (..., 1) each."""
        return self.passed(np.array([self.scores.shape[-1]]))

    def mean(self, of_events: np.ndarray) -> np.ndarray:
        """Return the weighted mean of a value for each event."""
        return ratio((self.event_weights * of_events).sum(-1), self.event_weights.sum(-1))


def _running(values: np.ndarray) -> np.ndarray:
    """Return the sums of the first 0, 1, ... n values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def _gather(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return values[..., index] along the last axis, with the leading axes broadcast."""
    if values.ndim == 1 or index.ndim == 1:
        return values.take(index, axis=-1)
    batch = np.broadcast_shapes(values.shape[:-1], index.shape[:-1])
    values = np.broadcast_to(values, (*batch, values.shape[-1]))
    index = np.broadcast_to(index, (*batch, index.shape[-1]))
    return np.take_along_axis(values, index, axis=-1)


def roc_area(sweep: ThresholdSweep) -> np.ndarray:
    """Return the chance that an event outscores another row, with a tie counting half."""
    (_, above), (_, through) = sweep.around_events()
    _, others = sweep.totals()
    return (1 - ratio(sweep.mean(above + through), 2 * others[..., 0])).clip(0, 1)


def pr_area(sweep: ThresholdSweep) -> np.ndarray:
    """Return the area under the precision-recall curve, by the trapezoid rule."""
    before, after = sweep.precisions()
    return sweep.mean(before + after) / 2


def average_precision(sweep: ThresholdSweep) -> np.ndarray:
    return sweep.mean(sweep.precisions()[1])


def lift(sweep: ThresholdSweep) -> np.ndarray:
    """Return how many times commoner the events are among the highest scores than among all.

    Rows that tie at the cut each count in part.
    """
    before, after = (events + others for events, others in sweep.around_events())
    room = LIFT_SHARE * np.add(*sweep.totals()) - before
    inside = np.nan_to_num(ratio(room, after - before)).clip(0, 1)
    return sweep.mean(inside) / LIFT_SHARE


def over_classes(
    area: Callable[[ThresholdSweep], np.ndarray], equal_classes: bool = False
) -> Callable[[Predictions], np.ndarray]:
    """Return the metric that is the positive class's area, or else the mean over the classes.

    With `equal_classes` every class weighs the same within "the rest". The mean ROC area is then
    the mean over ordered class pairs: Hand and Till's (2001) measure, from k sorts.
    """

    def metric(rows: Predictions) -> np.ndarray:
        if rows.positive is not None:
            return area(ThresholdSweep(rows, rows.positive))
        weights = rows.row_weights
        if equal_classes:
            sizes = rows.counts.actual
            weights = weights / np.where(sizes > 0, sizes, 1)[..., rows.truth]
        areas = [area(ThresholdSweep(rows, code, weights)) for code in range(rows.n_classes)]
        return mean_of_defined(np.stack(areas, axis=-1))

    return metric
