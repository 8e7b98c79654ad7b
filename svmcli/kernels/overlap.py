"""Sums over the features that two sparse rows share, through an inverted index."""

import numpy as np
from scipy.sparse import csr_array

from svmcli.kernels.compiling import compiled
from svmcli.kernels.kernel import Block, Rows

Array = np.ndarray
Compressed = tuple[Array, Array, Array]


def overlap(Z: Rows, minimum: bool) -> Block:
    """Blocks of sum(x * z), or of sum(min(x, z)). The cost does not depend on the column count."""
    Z = csr_array(Z)
    features, renumbered = np.unique(Z.indices, return_inverse=True)
    by_feature = csr_array((Z.data, renumbered, Z.indptr), (Z.shape[0], len(features))).tocsc()
    features = features.astype(np.int64)
    holders = _arrays(by_feature)

    def block(X: Rows) -> Array:
        values = np.zeros((X.shape[0], Z.shape[0]))
        _add_overlaps(_arrays(csr_array(X)), features, holders, minimum, values)
        return values

    return block


def _arrays(matrix: Rows) -> Compressed:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data * 1.0


@compiled
def _add_overlaps(
    rows: Compressed, features: Array, holders: Compressed, minimum: bool, values: Array
) -> None:
    (starts, row_features, row_values) = rows
    (firsts, columns, column_values) = holders
    for row in range(len(values)):
        for entry in range(starts[row], starts[row + 1]):
            feature = np.searchsorted(features, row_features[entry])
            x = row_values[entry]
            if feature < len(features) and features[feature] == row_features[entry]:
                for held in range(np.uintp(firsts[feature]), np.uintp(firsts[feature + 1])):
                    z = column_values[held]
                    values[np.uintp(row), np.uintp(columns[held])] += (
                        min(x, z) if minimum else x * z
                    )
