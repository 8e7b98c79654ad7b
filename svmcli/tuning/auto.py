"""The search that needs no grid.

It scores a small grid around what the data suggests, then the winner's neighbours until the winner
has none left untried, and last the points halfway to its diagonal neighbours. On large data it does
that on a sample, and carries ever fewer candidates to ever larger samples.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np

from svmcli.errors import SvmError
from svmcli.resampling import subsample
from svmcli.tuning.engine import CrossValidator, Result
from svmcli.tuning.racing import first_lap, raced
from svmcli.tuning.ranges import LogGrid
from svmcli.tuning.space import variants
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.axes import crossed
from svmcli.workflow.settings.config import Config
from svmcli.workflow.settings.declared import Settings

_FIRST_SAMPLE = 4000
_GROWTH = 4
_CARRIED = 4
_FINALISTS = 3
_ROWS_TO_TELL_APART = 15_000
# A winner that gains less than this many standard errors on the last is not worth pursuing.
_WORTHWHILE = 0.05

Rungs = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class _Climb:
    """One kernel with its other settings fixed, and the ladders to move on."""

    settings: Settings
    ladders: list[LogGrid]
    made: dict[Rungs, Settings] = field(default_factory=dict)

    def at(self, rungs: Rungs) -> Settings:
        if rungs not in self.made:
            values = {each.name: each.value(r) for each, r in zip(self.ladders, rungs, strict=True)}
            self.made[rungs] = replace(self.settings, **values)  # type: ignore[arg-type]
        return self.made[rungs]

    def near(self, rungs: Rungs, moves: Iterable[Rungs]) -> Iterator["_Point"]:
        for move in moves:
            there = tuple(rung + step for rung, step in zip(rungs, move, strict=True))
            if all(each.reaches(rung) for rung, each in zip(there, self.ladders, strict=True)):
                yield self, there


_Point = tuple[_Climb, Rungs]


def auto(engine: CrossValidator, config: Config) -> list[Result]:
    climbs = [
        _Climb(settings, variant.ladders)
        for variant in variants(config, engine, fill_in=True)
        for settings in crossed(variant.settings, variant.axes)
    ]
    judges = _on_growing_samples(engine)
    running = _climb(next(judges), climbs)
    latest = dict(running)
    for judge in judges:
        ranked = sorted(running, key=lambda point: -engine.merit(latest[point]))
        points = ranked[: _FINALISTS if judge is engine else _CARRIED]
        if points and judge is not engine:
            # More rows support a more flexible model.
            climb, rungs = points[0]
            points += climb.near(rungs, map(tuple, np.eye(len(rungs), dtype=int).tolist()))
        scored = _score(list(dict.fromkeys(points)), partial(_on_enough_folds, judge, engine))
        if not scored:
            log_info("time ran out, so the scores are from a sample")
            break
        note = f"scored on a sample, and dropped before {len(judge.dataset):,} rows"
        for point in running.keys() - scored.keys():
            latest[point] = replace(latest[point], note=latest[point].note or note)
        latest = latest | scored
        running = scored
    return list(latest.values())


def _on_growing_samples(engine: CrossValidator) -> Iterator[CrossValidator]:
    """Engines on samples of up to a third of the rows, and at last the engine itself."""
    size = _FIRST_SAMPLE
    while 3 * size <= len(engine.dataset) and engine.settings.cv != "loo":
        log_info(f"narrowing the field on a sample of {size:,} rows")
        try:
            judge = engine.on(subsample(engine.dataset.design, size, engine.settings.seed))
        except SvmError:  # The sample lacks some groups or folds, and a larger one may not.
            pass
        else:
            yield judge
        size *= _GROWTH
    yield engine


def _on_enough_folds(
    judge: CrossValidator, engine: CrossValidator, candidates: list[Settings]
) -> list[Result]:
    """With many rows a few folds tell candidates apart, and only the winner needs the rest."""
    folds = -(-_ROWS_TO_TELL_APART * judge.folds.count // len(judge.dataset))
    if judge is not engine:
        return judge.evaluate(candidates, first_lap(judge, folds))
    if engine.settings.select != "best":
        return engine.evaluate(candidates)
    return raced(engine, candidates, 0.5, folds)


def _score(
    points: list[_Point], evaluate: Callable[[list[Settings]], list[Result]]
) -> dict[_Point, Result]:
    by_identity = {id(climb.at(rungs)): (climb, rungs) for climb, rungs in points}
    results = evaluate([climb.at(rungs) for climb, rungs in points])
    return {by_identity[id(result.settings)]: result for result in results}


def _climb(engine: CrossValidator, climbs: list[_Climb]) -> dict[_Point, Result]:
    found: dict[_Point, Result] = {}
    records = dict.fromkeys(climbs, -np.inf)
    points: list[_Point] = [
        (c, rungs) for c in climbs for rungs in product(*(each.first for each in c.ladders))
    ]
    while points and not engine.control.expired():
        found |= _score(points, engine.evaluate)
        points = []
        for climb in climbs:
            own = [point for point in found if point[0] is climb]
            best = max(own, key=lambda point: engine.merit(found[point]), default=None)
            if best is None:
                continue
            merit = engine.merit(found[best])
            se = np.nan_to_num(found[best].se[0])
            if merit > records[climb] + _WORTHWHILE * se:
                records[climb] = merit
                around = climb.near(best[1], product((-1, 0, 1), repeat=len(climb.ladders)))
                points += [point for point in around if point not in found]
    if found and not engine.control.expired():
        climb, rungs = max(found, key=lambda point: engine.merit(found[point]))
        between = climb.near(rungs, product((-0.5, 0.5), repeat=len(rungs)))
        found |= _score([point for point in between if point not in found], engine.evaluate)
    return found
