"""The GPU's operator: on a card if there is one, and always on numpy posing as CuPy."""

import logging
import pickle
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import svmcli
from svmcli.errors import SvmError
from svmcli.kernels import make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.devices import on_device
from svmcli.kernels.gpu import device as card_module
from svmcli.kernels.gpu import operator as gpu
from svmcli.kernels.operator import TimeUp
from svmcli.runtime.control import Control
from svmcli.svm import FORMULATIONS, SVMParams, decision_functions
from svmcli.svm.training import fit_svm, fit_svms
from tests.kernels import definitions, test_operator
from tests.kernels.fake_cupy import FakeCupy

CPU = Control(device="cpu")
GPU = Control(device="gpu")
RBF = make_kernel("rbf", gamma=0.2)


def forget_the_search():
    card_module.find_gpu.cache_clear()
    card_module._announce_gpu.cache_clear()
    card_module.has_true_float32.cache_clear()


@pytest.fixture(autouse=True)
def all_work_is_large(monkeypatch):
    monkeypatch.setattr(card_module, "MIN_CALL_WORK", 0)
    monkeypatch.setattr(card_module, "MAX_BLOCK_VALUES", 2**14)
    monkeypatch.setattr(card_module, "MIN_BLOCK_VALUES", 2**8)
    monkeypatch.setattr(card_module, "usable_cores", lambda: 1)
    forget_the_search()
    yield
    forget_the_search()


@pytest.fixture
def fake(monkeypatch):
    module = FakeCupy()
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


@pytest.fixture(params=["numpy", "cupy"])
def card(request):
    if request.param == "numpy":
        request.getfixturevalue("fake")
    elif card_module.find_gpu()[0] is None:
        pytest.skip(card_module.find_gpu()[1])


def operator_on(X, kernel=RBF, device="gpu", control=CPU):
    return on_device(CpuOperator(kernel, X, control), device, np.inf)


def rows_and_targets(n, width=5, classes=0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, width))
    y = np.sin(2 * X[:, 0]) + X[:, 1] + random.normal(size=n) / 3
    return X, np.digitize(y, np.linspace(-1, 1, classes + 1)[1:-1]) if classes else y


DEFINITIONS = {
    "rbf": lambda X, Z: np.exp(-0.2 * cdist(X, Z, "sqeuclidean")),
    "laplace": lambda X, Z: np.exp(-0.2 * cdist(X, Z)),
    "matern": lambda X, Z: (1 + 0.12**0.5 * cdist(X, Z)) * np.exp(-(0.12**0.5) * cdist(X, Z)),
    "poly": lambda X, Z: (0.2 * X @ Z.T + 1) ** 3,
    "sigmoid": lambda X, Z: np.tanh(0.2 * X @ Z.T),
    "linear": lambda X, Z: X @ Z.T,
}


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize("width", [3, 160])
def test_blocks_products_and_expansions_follow_the_definition(card, name, width):
    random = np.random.default_rng(0)
    X, Z = np.split(random.normal(size=(400, width)) / width**0.5, [300])
    X[1] = X[0]
    if name in ("rbf", "laplace", "matern"):
        # Far from the origin and from each other, where a matrix product loses every digit.
        X[:150] += 1e7
        Z[:50] += 1e7
    kernel = make_kernel(name, gamma=None if name == "linear" else 0.2)
    taken = random.integers(300, size=200)
    operator = operator_on(X, kernel).take(taken)
    K = DEFINITIONS[name](X[taken], X[taken])
    cross = DEFINITIONS[name](X[taken], Z)
    rows = np.arange(0, 200, 2)
    weights = random.normal(size=(3, 100))

    def check(found, expected, atol=1e-11):
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, expected, rtol=0, atol=atol)

    check(operator.block(rows), K[rows])
    check(operator.block(rows, rows[:7], np.float32), K[np.ix_(rows, rows[:7])], 1e-6)
    check(operator.block(rows, operator.on(Z)), cross[rows])
    check(operator.matvec(rows, None, weights), weights @ K[rows])
    check(operator.matvec(rows[:0], None, weights[:, :0]), np.zeros((3, 200)))
    check(operator.expand(Z, [(rows, weights, np.arange(3))], 3, CPU), (weights @ cross[rows]).T)
    square = operator.padded_block(None, np.float64)[:, :200]
    check(square, K)
    np.testing.assert_array_equal(square, square.T)


