"""The Cholesky routines against numpy's."""

import numpy as np
import pytest

from svmcli.runtime.lapack import cholesky, cholesky_solve, positive_definite_inverse


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_factor_solve_and_inverse_agree_with_numpy(dtype, tolerance):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(30, 90))
    matrix = rows @ rows.T / 90
    sides = rng.normal(size=(4, 30))
    factor = cholesky(matrix.astype(dtype))
    assert np.triu(factor) == pytest.approx(np.linalg.cholesky(matrix).T, abs=tolerance)
    assert np.array_equal(np.tril(factor, -1), np.tril(matrix.astype(dtype), -1))
    solutions = np.linalg.solve(matrix, sides.T).T
    assert cholesky_solve(factor, sides) == pytest.approx(solutions, abs=10 * tolerance)
    inverse = positive_definite_inverse(matrix.astype(dtype))
    assert inverse == pytest.approx(np.linalg.inv(matrix), abs=tolerance)


def test_an_indefinite_matrix_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        cholesky(np.array([[1.0, 2.0], [2.0, 1.0]]))
