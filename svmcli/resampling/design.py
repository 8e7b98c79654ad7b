"""What is known of the rows to be split: classes, strata, copies, groups and times."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed

# A numeric target is stratified by quartile, or by fewer bins so that each has this many rows.
MAX_BINS = 4
MIN_ROWS_PER_BIN = 20
# A number with no more values than this is stratified like a category.
MAX_LEVELS = 5

_ARRAYS = ("classes", "strata", "hashes", "groups", "times", "folds")
_OPTIONS = {"groups": "--group", "times": "--time", "folds": "--fold-column"}


@dataclass(frozen=True, eq=False)
class Design:
    """The rows to split. Every array has one entry for each row.

    classes: class codes, with their names in `labels`. Splits are stratified by them.
    strata: floats (a numeric target), cut at their quartiles, or the integer codes of a category.
    hashes: uint64, equal for identical rows. With them, the order of the rows does not matter.
    groups: sortable values. Rows that share one stay together.
    times: numbers or datetimes. Rows are tested only on models of earlier rows.
    folds: sortable values that name each row's fold.
    chance_repeats: whether new data would repeat these rows too, so that copies may be split.
    split_copies: whether the user asked for copies to be split.
    """

    rows: int
    classes: np.ndarray | None = None
    labels: tuple[str, ...] = ()
    strata: np.ndarray | None = None
    hashes: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    folds: np.ndarray | None = None
    chance_repeats: bool = False
    split_copies: bool = False

    def __post_init__(self) -> None:
        arrays = {option: getattr(self, name) for name, option in _OPTIONS.items()}
        given = {option: values for option, values in arrays.items() if values is not None}
        if len(given) > 1:
            raise SvmError(f"{' and '.join(given)} cannot be combined", cure="give one of them")
        for option, values in given.items():
            missing = int(pd.isna(values).sum())
            if missing:
                what = f"the column is empty in {missing} of {self.rows} rows"
                raise SvmError(what, option, "fill in or remove those rows")

    @property
    def keeps_copies_together(self) -> bool:
        return self.hashes is not None and not self.chance_repeats and not self.split_copies

    @property
    def is_random(self) -> bool:
        """Whether no groups, times or given folds decide the split."""
        return self.groups is None and self.times is None and self.folds is None

    def take(self, rows: np.ndarray) -> "Design":
        """Return the design of the rows with those indices."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        kept = {name: values[rows] for name, values in arrays.items() if values is not None}
        return replace(self, rows=len(rows), **kept)

    def names(self, codes: np.ndarray) -> str:
        """Return the classes as a message names them."""
        names = listed(self.labels[code] if self.labels else code for code in codes)
        return f"class {names}" if len(codes) == 1 else f"classes {names}"

    def stratum_codes(self) -> np.ndarray:
        """Return one code for each row, in order of class and then of stratum."""
        codes = np.zeros(self.rows, np.intp)
        if self.strata is not None:
            codes = _bins(self.strata) if self.strata.dtype.kind == "f" else ranks(self.strata)
        if self.classes is not None:
            codes = ranks(self.classes.astype(np.intp) * (codes.max(initial=0) + 1) + codes)
        return codes

    def group_codes(self) -> np.ndarray | None:
        """Return a code for each set of rows that are not independent, or None if all rows are."""
        if self.groups is not None:
            return ranks(self.groups)
        if self.hashes is not None and self.keeps_copies_together:
            codes = ranks(self.hashes)
            if codes.max(initial=-1) + 1 < self.rows:
                return codes
        return None


def ranks(values: np.ndarray) -> np.ndarray:
    """Return 0 for the smallest value, 1 for the next, and so on. Missing values come last."""
    return pd.factorize(values, sort=True, use_na_sentinel=False)[0]


def _bins(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin, closed on the right. Missing values have their own."""
    known = values[~np.isnan(values)]
    if len(pd.unique(known)) <= MAX_LEVELS:
        return ranks(values)
    count = min(MAX_BINS, len(known) // MIN_ROWS_PER_BIN)
    cuts = np.unique(np.quantile(known, np.arange(1, count) / max(count, 1)))
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values))