@pytest.mark.parametrize("dtype", test_operator.PRECISIONS)
@pytest.mark.parametrize("columns", [(2, 0), (9, 0), (5, 130), (400, 0)])
@pytest.mark.parametrize("name", test_operator.DENSE_KERNELS)
def test_the_operator_contract_holds_with_the_cards_own_bound(card, name, columns, dtype):
    X = test_operator.table(*columns)
    kernel = make_kernel(name, X)
    if "Distance" in type(kernel.measure).__name__:
        # A far cluster, where the CPU's bound would not hold for a matrix product.
        X[:20] += 15 * X.std(axis=0)
    test_operator.check_error_bound(operator_on(X, kernel), dtype)


@pytest.mark.parametrize("name", ["rbf", "laplace", "matern"])
@pytest.mark.parametrize(("shift", "cost"), [(0, 1000.0), (15, 100.0), (1e4, 10.0)])
def test_what_converges_on_the_card_is_optimal_in_float64(card, name, shift, cost):
    X, y = rows_and_targets(2600, 3, classes=2)
    X[::2] += shift
    kernel = make_kernel(name, gamma=0.2)
    svm = fit_svm(X, y, None, SVMParams("classification", kernel, cost), GPU)
    signs = 1.0 - 2 * y
    b = np.zeros(len(y))
    b[svm.support] = svm.coef[0]
    gradient = signs - DEFINITIONS[name](X, X) @ b
    can_rise = b < np.maximum(signs * cost, 0)
    can_fall = b > np.minimum(signs * cost, 0)
    assert svm.converged and gradient[can_rise].max() - gradient[can_fall].min() <= 2e-3


def test_a_card_that_shortens_float32_computes_in_float64(fake, monkeypatch):
    X, _ = rows_and_targets(100)
    arguments = np.arange(100), None, np.ones((1, 100)), np.float32
    expected = DEFINITIONS["rbf"](X, X).sum(axis=0)
    assert 1e-9 < np.abs(operator_on(X).matvec(*arguments) - expected).max() < 1e-4
    forget_the_search()
    with monkeypatch.context() as patch:
        patch.setattr(fake, "asnumpy", lambda array: np.array(array, np.float16))
        assert not card_module.has_true_float32()
    assert np.abs(operator_on(X).matvec(*arguments) - expected).max() < 1e-11


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("anova", {"gamma": 0.3, "degree": 2}),
        ("bessel", {"gamma": 0.7, "order": 3, "degree": 2}),
        ("spline", {}),
    ],
)
def test_the_other_dense_kernels_follow_their_definitions_and_fit(card, name, settings):
    X, y = rows_and_targets(60, 3)
    X = np.abs(X)
    X[1] = X[0]
    kernel = make_kernel(name, **settings)
    expected = [[getattr(definitions, name)(x, z, **settings) for z in X] for x in X]
    operator = operator_on(X, kernel)
    assert isinstance(operator, gpu.GpuOperator)
    np.testing.assert_allclose(operator.block(np.arange(60)), expected, rtol=1e-11, atol=1e-11)
    params = SVMParams("regression", kernel, tol=1e-6)
    found, on_cpu = (fit_svm(X, y, None, params, c).decision_function(X, c) for c in (GPU, CPU))
    np.testing.assert_allclose(found, on_cpu, atol=1e-4)


@pytest.mark.parametrize("room", ["enough", "too little", "runs out"])
def test_candidates_share_the_distances_that_the_card_keeps(fake, room, monkeypatch):
    X, y = rows_and_targets(400, 300)
    fake.free_bytes = 1e5 if room == "too little" else 1e9
    fake.max_block = 1e5 if room == "runs out" else np.inf
    computed = []
    raw_values = gpu.GpuOperator._raw_values

    def counting(self, xp, index, *arguments):
        computed.append(len(index))
        return raw_values(self, xp, index, *arguments)

    monkeypatch.setattr(gpu.GpuOperator, "_raw_values", counting)
    grid = [SVMParams("regression", make_kernel("rbf", gamma=g)) for g in (0.001, 0.002, 0.004)]
    found, expected = (fit_svms(X, y, None, grid, control) for control in (GPU, CPU))
    assert sum(computed) == (400 if room == "enough" else 1200)
    np.testing.assert_allclose(
        decision_functions(found, X, CPU), decision_functions(expected, X, CPU), atol=0.01
    )


