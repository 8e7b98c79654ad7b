"""What a plot shows, apart from how it is drawn: `figures` and `terminal` both draw these."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from svmcli.files.writing import printable

# Okabe and Ito's colour-blind-safe set, with its yellow darkened to show on white. Markers and
# dashes differ too, so colour is never alone.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#6B5B00")
INK = "#222222"
GREY = "#A6A6A6"
LONGEST_NAME = 60


def colour(group: int | None) -> str:
    return INK if group is None else GREY if group < 0 else COLOURS[group % len(COLOURS)]


def shown(name: object, most: int = LONGEST_NAME) -> str:
    """A user's text as typed, on one line; a very long one loses its middle."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


@dataclass(frozen=True)
class Axis:
    """ticks: names for the positions 0, 1, 2, ... of a categorical axis. whole: no fractions."""

    label: str
    log: bool = False
    limits: tuple[float, float] | None = None
    ticks: Sequence[str] = ()
    whole: bool = False


@dataclass(frozen=True, eq=False)
class Series:
    """group: chooses colour and marker; None is black, and -1 is grey for the background.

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
    x: np.ndarray
    low: np.ndarray
    high: np.ndarray
    label: str


@dataclass(frozen=True, eq=False)
class Regions:
    """codes: (y, x) the group that each point of the grid belongs to, or -1.

    depth: (y, x) falls to 0 where the code changes. margins: (y, x) is 1 on the margins.
    """

    x: np.ndarray
    y: np.ndarray
    codes: np.ndarray
    labels: Sequence[str]
    depth: np.ndarray
    margins: np.ndarray | None

    def on_margin(self) -> np.ndarray:
        """(y, x) whether a margin passes between a point and the next to the right or above."""
        inside = np.zeros_like(self.codes, bool) if self.margins is None else self.margins < 1
        across = np.diff(inside, axis=1, append=inside[:, -1:])
        return across | np.diff(inside, axis=0, append=inside[-1:])


@dataclass(frozen=True, eq=False)
class Shaded:
    """Points shaded by a value. direction: 1 if larger is better, and so darker; else -1."""

    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    label: str
    direction: int


@dataclass(frozen=True, eq=False)
class Plane:
    x: Axis
    y: Axis
    marks: Sequence[Series | Band | Regions | Shaded]
    title: str = ""
    square: bool = False


@dataclass(frozen=True, eq=False)
class Bars:
    """One horizontal bar for each of `y.ticks`, the first on top."""

    x: Axis
    y: Axis
    values: np.ndarray
    errors: np.ndarray
    label: str
    title: str = ""


@dataclass(frozen=True, eq=False)
class Heat:
    """Cells (y, x), the first row on top: `texts` are written, and `values` give the shade."""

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
class Chart:
    title: str
    subtitle: str
    panels: Sequence[Panel] = field(repr=False)

    def text(self, width: int = 80, coloured: bool = False) -> str:
        """The chart in characters."""
        from svmcli.report.terminal import chart_text

        return chart_text(self, width, coloured)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write PNG, SVG or PDF, by the extension. The same chart gives the same bytes."""
        from svmcli.files.atomic import atomic_write
        from svmcli.report.figures import image_bytes, image_format

        content = image_bytes(self, image_format(os.fspath(path)))
        with atomic_write(os.fspath(path)) as stream:
            stream.write(content)
