import numpy as np
import pytest
from sklearn.svm import SVC

import svmcli
from svmcli.explain import Evidence, support_vectors
from svmcli.explain.grids import response_grid, tube

TIGHT = {"features": "a,b", "tol": 1e-7}


def assert_positions(table, past):
    """`past` is how far beyond its margin each line's row lies."""
    on = table["position"].str.startswith("on ").to_numpy()
    assert on.any()
    assert not on.all()
    assert np.abs(past[on]).max() < 1e-4 < past[~on].min()


def test_rows_and_coefficients_are_those_of_scikit_learn(blobs):
    blobs.loc[[0, 7], "flag"] = None
    table = support_vectors(svmcli.fit(blobs, target="flag", gamma=0.5, **TIGHT))
    known = blobs.dropna()
    X = known[["a", "b"]].apply(lambda column: (column - column.mean()) / column.std())
    peer = SVC(gamma=0.5, tol=1e-7).fit(X, known["flag"])
    order = np.argsort(peer.support_)
    assert table["row"].tolist() == (known.index[peer.support_[order]] + 1).tolist()
    np.testing.assert_allclose(table["coefficient"], peer.dual_coef_[0, order], atol=1e-3)
    assert table["class"].tolist() == blobs["flag"][table["row"] - 1].tolist()


@pytest.mark.parametrize("loss", [{"cost": 3}, {"nu": 0.6}])
@pytest.mark.parametrize("weighing", [{}, {"weights": "w", "class_weight": "p=1.5"}])
def test_positions_agree_with_each_pair_s_decision(blobs, tmp_path, loss, weighing):
    svmcli.fit(blobs, target="kind", output=str(tmp_path / "m.svm"), **loss, **weighing, **TIGHT)
    model = svmcli.load(tmp_path / "m.svm")
    table = support_vectors(model)
    decided = model.predict(blobs, decision=True)
    margins = [
        decided[f"decision_{min(own, other)}/{max(own, other)}"][row - 1] * np.sign(coefficient)
        for row, own, other, coefficient, _ in table.itertuples(index=False)
    ]
    assert_positions(table, 1 - np.array(margins))
    assert table["row"].nunique() == model.summary()["n_support"]


@pytest.mark.parametrize("loss", [{"epsilon": 0.2}, {"nu": 0.4, "weights": "w"}])
def test_regression_vectors_lie_on_or_outside_the_tube(blobs, loss):
    model = svmcli.fit(blobs, target="amount", cost=2, no_shift=True, **loss, **TIGHT)
    shifted = Evidence(svmcli.fit(blobs, target="amount", cost=2, **loss, **TIGHT))
    table = support_vectors(model)
    low, high = tube(Evidence(model), response_grid(Evidence(model), 1))
    np.testing.assert_allclose(
        tube(shifted, response_grid(shifted, 1, "a")),
        tube(Evidence(model), response_grid(Evidence(model), 1, "a")),
        atol=1e-3,
    )
    half = np.mean(high - low) / 2
    residuals = (blobs["amount"] - model.predict(blobs)["prediction"]).abs().to_numpy()
    assert_positions(table, (residuals[table["row"] - 1] - half) / blobs["amount"].std())
    assert np.delete(residuals, table["row"] - 1).max() < half


def test_novelty_vectors_lie_on_or_outside_the_boundary(blobs):
    model = svmcli.fit(blobs, task="novelty", nu=0.2, recipe="classic", **TIGHT)
    table = support_vectors(model)
    decided = model.predict(blobs, decision=True)
    assert_positions(table, -decided["decision"].to_numpy()[table["row"] - 1])


def test_quantile_vectors_lie_on_or_off_the_curve(blobs):
    model = svmcli.fit(blobs, target="amount", quantile=0.8, cost=5, no_shift=True, **TIGHT)
    table = support_vectors(model)
    residuals = (blobs["amount"] - model.predict(blobs)["prediction"]).abs().to_numpy()
    assert_positions(table, residuals[table["row"] - 1] / blobs["amount"].std())
    assert tube(Evidence(model), response_grid(Evidence(model), 1)) is None


def test_an_approximate_model_is_refused(blobs):
    with pytest.raises(svmcli.SvmError, match="landmarks"):
        support_vectors(svmcli.fit(blobs, target="flag", features="a,b", approximate=20))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_vectors_are_marked_in_a_reordered_file(blobs, kernel):
    model = svmcli.fit(blobs, target="flag", holdout=0.2, kernel=kernel, **TIGHT)
    grid = response_grid(Evidence(model, blobs[::-1]), 2)
    marked = np.flatnonzero(grid.is_support[::-1]) + 1
    assert marked.tolist() == support_vectors(model)["row"].tolist()