def test_auto_counts_the_cores_and_the_fits_of_a_search(fake, monkeypatch):
    X, _ = rows_and_targets(10, 4)
    on_cpu = CpuOperator(RBF, X, CPU)
    monkeypatch.setattr(card_module, "usable_cores", lambda: 16)

    def takes_the_gpu(work, n_jobs):
        return on_device(on_cpu, "auto", work / 20, n_jobs) is not on_cpu

    assert takes_the_gpu(2e12, 1) and takes_the_gpu(1e11, 20)
    assert not takes_the_gpu(1e12, 1) and not takes_the_gpu(1e9, 10_000)


@pytest.mark.parametrize("formulation", FORMULATIONS.values(), ids=FORMULATIONS)
@pytest.mark.parametrize(("n", "width", "rank"), [(200, 160, None), (2400, 3, None), (400, 3, 30)])
def test_every_formulation_reaches_the_optimum_of_the_cpu(card, formulation, n, width, rank):
    X, y = rows_and_targets(n, width, 2 if formulation.task == "classification" else 0)
    y = None if formulation.task == "novelty" else y
    nu = 0.5 if "nu" in formulation.parameters else None
    kernel = make_kernel("rbf", X)
    params = SVMParams(formulation.task, kernel, nu=nu, rank=rank, loss=formulation.loss)
    from_gpu, from_cpu = (fit_svm(X, y, None, params, control) for control in (GPU, CPU))
    assert from_gpu.converged
    np.testing.assert_allclose(from_gpu.objective, from_cpu.objective, rtol=1e-3)
    expected = from_gpu.decision_function(X[:100], CPU)
    np.testing.assert_allclose(from_gpu.decision_function(X[:100], GPU), expected, atol=1e-9)
    np.testing.assert_allclose(from_cpu.decision_function(X[:100], CPU), expected, atol=0.02)


def test_a_search_over_many_classes_on_threads_matches_the_cpu(card):
    X, y = rows_and_targets(300, 160, classes=4)
    grid = [
        SVMParams("classification", make_kernel("rbf", gamma=gamma), cost, tol=1e-6)
        for gamma in (0.002, 0.01)
        for cost in (1.0, 10.0)
    ]
    from_gpu, from_cpu = (
        decision_functions(fit_svms(X, y, None, grid, control), X, control)
        for control in (replace(GPU, jobs=2), CPU)
    )
    np.testing.assert_allclose(from_gpu, from_cpu, atol=1e-4)


def test_an_estimator_fitted_on_the_gpu_predicts_without_one(card, monkeypatch):
    X, y = rows_and_targets(200, 160, classes=3)
    model = svmcli.SVC(device="gpu", probability=True).fit(X, y)
    expected = model.predict_proba(X)
    saved = pickle.dumps(model)
    monkeypatch.setitem(sys.modules, "cupy", None)
    forget_the_search()
    loaded = pickle.loads(saved).set_params(device="auto")
    np.testing.assert_allclose(loaded.predict_proba(X), expected, atol=1e-9)


def test_a_product_stops_at_the_deadline(card):
    X, _ = rows_and_targets(50)
    operator = operator_on(X, control=Control(deadline=time.monotonic() - 1))
    with pytest.raises(TimeUp):
        operator.matvec(np.arange(50), None, np.ones((1, 50)))


def test_auto_takes_the_gpu_only_for_large_work_and_says_so(fake, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "svmcli")
    X, y = rows_and_targets(200, 160)
    svmcli.SVR().fit(X, y).predict(X)
    assert not fake.uploads and not caplog.text
    monkeypatch.setattr(card_module, "MIN_JOB_WORK", 1e6)
    svmcli.SVR(device="cpu").fit(X, y).predict(X)
    svmcli.SVR().fit(csr_array(X), y)
    assert not fake.uploads
    svmcli.SVR().fit(X, y).predict(X)
    assert len(fake.uploads) > 1 and caplog.text.count("computing on the GPU") == 1


