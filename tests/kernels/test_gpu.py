"""The GPU's operator: on a card if there is one, and always on numpy posing as CuPy."""

import logging
import multiprocessing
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
from svmcli.kernels import devices, make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.devices import on_device
from svmcli.kernels.gpu import device as device_module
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
    device_module.find_gpu.cache_clear()
    device_module.has_true_float32.cache_clear()


@pytest.fixture(autouse=True)
def all_work_is_large(monkeypatch):
    monkeypatch.setattr(gpu, "MIN_CALL_WORK", 0)
    monkeypatch.setattr(device_module, "MAX_BLOCK_VALUES", 2**14)
    monkeypatch.setattr(device_module, "MIN_BLOCK_VALUES", 2**8)
    monkeypatch.setattr(devices, "usable_cores", lambda: 1)
    monkeypatch.setattr(devices, "AUTO", devices.AutoDevice())
    monkeypatch.setattr(devices, "TRIAL_ROWS", 64)
    monkeypatch.setattr(devices, "TRIAL_WORK", 0)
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
    elif device_module.find_gpu()[0] is None:
        pytest.skip(device_module.find_gpu()[1])


def operator_on(X, kernel=RBF, device="gpu", control=CPU):
    return gpu.GpuOperator(kernel, X, control, device)


@pytest.fixture
def trial(monkeypatch):
    """Make all work large enough for auto's trial, and return the seconds that it will measure."""
    seconds = {CpuOperator: 2.0, gpu.GpuOperator: 1.0}
    timed = devices._timed_product

    def product(operator, *arguments):
        return timed(operator, *arguments)[0], seconds[type(operator)]

    monkeypatch.setattr(devices, "_timed_product", product)
    monkeypatch.setattr(devices, "MIN_JOB_WORK", 0)
    monkeypatch.setattr(devices, "MIN_TOTAL_WORK", 0)
    return seconds


def auto_takes_gpu(X, kernel=RBF, dtype=np.float32):
    return isinstance(on_device(CpuOperator(kernel, X, CPU), "auto", 1e4, dtype), gpu.GpuOperator)


def fail(*arguments, **options):
    raise RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")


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
    assert svm.converged
    assert gradient[can_rise].max() - gradient[can_fall].min() <= 2e-3


def test_a_card_that_shortens_float32_computes_in_float64(fake, monkeypatch):
    X, _ = rows_and_targets(100)
    arguments = np.arange(100), None, np.ones((1, 100)), np.float32
    expected = DEFINITIONS["rbf"](X, X).sum(axis=0)
    assert 1e-9 < np.abs(operator_on(X).matvec(*arguments) - expected).max() < 1e-4
    forget_the_search()
    with monkeypatch.context() as patch:
        patch.setattr(fake, "asnumpy", lambda array: array.values.astype(np.float16))
        assert not device_module.has_true_float32(fake)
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
    np.testing.assert_allclose(operator.block(np.arange(60)), expected, rtol=1e-11, atol=1e-11)
    params = SVMParams("regression", kernel, tol=1e-6)
    found, on_cpu = (fit_svm(X, y, None, params, c).decision_function(X, c) for c in (GPU, CPU))
    np.testing.assert_allclose(found, on_cpu, atol=1e-4)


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


def test_auto_does_not_look_for_a_gpu_for_small_work(monkeypatch):
    monkeypatch.setattr(devices, "find_gpu", fail)
    X, y = rows_and_targets(200, 160)
    assert svmcli.SVR().fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [*DEFINITIONS, "anova", "bessel", "spline"])
def test_auto_takes_a_gpu_that_agrees_and_is_faster(card, trial, name, dtype, caplog):
    caplog.set_level(logging.INFO, "svmcli")
    X, _ = rows_and_targets(200)
    assert auto_takes_gpu(X, make_kernel(name, X), dtype)
    assert auto_takes_gpu(X, make_kernel(name, X), dtype)
    assert caplog.text.count("computing on the GPU") == 1


def test_auto_leaves_a_gpu_that_is_slower_than_all_cores(fake, trial, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "svmcli")
    monkeypatch.setattr(devices, "usable_cores", lambda: 4)
    assert not auto_takes_gpu(rows_and_targets(200)[0])
    assert "faster than the GPU" in caplog.text


def test_auto_leaves_a_gpu_that_gives_other_numbers(fake, trial, monkeypatch, caplog):
    monkeypatch.setattr(fake, "asnumpy", lambda array: array.values * 1.01)
    assert not auto_takes_gpu(rows_and_targets(200)[0])
    assert "disagree" in caplog.text


def test_auto_adds_up_the_jobs_of_a_process(fake, trial, monkeypatch):
    monkeypatch.setattr(devices, "MIN_TOTAL_WORK", 5e5)
    X, _ = rows_and_targets(200, 4)
    assert [auto_takes_gpu(X) for _ in range(4)] == [False, False, True, True]


