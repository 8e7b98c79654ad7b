"""The GPU's operator: on a card if there is one, and always on numpy posing as CuPy."""

import logging
import pickle
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import svmcli
from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.kernels import gpu, make_kernel
from svmcli.kernels.cpu import CpuOperator
from svmcli.kernels.operator import TimeUp
from svmcli.solver.features import LinearFeatures
from svmcli.solver.gpu_features import GpuFeatures, on_gpu
from svmcli.svm import FORMULATIONS, SVMParams, decision_functions
from svmcli.svm.training import fit_svm, fit_svms

CPU = Control(device="cpu")
GPU = Control(device="gpu")
RBF = make_kernel("rbf", gamma=0.2)


class CardArray(np.ndarray):
    """An array that, like CuPy's, refuses arithmetic with an array on the host."""

    def __array_ufunc__(self, ufunc, method, *inputs, out=(), **options):
        if any(type(each) is np.ndarray for each in (*inputs, *out)):
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        inputs = [np.asarray(each) if isinstance(each, CardArray) else each for each in inputs]
        if out:
            options["out"] = tuple(map(np.asarray, out))
        return np.asarray(getattr(ufunc, method)(*inputs, **options)).view(CardArray)


class FakeCupy(SimpleNamespace):
    """The functions that the operator may call. It counts uploads, and its memory can run out."""

    uploads = 0
    max_upload = np.inf
    max_block = np.inf

    def asarray(self, array):
        self.uploads += 1
        if array.size > self.max_upload:
            raise MemoryError
        return np.array(array).view(CardArray)

    def asnumpy(self, array):
        assert isinstance(array, CardArray)
        return np.array(array)

    def zeros(self, shape):
        return np.zeros(shape).view(CardArray)

    def ones(self, shape):
        return np.ones(shape).view(CardArray)

    def concatenate(self, arrays, axis):
        assert all(isinstance(each, CardArray) for each in arrays)
        return np.concatenate(arrays, axis).view(CardArray)

    def nonzero(self, array):
        if array.size > self.max_block:
            raise MemoryError
        return tuple(each.view(CardArray) for each in np.nonzero(array))


def forget_the_search():
    gpu.find_gpu.cache_clear()
    gpu._take_gpu.cache_clear()


@pytest.fixture(autouse=True)
def all_work_is_large(monkeypatch):
    monkeypatch.setattr(gpu, "MIN_CALL_WORK", 0)
    monkeypatch.setattr(gpu, "MAX_BLOCK_VALUES", 2**14)
    monkeypatch.setattr(gpu, "MIN_BLOCK_VALUES", 2**8)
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
    elif gpu.find_gpu()[0] is None:
        pytest.skip(gpu.find_gpu()[1])


def operator_on(X, kernel=RBF, device="gpu", control=CPU):
    return gpu.on_device(CpuOperator(kernel, X, control), device, np.inf)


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


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_a_linear_fit_keeps_its_features_on_the_card(card, loss, monkeypatch):
    X, y = rows_and_targets(3000, 20, classes=2)
    params = SVMParams("classification", make_kernel("linear"), loss=loss, tol=1e-6)
    expected = fit_svm(X, y, None, params, CPU).weights()
    monkeypatch.setattr(LinearFeatures, "times", None)
    np.testing.assert_allclose(fit_svm(X, y, None, params, GPU).weights(), expected, atol=1e-4)


@pytest.mark.parametrize("max_upload", [np.inf, 0])
def test_features_on_the_card_give_the_hosts_products_even_if_it_fills_up(fake, max_upload):
    X, _ = rows_and_targets(300)
    random = np.random.default_rng(0)
    first = random.permutation(300)[:200]
    second = np.arange(0, 200, 2)
    on_card = on_gpu(LinearFeatures(X, CPU), operator_on(X)).take(first)
    assert isinstance(on_card, GpuFeatures)
    fake.max_upload = max_upload
    b = random.normal(size=200)
    np.testing.assert_allclose(on_card.times(b[:5]), X[first] @ b[:5])
    np.testing.assert_allclose(on_card.transpose_times(b), b @ X[first])
    np.testing.assert_array_equal(
        on_card.take(second).rows(second[:9]), X[first[second[second[:9]]]]
    )
    total = np.zeros((7, 7))
    on_card.add_outer_products(total, second, b[second], second % 4 // 2)
    bordered = np.c_[X[first[second]], np.eye(2)[second % 4 // 2]]
    np.testing.assert_allclose(np.tril(total), np.tril(bordered.T * b[second] @ bordered))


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
    monkeypatch.setattr(gpu, "MIN_JOB_WORK", 1e6)
    svmcli.SVR(device="cpu").fit(X, y).predict(X)
    svmcli.SVR().fit(csr_array(X), y)
    assert not fake.uploads
    svmcli.SVR().fit(X, y).predict(X)
    assert fake.uploads > 1 and caplog.text.count("computing on the GPU") == 1


def test_auto_moves_to_the_gpu_once_small_predictions_add_up(fake, monkeypatch):
    X, y = rows_and_targets(200)
    model = svmcli.SVR().fit(X, y)
    monkeypatch.setattr(gpu, "MIN_JOB_WORK", 2e6)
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
    assert fake.uploads > 2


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
    assert b"CardArray" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).block(np.arange(100)), expected)


def test_what_the_gpu_cannot_do_is_refused_by_name(fake):
    X, y = rows_and_targets(30)
    with pytest.raises(SvmError, match="cannot take sparse data"):
        svmcli.SVR(device="gpu").fit(csr_array(X), y)
    with pytest.raises(SvmError, match="cannot take the anova kernel"):
        svmcli.SVR(kernel="anova", device="gpu").fit(X, y)


@pytest.mark.parametrize("has_cupy", [False, True])
def test_without_a_card_gpu_is_one_error_and_auto_is_the_cpu(has_cupy, monkeypatch):
    def no_driver(array):
        raise RuntimeError("cudaErrorInsufficientDriver")

    monkeypatch.setitem(sys.modules, "cupy", FakeCupy(asarray=no_driver) if has_cupy else None)
    monkeypatch.setattr(gpu, "MIN_JOB_WORK", 0)
    X, y = rows_and_targets(30)
    reason = "cudaErrorInsufficientDriver" if has_cupy else "CuPy cannot be imported"
    with pytest.raises(SvmError, match=f"no GPU to use.*{reason}"):
        svmcli.SVR(device="gpu").fit(X, y)
    assert svmcli.SVR().fit(X, y).score(X, y) > 0.5
