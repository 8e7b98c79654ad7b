"""The parts of a chart, as data. `images` draws them as images, and `terminal` as text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from svmcli.files.writing import printable

# Okabe and Ito's color-blind-safe set, with its yellow darkened to show on white. Markers and
# dashes differ too, so color is never alone.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#6B5B00")
INK = "#222222"
GREY = "#A6A6A6"
# A longer name would squeeze the plot itself out of its picture.
MAX_NAME_CHARACTERS = 60


def color(group: int | None) -> str:
    """Return the color of a `Series.group`."""
    if group is None:
        return INK
    return GREY if group < 0 else COLORS[group % len(COLORS)]


def display_name(name: object, most: int = MAX_NAME_CHARACTERS) -> str:
    """Return a user's text as typed, on one line. A very long one loses its middle."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


@dataclass(frozen=True)
class Axis:
    """One axis of a panel.

    ticks: names for the positions 0, 1, 2, ... of a categorical axis.
    whole: whether to mark whole numbers only.
    """

    label: str
    log: bool = False
    limits: tuple[float, float] | None = None
    ticks: Sequence[str] = ()
    whole: bool = False


@dataclass(frozen=True, eq=False)
class Series:
    """Points, or a line through them.

    group: chooses the color and the marker; None is black, and -1 is grey for the background.
    style: `joined` is points on a line; `rings` go around points that are already drawn.
    errors: half the length of each error bar.
    """

    x: Any
    y: Any
    label: str
    style: Literal["line", "dashed", "points", "hollow", "joined", "rings"] = "line"
    group: int | None = None
    errors: Any = None


@dataclass(frozen=True, eq=False)
class Band:
    """A shaded area between two curves."""

    x: np.ndarray
    low: np.ndarray
    high: np.ndarray
    label: str


@dataclass(frozen=True, eq=False)
class Regions:
    """The predicted classes over a grid.

    codes: (y, x) the class of each point, or -1.
    depth: (y, x) falls to 0 where the class changes.
    margins: (y, x) is 1 on the margins.
    """

    x: np.ndarray
    y: np.ndarray
    codes: np.ndarray
    labels: Sequence[str]
    depth: np.ndarray
    margins: np.ndarray | None

    def on_margin(self) -> np.ndarray:
        """Return (y, x) whether a margin passes between a point and the next right or above."""
        inside = np.zeros_like(self.codes, bool) if self.margins is None else self.margins < 1
        across = np.diff(inside, axis=1, append=inside[:, -1:])
        return across | np.diff(inside, axis=0, append=inside[-1:])


@dataclass(frozen=True, eq=False)
class Plane:
    """A panel with two axes, whose marks are drawn in order."""

    x: Axis
    y: Axis
    marks: Sequence[Series | Band | Regions]
    title: str = ""
    square: bool = False


@dataclass(frozen=True, eq=False)
class Bars:
    """A panel with one horizontal bar for each of `y.ticks`, the first on top."""

    x: Axis
    y: Axis
    values: np.ndarray
    errors: np.ndarray | None
    label: str
    title: str = ""


@dataclass(frozen=True, eq=False)
class Heat:
    """A heat map of cells (y, x), the first row on top, shaded by `values` and showing `texts`."""

    x: Axis
    y: Axis
    values: np.ndarray
    texts: np.ndarray
    label: str
    direction: int = 1
    limits: tuple[float, float] | None = None
    title: str = ""


Panel = Plane | Bars | Heat


@dataclass(frozen=True, eq=False)
class ChartData:
    """One or more panels under a title."""

    title: str
    subtitle: str
    panels: Sequence[Panel] = field(repr=False)