@pytest.mark.parametrize("after_trial", [False, True])
def test_a_cuda_error_under_auto_leads_to_the_cpu(fake, trial, monkeypatch, caplog, after_trial):
    X, y = rows_and_targets(200, 160)
    model = svmcli.SVR(gamma=0.2)
    if after_trial:
        assert auto_takes_gpu(X)
    monkeypatch.setattr(fake, "concatenate", fail)
    expected = svmcli.SVR(gamma=0.2, device="cpu").fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected, atol=0.01)
    assert "the GPU failed (CUBLAS_STATUS_ALLOC_FAILED), so the CPU does the work" in caplog.text


def test_a_cuda_error_under_gpu_is_one_error(fake, monkeypatch):
    monkeypatch.setattr(fake, "concatenate", fail)
    with pytest.raises(SvmError, match=r"the GPU failed \(CUBLAS_STATUS_ALLOC_FAILED"):
        svmcli.SVR(device="gpu").fit(*rows_and_targets(200, 160))


def test_a_forked_child_gets_an_answer_from_one_device_or_the_other(card):
    X, _ = rows_and_targets(50)
    rows = np.arange(50)
    operator_on(X).block(rows)

    def child():
        block = operator_on(X, device="auto").block(rows)
        np.testing.assert_allclose(block, DEFINITIONS["rbf"](X, X), atol=1e-12)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


def test_all_threads_share_one_copy_of_the_data_and_one_gpu_thread(fake):
    X, y = rows_and_targets(3000, 160, classes=3)
    fit_svm(X, y, None, SVMParams("classification", make_kernel("rbf", X)), replace(GPU, jobs=3))
    assert fake.matrices == [(3000, 160)]
    assert len(fake.threads) == 1


@pytest.mark.parametrize("name", ["rbf", "laplace", "matern"])
def test_a_huge_input_is_far_from_every_vector(card, name):
    X, y = rows_and_targets(100)
    svm = fit_svm(X, y, None, SVMParams("regression", make_kernel(name, X)))
    X[0, :2] = 1e308, -1e308
    assert svm.decision_function(X, GPU)[0] == pytest.approx(svm.intercept)


def test_the_stand_in_refuses_what_cupy_refuses(card):
    array = device_module.find_gpu()[0].asarray(np.arange(3))
    for misuse in np.asarray, np.arange(3).__getitem__, np.arange(3).__add__:
        with pytest.raises(TypeError):
            misuse(array)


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
    assert fake.matrices


def test_running_out_of_the_cards_memory_leaves_the_earlier_model(svm, fake):
    svm("fit penguins.csv -t sex -o m.svm")
    before = Path("m.svm").read_bytes()
    fake.max_matrix = 100
    failed = svm("fit penguins.csv -t sex --approximate 20 --device gpu -o m.svm", status=2)
    assert "free memory cannot hold" in failed.err
    assert Path("m.svm").read_bytes() == before


def test_blocks_shrink_to_the_memory_and_only_auto_goes_on_without_the_card(fake):
    X, _ = rows_and_targets(200)
    rows = np.arange(200)
    expected = DEFINITIONS["rbf"](X, X)
    fake.max_block = 1000
    np.testing.assert_allclose(operator_on(X).block(rows), expected, atol=1e-12)
    failures = fake.failed_allocations
    operator = operator_on(X)
    operator.block(rows)
    operator.take(rows).block(rows)
    assert fake.failed_allocations == 2 * failures
    fake.max_matrix = 500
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
def test_without_a_card_gpu_is_one_error_and_auto_is_the_cpu(has_cupy, trial, monkeypatch):
    module = FakeCupy()
    module.ones = fail
    monkeypatch.setitem(sys.modules, "cupy", module if has_cupy else None)
    X, y = rows_and_targets(30)
    reason = "CUBLAS_STATUS" if has_cupy else "CuPy cannot be imported"
    with pytest.raises(SvmError, match=f"no GPU to use.*{reason}"):
        svmcli.SVR(device="gpu").fit(X, y)
    assert svmcli.SVR().fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_warps_add_their_absolute_differences(card, dtype):
    X = rows_and_targets(200)[0].astype("f4").astype(float)
    squared = cdist(X[:, :3], X[:, :3], "sqeuclidean") + cdist(X[:, 3:], X[:, 3:], "cityblock")
    operator = operator_on(X, make_kernel("laplace", n_warps=2, gamma=0.2))
    found = operator.matvec(np.arange(200), None, np.eye(200), dtype)
    assert found == pytest.approx(np.exp(-0.2 * np.sqrt(squared)), abs=1e-5)
