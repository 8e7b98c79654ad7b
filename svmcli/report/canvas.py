"""Draw the marks of a plane on a grid of characters."""

from string import ascii_lowercase
from typing import Any

import numpy as np

from svmcli.report.marks import COLOURS, GREY, Axis, Band, Plane, Regions, Series, Shaded, colour

_SYMBOLS = "ox+*#%@"
_FILLS = "·░:▒~='"
_RINGED = {"o": "◉", "x": "⊗", "+": "⊕", "*": "⊛"}
# With more classes than colours, a region is filled with a letter, and its rows are the capital.
_LETTERS = ascii_lowercase + "àçèéêëíîñóôöúü"
_SHADES = ".:o0@"


class Scale:
    """Maps the values on an axis to cells, counted from the left or the bottom."""

    def __init__(self, axis: Axis, values: list[Any], cells: int) -> None:
        self.axis = axis
        self.cells = cells
        known = np.concatenate([np.zeros(0), *(self._linear(each) for each in values)])
        known = known[np.isfinite(known)]
        low, high = axis.limits or ((known.min(), known.max()) if len(known) else (0, 1))
        if axis.ticks:
            low = -0.5
            high = len(axis.ticks) - 0.5
        padding = 0 if high > low else abs(high) / 10 or 1
        self.low = low - padding
        self.high = high + padding

    def _linear(self, values: Any) -> np.ndarray:
        values = np.asarray(values, float)
        return np.log10(values) if self.axis.log else values

    def __call__(self, values: Any) -> np.ndarray:
        return (self._linear(values) - self.low) / (self.high - self.low) * (self.cells - 1)

    def ticks(self, count: int) -> dict[int, str]:
        """Return the labels by cell: about `count` round numbers, or every category."""
        if self.axis.ticks:
            places = np.rint(self(np.arange(len(self.axis.ticks)))).astype(int)
            return dict(zip(places.tolist(), self.axis.ticks, strict=True))
        rough_step = (self.high - self.low) / count
        steps = 10.0 ** np.floor(np.log10(rough_step)) * np.array([1, 2, 5, 10])
        step = steps[np.abs(np.log(steps / rough_step)).argmin()]
        if self.axis.log or self.axis.whole:
            step = max(step, 1)
        values = step * np.arange(np.ceil(self.low / step - 1e-9), self.high / step + 1e-9) + 0.0
        values = values if len(values) else np.array([self.low, self.high])
        values = 10**values if self.axis.log else values
        places = np.rint(self(values)).astype(int).tolist()
        return {place: f"{value:.7g}" for place, value in zip(places, values, strict=True)}


class Canvas:
    """A plane drawn in characters.

    symbols, colours: (height, width), the bottom row first.
    key: the colour of each symbol and label in the legend.
    """

    def __init__(self, plane: Plane, width: int, height: int) -> None:
        self.x = Scale(plane.x, [mark.x for mark in plane.marks], width)
        self.y = Scale(plane.y, [y for mark in plane.marks for y in _heights(mark)], height)
        self.symbols = np.full((height, width), " ", object)
        self.colours = np.full((height, width), "", object)
        self.key: dict[tuple[str, str], str] = {}
        self.uses_letters = any(
            isinstance(mark, Regions) and len(mark.labels) > len(COLOURS) for mark in plane.marks
        )
        for mark in plane.marks:
            if isinstance(mark, Series):
                self._series(mark)
            elif isinstance(mark, Band):
                heights = np.linspace(self.y(mark.low), self.y(mark.high), height)
                self._put(self.x(mark.x), heights, "░", COLOURS[1], mark.label)
            elif isinstance(mark, Regions):
                self._regions(mark)
            else:
                self._shaded(mark)

    def _cells(self, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        x, y = np.broadcast_arrays(np.rint(x), np.rint(y))
        inside = (x >= 0) & (x < self.x.cells) & (y >= 0) & (y < self.y.cells)
        return y[inside].astype(int), x[inside].astype(int)

    def _put(self, x: Any, y: Any, symbol: str, ink: str, label: str | None = None) -> None:
        cells = self._cells(x, y)
        self.symbols[cells] = symbol
        self.colours[cells] = ink
        if label is not None:
            self.key[symbol, label] = ink

    def _series(self, series: Series) -> None:
        x = self.x(series.x)
        y = self.y(series.y)
        group = series.group
        style = series.style
        ink = "" if group is None else colour(group)
        if style == "rings":
            self._rings(self._cells(x, y), series.label)
            return
        symbol = "." if group is None or group < 0 else _SYMBOLS[group % len(_SYMBOLS)]
        if self.uses_letters and group is not None:
            symbol = _LETTERS[group].upper()
        if style in ("dashed", "hollow") and group is not None:
            symbol = "-=~^_'\""[group % len(_SYMBOLS)]
        if series.errors is not None:
            low, high = (self.y(series.y + sign * series.errors) for sign in (-1, 1))
            self._put(x, np.linspace(low, high, self.y.cells), "╎", ink)
        if style == "joined":
            self._put(*_line_points(x, y), "·", ink)
        elif style in ("line", "dashed"):
            x, y = _line_points(x, y)
        self._put(x, y, symbol, ink, series.label)

    def _rings(self, cells: tuple[np.ndarray, np.ndarray], label: str) -> None:
        """Ring the symbols in these cells. Letters have no ringed form, so they stay."""
        if not self.uses_letters:
            ringed = [_RINGED.get(symbol, "◎") for symbol in self.symbols[cells]]
            self.symbols[cells] = ringed
            self.key["".join(sorted(set(ringed))), label] = ""

    def _regions(self, regions: Regions) -> None:
        rows = np.rint(np.linspace(0, len(regions.y) - 1, self.y.cells)).astype(int)
        columns = np.rint(np.linspace(0, len(regions.x) - 1, self.x.cells)).astype(int)
        codes = regions.codes[np.ix_(rows, columns)]
        for code in np.unique(codes[codes >= 0]).tolist():
            y, x = np.nonzero(codes == code)
            fill = (_LETTERS if self.uses_letters else _FILLS)[code]
            self._put(x, y, fill, colour(code), f"predicted {regions.labels[code]}")
        y, x = np.nonzero(regions.on_margin())
        if len(x):
            self._put(self.x(regions.x[x]), self.y(regions.y[y]), "╌", GREY, "margin")

    def _shaded(self, mark: Shaded) -> None:
        """Shade by rank, so that a few poor values do not flatten the rest."""
        order = np.argsort(mark.direction * mark.values, kind="stable")
        for symbol, part in zip(_SHADES, np.array_split(order, len(_SHADES)), strict=True):
            if len(part):
                low = mark.values[part].min()
                high = mark.values[part].max()
                label = f"{mark.label} {low:.3g} to {high:.3g}"
                self._put(self.x(mark.x[part]), self.y(mark.y[part]), symbol, COLOURS[0], label)


def _heights(mark: Series | Band | Regions | Shaded) -> list[Any]:
    if isinstance(mark, Band):
        return [mark.low, mark.high]
    if isinstance(mark, Series) and mark.errors is not None:
        return [mark.y, mark.y - mark.errors, mark.y + mark.errors]
    return [mark.y]


def _line_points(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points along the line through these, at most a cell apart."""
    steps = np.nan_to_num(np.maximum(np.abs(np.diff(x)), np.abs(np.diff(y))))
    along = np.r_[0, np.cumsum(steps)]
    places = np.linspace(0, along[-1], int(along[-1]) + 2)
    return np.interp(places, along, x), np.interp(places, along, y)
