"""The step that learns column weights, and the gradient that it follows."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.svm import SVR

import svmcli
from svmcli.errors import SvmError
from svmcli.export.libsvm_model import to_libsvm
from svmcli.steps import Supervision
from svmcli.svm.relevance.leave_one_out import MIN_RIDGE, SquaredLoss, leave_one_out_gradient
from tests.steps.tables import learned, table

KERNELS = {"rbf": RBF(0.5**0.5), "laplace": Matern(nu=0.5), "matern": Matern(nu=1.5)}


def refitted_loss(Z, y, weights, kernel, ridge):
    """The loss from really fitting without each row in turn. The last two columns are warps."""
    squared = cdist(Z[:, :3], Z[:, :3], "sqeuclidean") + cdist(Z[:, 3:], Z[:, 3:], "cityblock")
    K = KERNELS[kernel](np.sqrt(squared).reshape(-1, 1), [[0]]).reshape(squared.shape) + 1
    system = K + np.diag(ridge / weights + MIN_RIDGE)
    residuals = []
    for row in range(len(y)):
        rest = np.arange(len(y)) != row
        residuals.append(y[row] - K[row, rest] @ np.linalg.solve(system[rest][:, rest], y[rest]))
    return len(y) / 2 * np.log(np.mean(weights * np.square(residuals)))


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gradient_is_that_of_refitting_without_each_row(kernel):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(25, 5)) / 2
    y = np.sin(3 * Z[:, 0]) + 0.1 * rng.normal(size=25)
    weights = rng.uniform(0.5, 2, 25)
    loss = SquaredLoss(y[:, None].astype("f4"))
    by_weight, by_warp, by_ridge, _ = leave_one_out_gradient(
        Z.astype("f4"), 2, np.arange(25), loss, weights.astype("f4"), kernel, 0.1
    )
    step = 1e-6
    base = refitted_loss(Z, y, weights, kernel, 0.1)

    def slope(moved, ridge=0.1):
        return (refitted_loss(moved, y, weights, kernel, ridge) - base) / step

    stretched = [slope(Z * np.exp(step / 2 * unit)) for unit in np.eye(5)[:3]]
    shifted = [slope(Z + step * np.outer(unit, np.eye(5)[4])) for unit in np.eye(25)]
    assert by_weight == pytest.approx(stretched, rel=1e-2)
    assert by_warp[1] == pytest.approx(shifted, abs=1e-2)
    assert by_ridge == pytest.approx(slope(Z, 0.1 + step), rel=1e-2)


def shares(frame, target):
    recipe = learned(["dummy", "column_weights"], table(frame), target=target)
    weights = recipe.tidy().query("step == 'column_weights'")
    return weights.set_index("column")["value"].astype(float)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(1)
    numbers = pd.DataFrame(rng.normal(size=(600, 10))).add_prefix("x")
    return numbers.assign(colour=rng.choice(["red", "green", "blue"], 600))


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_columns_that_matter_get_most_of_the_weight(frame, classes):
    y = (np.sin(2 * frame["x3"]) + (frame["colour"] == "red")).to_numpy()
    target = Supervision("regression", y)
    if classes:
        target = Supervision("classification", pd.qcut(y, classes, labels=False))
    found = shares(frame, target)
    assert set(found.index[:2]) == {"x3", "colour"}
    assert found[:2].sum() > 0.8
    assert found.sum() == pytest.approx(1)


def test_the_order_of_the_rows_does_not_change_the_weights(frame):
    y = np.sin(2 * frame["x3"]).to_numpy()
    plain = shares(frame, Supervision("regression", y))
    found = shares(frame[::-1], Supervision("regression", y[::-1]))
    assert found.to_dict() == pytest.approx(plain.to_dict(), abs=1e-3)


def test_a_constant_target_leaves_the_weights_equal(frame):
    recipe = learned(
        ["column_weights"], table(frame), target=Supervision("regression", np.ones(600))
    )
    assert np.ptp(recipe.steps[0].factors) == 0


def test_a_column_that_overflows_is_named(frame):
    with pytest.raises(SvmError, match="x2 is too large"):
        learned(["column_weights"], table(frame.assign(x2=frame["x2"] * 1e200)))


def stepped(frame):
    return frame.assign(y=(frame["x3"] > 0.3) + frame["x4"] / 2)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_model_with_warps_is_the_svm_of_their_absolute_differences(frame, kernel, loss, tmp_path):
    frame = stepped(frame)
    settings = {"kernel": kernel, "loss": loss, "cost": 2, "tol": 1e-5, "recipe": "classic"}
    model = svmcli.fit(frame[:300], target="y", column_weights=True, warps=True, **settings)
    model = svmcli.load(model.save(tmp_path / "m.svm"))
    assert model.recipe.features[-10:] == [f"x{number}_warp" for number in range(10)]
    plain, warps = np.hsplit(model.recipe.apply(table(frame)).matrix, [-10])
    squared = cdist(plain, plain[:300], "sqeuclidean") + cdist(warps, warps[:300], "cityblock")
    K = KERNELS[kernel](np.sqrt(squared).reshape(-1, 1), [[0]]).reshape(squared.shape)
    scaling = model.members[0].scaling
    y = scaling.forward(frame["y"][:300].to_numpy())
    if loss == "hinge":
        expected = SVR(kernel="precomputed", C=2, tol=1e-6).fit(K[:300], y).predict(K)
    else:
        system = np.block([[K[:300] + np.eye(300) / 2, np.ones((300, 1))], [np.ones(300), 0]])
        *coef, intercept = np.linalg.solve(system, np.append(y, 0))
        expected = K @ coef + intercept
    # Few rows are predicted by NumPy, and many by compiled code.
    for copies in 1, 20:
        found = model.predict(pd.concat([frame] * copies))["prediction"][:600].to_numpy()
        assert found == pytest.approx(scaling.inverse(expected), abs=1e-3)


def test_a_warp_rises_most_where_the_target_jumps(frame):
    model = svmcli.fit(stepped(frame), target="y", column_weights=True, warps=True, kernel="matern")
    step = model.recipe.steps[-1]
    place = step.warped.index("x3")
    piece = np.diff(step.levels[place]).argmax()
    jump = (0.3 - frame["x3"].mean()) / frame["x3"].std()
    assert step.knots[place][piece] < jump < step.knots[place][piece + 1]


def test_what_cannot_have_warps_says_so(frame):
    frame = stepped(frame)[:100]
    with pytest.raises(SvmError, match="without --column-weights"):
        svmcli.fit(frame, target="y", warps=True)
    with pytest.raises(SvmError, match="no step after column_weights"):
        svmcli.fit(frame, target="y", recipe=[{"column_weights": {"warps": True}}, "dummy"])
    with pytest.raises(SvmError, match="warps need dense features"):
        svmcli.fit(frame, target="y", text="colour", kernel="rbf", column_weights=True, warps=True)
    with pytest.raises(SvmError, match="--no-warps"):
        to_libsvm(svmcli.fit(frame, target="y", column_weights=True, warps=True))
