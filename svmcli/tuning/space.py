"""The candidates that a config allows: its variants, and space-filling draws from them."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from svmcli.tuning.engine import CrossValidator
from svmcli.tuning.ranges import LogGrid, default_ranges
from svmcli.workflow.settings.axes import SearchAxis, crossed
from svmcli.workflow.settings.config import Config
from svmcli.workflow.settings.declared import Settings

DEFAULT_CANDIDATES = 20
_DESIGNS = 50
_LARGEST_COMPARED = 200
_DRAWS = 20


class Variant(NamedTuple):
    """One kernel of one block, with the axes to search and the ladders that the data gave."""

    settings: Settings
    axes: list[SearchAxis]
    ladders: list[LogGrid]

    def every_axis(self) -> list[SearchAxis]:
        return [*self.axes, *(ladder.axis() for ladder in self.ladders)]

    def at(self, axes: Sequence[SearchAxis], shares: Sequence[float]) -> Settings:
        """The candidate that lies these shares of the way along the axes."""
        return self.assigned(axes, tuple(map(_along, axes, shares)))

    def assigned(self, axes: Sequence[SearchAxis], values: Sequence[Any]) -> Settings:
        settings = self.settings
        for axis, value in zip(axes, values, strict=True):
            settings = axis.assign(settings, value)
        return settings


def has_axes(config: Config) -> bool:
    """Whether the user said what to try. A list of kernels alone leaves their ranges open."""
    blocks = config.blocks
    return len(blocks) > 1 or bool(blocks[0].axes.keys() - {"kernel"})


def variants(config: Config, engine: CrossValidator, fill_in: bool) -> Iterator[Variant]:
    """With `fill_in`, settings that the user left alone get ranges from the data."""
    for block in config.blocks:
        for settings, axes in block.variants():
            ladders, lists = (
                default_ranges(engine.dataset, settings, set(block.places), engine.control)
                if fill_in
                else ([], [])
            )
            yield Variant(settings, [*axes, *lists], ladders)


def _along(axis: SearchAxis, share: float) -> Any:
    if axis.span is None:
        return axis.values[min(int(share * len(axis.values)), len(axis.values) - 1)]
    low, high, log, whole = axis.span
    value = low * (high / low) ** share if log else low + (high - low) * share
    return round(value) if whole else min(max(float(f"{value:.4g}"), low), high)


def whole_if_at_most(choices: Sequence[Variant], count: int) -> list[Settings]:
    """Every candidate, if the axes are lists that make no more than `count`; else none."""
    axes = [variant.every_axis() for variant in choices]
    size = sum(prod(len(axis.values) for axis in each) for each in axes)
    if size > count or any(axis.span for each in axes for axis in each):
        return []
    pairs = zip(choices, axes, strict=True)
    return [settings for variant, each in pairs for settings in crossed(variant.settings, each)]


def space_filling(choices: Sequence[Variant], count: int, seed: int) -> list[Settings]:
    """`count` distinct candidates if there are so many, shared evenly between the variants."""
    if whole := whole_if_at_most(choices, count):
        return whole
    random = np.random.default_rng(seed)
    found = dict[tuple[int, tuple[Any, ...]], None]()
    axes = [variant.every_axis() for variant in choices]
    # On lists draws coincide, so further designs make up the shortfall.
    for draw in range(_DRAWS):
        wanted = count - len(found) if draw < _DRAWS // 2 else count
        for turn, share in enumerate(np.array_split(np.arange(wanted), len(choices))):
            number = (turn + draw) % len(choices)
            for point in _hypercube(len(share), len(axes[number]), random).tolist():
                found[number, tuple(map(_along, axes[number], point))] = None
        if len(found) >= count:
            break
    return [choices[number].assigned(axes[number], values) for number, values in [*found][:count]]


def _hypercube(count: int, dimensions: int, random: np.random.Generator) -> np.ndarray:
    """Of several Latin hypercubes, the one whose two closest points lie farthest apart."""
    levels = np.tile((np.arange(count) + 0.5)[:, None], (1, dimensions))
    if not 2 < count <= _LARGEST_COMPARED:
        return (random.permuted(levels, axis=0) + random.uniform(-0.5, 0.5, levels.shape)) / count
    designs = random.permuted(np.tile(levels / count, (_DESIGNS, 1, 1)), axis=1)
    first, second = np.triu_indices(count, 1)
    closest = np.square(designs[:, first] - designs[:, second]).sum(axis=2).min(axis=1)
    return designs[closest.argmax()]
