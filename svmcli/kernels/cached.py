"""A measure on a fixed set of strings that computes each value once, for all folds of a search."""

from collections.abc import Sequence

import numpy as np

from svmcli.kernels.kernel import Block, Measure, Rows


class CachedMeasure(Measure):
    """Wraps a measure, and keeps each row of values that it has computed among `texts`.

    A string kernel learns nothing from its training rows, so sharing its values leaks nothing.
    Rows are embedded as their numbers among `texts`. Threads that race write the same values.
    """

    # Two of these are the same measure only if they are the same object.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(self, plain: Measure, texts: Sequence[str]) -> None:
        self._numbers = {text: number for number, text in enumerate(texts)}
        self._rows = plain.embed(np.array(texts, object))
        self._block = plain.against(self._rows)
        self._diagonal = plain.diagonal(self._rows)
        self._values = np.empty((len(texts),) * 2)
        self._known = np.zeros(len(texts), bool)

    def embed(self, X: Rows) -> Rows:
        return np.fromiter(map(self._numbers.__getitem__, X), np.intp, len(X))

    def against(self, Z: Rows) -> Block:
        def block(X: Rows) -> np.ndarray:
            missing = X[~self._known[X]]
            if len(missing):
                self._values[missing] = self._block(self._rows[missing])
                self._known[missing] = True
            return self._values[X].take(np.asarray(Z), axis=1)

        return block

    def diagonal(self, X: Rows) -> np.ndarray:
        return self._diagonal[X]