def test_auto_moves_to_the_gpu_once_small_predictions_add_up(fake, monkeypatch):
    X, y = rows_and_targets(200)
    model = svmcli.SVR().fit(X, y)
    monkeypatch.setattr(card_module, "MIN_JOB_WORK", 2e6)
    first = model.predict(X)
    assert not fake.uploads
    later = [model.predict(X) for _ in range(5)]
    assert fake.uploads
    np.testing.assert_allclose(later[-1], first, atol=1e-12)


COMMANDS = [
    "fit penguins.csv -t sex --probability --cv 3 -o n.svm",
    "fit penguins.csv -t sex --approximate 20 -o n.svm",
    "tune penguins.csv -t sex --cost 1,4 --gamma 0.1,0.2 --cv 3 -o n.svm",
    "predict m.svm penguins.csv",
    "predict m.svm penguins.csv --reasons 2",
    "evaluate m.svm penguins.csv --rows all",
    "inspect m.svm --show importance",
    "plot dependence m.svm -o p.svg",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_commands_use_the_gpu_or_say_that_there_is_none(svm, command, monkeypatch):
    svm("fit penguins.csv -t sex --holdout 0.3 -o m.svm")
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "no GPU to use" in svm(f"{command} --device gpu", status=2).err
    fake = FakeCupy()
    monkeypatch.setitem(sys.modules, "cupy", fake)
    monkeypatch.setattr(gpu.GpuOperator, "work_per_value", 1000)
    forget_the_search()
    svm(f"{command} --device gpu")
    assert len(fake.uploads) > 2


def test_running_out_of_the_cards_memory_leaves_the_earlier_model(svm, fake):
    svm("fit penguins.csv -t sex -o m.svm")
    before = Path("m.svm").read_bytes()
    fake.max_upload = 100
    failed = svm("fit penguins.csv -t sex --approximate 20 --device gpu -o m.svm", status=2)
    assert "free memory cannot hold" in failed.err and Path("m.svm").read_bytes() == before


def test_blocks_shrink_to_the_memory_and_only_auto_goes_on_without_the_card(fake):
    X, _ = rows_and_targets(200)
    rows = np.arange(200)
    expected = DEFINITIONS["rbf"](X, X)
    fake.max_block = 1000
    np.testing.assert_allclose(operator_on(X).block(rows), expected, atol=1e-12)
    fake.max_upload = 500
    np.testing.assert_allclose(operator_on(X, device="auto").block(rows), expected, atol=1e-12)
    with pytest.raises(SvmError, match="cannot hold 200 rows of 5 columns"):
        operator_on(X).block(rows)


def test_a_pickled_operator_leaves_its_arrays_on_the_card(fake):
    X, _ = rows_and_targets(100)
    operator = operator_on(X)
    expected = operator.block(np.arange(100))
    saved = pickle.dumps(operator)
    assert b"fake_cupy" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).block(np.arange(100)), expected)


def test_what_the_gpu_cannot_do_is_refused_by_name(fake):
    X, y = rows_and_targets(30)
    with pytest.raises(SvmError, match="cannot take sparse data"):
        svmcli.SVR(device="gpu").fit(csr_array(X), y)
    with pytest.raises(SvmError, match="cannot take the tanimoto kernel"):
        svmcli.SVR(kernel="tanimoto", device="gpu").fit(X, y)


@pytest.mark.parametrize("has_cupy", [False, True])
def test_without_a_card_gpu_is_one_error_and_auto_is_the_cpu(has_cupy, monkeypatch):
    def no_driver(array):
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setitem(sys.modules, "cupy", FakeCupy(asarray=no_driver) if has_cupy else None)
    monkeypatch.setattr(card_module, "MIN_JOB_WORK", 0)
    X, y = rows_and_targets(30)
    reason = "cudaErrorInsufficientDriver" if has_cupy else "CuPy cannot be imported"
    with pytest.raises(SvmError, match=f"no GPU to use.*{reason}"):
        svmcli.SVR(device="gpu").fit(X, y)
    assert svmcli.SVR().fit(X, y).score(X, y) > 0.5
