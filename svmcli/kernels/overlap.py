"""Sums over the features that two sparse rows share, through an inverted index."""

import numpy as np
from scipy.sparse import csr_array

from svmcli.kernels.kernel import Block, Rows
from svmcli.runtime.compiling import compiled

Array = np.ndarray
Compressed = tuple[Array, Array, Array]


def overlap(Z: Rows, minimum: bool) -> Block:
    """Return blocks against Z of sum(x * z), or with `minimum` of sum(min(x, z)).

    The time depends on the nonzero values, and not on the number of columns.
    """
    Z = csr_array(Z)
    features, renumbered = np.unique(Z.indices, return_inverse=True)
    by_feature = csr_array((Z.data, renumbered, Z.indptr), (Z.shape[0], len(features))).tocsc()
    features = features.astype(np.int64)
    postings = _arrays(by_feature)

    def block(X: Rows) -> Array:
        values = np.zeros((X.shape[0], Z.shape[0]))
        _add_overlaps(_arrays(csr_array(X)), features, postings, minimum, values)
        return values

    return block


def _arrays(matrix: Rows) -> Compressed:
    """Return a compressed matrix's (indptr, indices, data), in the types that are compiled."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data * 1.0


@compiled
def _add_overlaps(
    rows: Compressed, features: Array, postings: Compressed, minimum: bool, values: Array
) -> None:
    """Add to `values` what each of the rows shares with each row of the index.

    `features` is sorted. For each of them, `postings` lists the rows of the index that have it.
    """
    starts, row_features, row_values = rows
    firsts, columns, column_values = postings
    for row in range(len(values)):
        for entry in range(starts[row], starts[row + 1]):
            feature = np.searchsorted(features, row_features[entry])
            x = row_values[entry]
            if feature < len(features) and features[feature] == row_features[entry]:
                for posting in range(np.uintp(firsts[feature]), np.uintp(firsts[feature + 1])):
                    z = column_values[posting]
                    shared = min(x, z) if minimum else x * z
                    values[np.uintp(row), np.uintp(columns[posting])] += shared
