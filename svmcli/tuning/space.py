"""The candidates that a config allows: its variants, and space-filling draws from them."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from svmcli.settings.axes import SearchAxis, crossed
from svmcli.settings.config import Config
from svmcli.settings.declared import Candidate
from svmcli.training.validation import CrossValidator
from svmcli.tuning.ranges import LogGrid, default_ranges, open_grids

DEFAULT_CANDIDATES = 20
# Of this many Latin hypercubes the most spread out is taken, unless there are too many points to
# compare each two.
HYPERCUBES_COMPARED = 50
MAX_POINTS_COMPARED = 200
# Draws from lists can coincide. This many further designs may make up the shortfall.
MAX_DESIGNS = 20


class Variant(NamedTuple):
    """One kernel and loss of a config's block, with its axes and the grids that the data gave."""

    base: Candidate
    axes: list[SearchAxis]
    grids: list[LogGrid]

    def all_axes(self) -> list[SearchAxis]:
        return [*self.axes, *(grid.axis() for grid in self.grids)]

    def at(self, axes: Sequence[SearchAxis], shares: Sequence[float]) -> Candidate:
        """Return the candidate that lies these shares of the way along the axes."""
        return self.assigned(axes, tuple(map(_value_along, axes, shares)))

    def assigned(self, axes: Sequence[SearchAxis], values: Sequence[Any]) -> Candidate:
        candidate = self.base
        for axis, value in zip(axes, values, strict=True):
            candidate = axis.assign(candidate, value)
        return candidate


def gives_grid(config: Config) -> bool:
    """Return whether the user has said which costs and gammas to try, so that none are added.

    That is so if either is an axis or is set in a block of `grid:`, or if there are other axes and
    both are fixed. An axis for another setting alone leaves cost and gamma to be searched.
    """
    blocks = config.blocks
    if any(name in block.axes for block in blocks for name in ("cost", "gamma")):
        return True
    if len(blocks) > 1 and (config.gives("cost") or config.gives("gamma")):
        return True
    has_axes = len(blocks) > 1 or bool(blocks[0].axes.keys() - {"kernel"})
    return has_axes and not any(
        open_grids(settings, set(block.places))
        for block in blocks
        for settings, _ in block.variants()
    )


def variants(config: Config, validator: CrossValidator, fill_in: bool) -> Iterator[Variant]:
    """Yield a config's variants. With `fill_in`, open settings get ranges from the data."""
    for block in config.blocks:
        for settings, axes in block.variants():
            if fill_in:
                grids, lists = default_ranges(validator, settings, set(block.places))
                yield Variant(settings.candidate, [*axes, *lists], grids)
            else:
                yield Variant(settings.candidate, axes, [])


def _value_along(axis: SearchAxis, share: float) -> Any:
    """Return the value that lies this share of the way along an axis."""
    if axis.span is None:
        return axis.values[min(int(share * len(axis.values)), len(axis.values) - 1)]
    low, high, log, whole = axis.span
    value = low * (high / low) ** share if log else low + (high - low) * share
    return round(value) if whole else min(max(float(f"{value:.4g}"), low), high)


def all_if_at_most(choices: Sequence[Variant], count: int) -> list[Candidate]:
    """Return every candidate, if the axes are lists that make no more than `count`; else none."""
    axes = [variant.all_axes() for variant in choices]
    size = sum(prod(len(axis.values) for axis in own) for own in axes)
    if size > count or any(axis.span for own in axes for axis in own):
        return []
    pairs = zip(choices, axes, strict=True)
    return [each for variant, own in pairs for each in crossed(variant.base, own)]


def space_filling(choices: Sequence[Variant], count: int, seed: int) -> list[Candidate]:
    """Return `count` distinct candidates if there are so many, shared evenly by the variants."""
    everything = all_if_at_most(choices, count)
    if everything:
        return everything
    random = np.random.default_rng(seed)
    axes = [variant.all_axes() for variant in choices]
    drawn: dict[tuple[int, tuple[Any, ...]], None] = {}
    for design in range(MAX_DESIGNS):
        # The first designs draw only what is missing, which keeps the points evenly spread.
        wanted = count - len(drawn) if design < MAX_DESIGNS // 2 else count
        for turn, share in enumerate(np.array_split(np.arange(wanted), len(choices))):
            index = (turn + design) % len(choices)
            for point in _latin_hypercube(len(share), len(axes[index]), random).tolist():
                drawn[index, tuple(map(_value_along, axes[index], point))] = None
        if len(drawn) >= count:
            break
    return [choices[index].assigned(axes[index], values) for index, values in list(drawn)[:count]]


def _latin_hypercube(count: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """Return points (count, dimensions): of several hypercubes, that with no two points close.

    SciPy has this design too, but importing `scipy.stats` takes longer than a small search.
    """
    centers = np.tile((np.arange(count) + 0.5)[:, None], (1, dimensions))
    if not 2 < count <= MAX_POINTS_COMPARED:
        shuffled = random.permuted(centers, axis=0)
        return (shuffled + random.uniform(-0.5, 0.5, centers.shape)) / count
    designs = random.permuted(np.tile(centers / count, (HYPERCUBES_COMPARED, 1, 1)), axis=1)
    first, second = np.triu_indices(count, 1)
    closest = np.square(designs[:, first] - designs[:, second]).sum(axis=2).min(axis=1)
    return designs[closest.argmax()]
