"""Every kernel trains, is saved, and predicts as scikit-learn does on the defined kernel matrix."""

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

import svmcli
from svmcli.kernels import KERNELS
from svmcli.workflow import prep
from tests.kernels.definitions import value

ROWS = 36
TRAINED = 28
OPTIONS = {"string": {"text": "x"}, "molecule": {"smiles": "x"}}


def example(takes):
    rng = np.random.default_rng(0)
    y = np.arange(ROWS) % 2
    numbers = rng.random((ROWS, 3)) + 0.4 * y[:, None]
    if takes == "string":
        x = ["".join(rng.choice(list("aé漢"), rng.integers(5))) + ["aaé漢", "漢éaa"][c] for c in y]
    elif takes == "molecule":
        x = [
            "C" * (1 + row // 4) + ["O", "c1ccccc1", "N", "c1ccncc1"][row % 4]
            for row in range(ROWS)
        ]
    else:
        x = numbers @ numbers[:TRAINED].T if takes == "precomputed" else numbers
    frame = pd.DataFrame({"x": x}) if takes in OPTIONS else pd.DataFrame(x).add_prefix("x")
    return frame.assign(label=np.array(["no", "yes"])[y])


def kernel_matrix(model, frame):
    kernel = model.members[0].svm.params.kernel
    rows = prep(frame, model).iloc[:, :-1].to_numpy()
    if kernel.name == "precomputed":
        return rows
    rows = rows[:, 0] if rows.dtype == object else rows[:, rows.any(axis=0)].tolist()
    return np.array(
        [[value(kernel.name, x, z, **kernel.settings) for z in rows[:TRAINED]] for x in rows]
    )


@pytest.mark.parametrize("name", KERNELS)
def test_train_save_and_predict(name, tmp_path):
    takes = KERNELS[name].takes
    path = tmp_path / "m.svm"
    frame = example(takes)
    options = {"no_scale": True} if takes == "vector" else OPTIONS.get(takes, {})
    if name == "sigmoid":
        options = {**options, "gamma": 0.05}  # near linear, so that it has one optimum
    model = svmcli.fit(frame[:TRAINED], kernel=name, tol=1e-7, output=str(path), **options)
    found = svmcli.load(path).predict(frame, decision=True)
    pd.testing.assert_frame_equal(found, model.predict(frame, decision=True), check_exact=True)
    matrix = kernel_matrix(model, frame)
    peer = SVC(kernel="precomputed", tol=1e-7).fit(matrix[:TRAINED], frame["label"][:TRAINED])
    np.testing.assert_allclose(found["decision"], peer.decision_function(matrix), atol=1e-3)
