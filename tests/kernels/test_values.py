"""Each kernel in the table against its definition, by every way in which it is computed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from svmcli.errors import SvmError
from svmcli.kernels import KERNELS, heuristics, kernel_name, make_kernel
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.strings import MAX_SUBSEQUENCE_LETTERS
from svmcli.runtime import host
from svmcli.runtime.control import Control
from tests.kernels.definitions import DEFINITIONS, value

SETTINGS = {
    "gamma": st.floats(0.01, 2),
    "coef0": st.floats(-2, 2),
    "degree": st.integers(1, 5),
    "order": st.integers(0, 4) | st.just(100),
    "length": st.integers(1, 4),
    "decay": st.floats(0.1, 1),
    "up_to": st.booleans(),
    "normalize_kernel": st.booleans(),
}
NUMBERS = st.just(0.0) | st.floats(-3, 3).map(lambda x: round(x, 6))
COUNTS = st.integers(0, 3).map(float)
TEXTS = (
    st.text("ab", max_size=7) | st.text("aA \0é漢😀\U0010ffff", max_size=7) | st.text(max_size=4)
)
PATHS = ("numpy", "compiled")
CLOSE = {"rtol": 1e-9, "atol": 1e-9}


@st.composite
def cases(draw, name):
    """Draw a kernel, some rows, and the same rows as the kernel takes them."""
    kind = KERNELS[name]
    count = draw(st.integers(1, 7))
    kernel = make_kernel(name, **{key: draw(SETTINGS[key], label=key) for key in kind.defaults})
    if kind.takes == "string":
        rows = np.array(draw(st.lists(TEXTS, min_size=count, max_size=count)), object)
        return kernel, rows, rows
    cells = COUNTS if kind.takes == "molecule" else NUMBERS
    rows = draw(arrays(float, (count, draw(st.integers(1, 12))), elements=cells, fill=st.nothing()))
    rows[draw(st.integers(0, count)) :][:1] = 0
    return kernel, rows, csr_array(rows) if draw(st.booleans()) else rows


def block(kernel, vectors, X, path, jobs=None):
    """Return K (rows of X, vectors), as the expansion that has one vector for each output."""
    each = np.arange(vectors.shape[0])
    terms = [(each, np.eye(len(each)), each)]
    control = Control(jobs)
    dtype = np.float64 if path == "compiled" else None
    return CpuOperator(kernel, vectors, control).expand(X, terms, len(each), control, dtype)


def defined(kernel, X, Z):
    values = [[value(kernel.name, x, z, **kernel.settings) for z in Z] for x in X]
    return np.array(values, float).reshape(len(X), len(Z))


def test_every_kernel_has_a_definition():
    assert KERNELS.keys() == {*DEFINITIONS, "precomputed"}


@pytest.mark.parametrize("name", DEFINITIONS)
@given(data=st.data())
def test_blocks_equal_the_definition(name, data):
    kernel, rows, given_rows = data.draw(cases(name))
    start, end = (data.draw(st.integers(0, len(rows))) for _ in range(2))
    X = kernel.measure.embed(given_rows[start:])
    Z = kernel.measure.embed(given_rows[:end])
    expected = defined(kernel, rows[start:], rows[:end])
    for path in PATHS:
        np.testing.assert_allclose(block(kernel, Z, X, path), expected, err_msg=path, **CLOSE)


@pytest.mark.parametrize("name", DEFINITIONS)
@given(data=st.data())
def test_the_diagonal_agrees_with_the_blocks(name, data):
    kernel, _, rows = data.draw(cases(name))
    X = kernel.measure.embed(rows)
    diagonal = CpuOperator(kernel, X, Control()).diagonal()
    np.testing.assert_allclose(diagonal, block(kernel, X, X, "compiled").diagonal(), **CLOSE)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_blocks_that_span_several_panels(name):
    rng = np.random.default_rng(0)
    takes = KERNELS[name].takes
    rows = rng.poisson(1, (150, 5)) / 2
    if takes == "string":
        rows = np.array(["".join(rng.choice(list("ab"), rng.integers(8))) for _ in rows], object)
    kernel = make_kernel(name, rows)
    X = kernel.measure.embed(rows)
    sample = np.arange(0, 150, 29)
    found = block(kernel, X, X, "compiled", jobs=2)
    np.testing.assert_allclose(found[sample], defined(kernel, rows[sample], rows), **CLOSE)
    np.testing.assert_allclose(found, block(kernel, X, X, "numpy").T, **CLOSE)
    if KERNELS[name].definite:
        assert np.linalg.eigvalsh(found)[0] > -1e-9 * np.abs(found).max()


@pytest.mark.parametrize("path", PATHS)
@given(data=st.data())
def test_precomputed_values_are_the_columns_of_the_support_vectors(path, data):
    kernel = make_kernel("precomputed")
    count = data.draw(st.integers(1, 6))
    gram = data.draw(arrays(float, (count, count), elements=NUMBERS))
    new = data.draw(arrays(float, (data.draw(st.integers(0, 5)), count), elements=NUMBERS))
    support = np.array(data.draw(st.permutations(range(count)))[: count // 2 + 1])
    measure = kernel.measure
    vectors = measure.recall(measure.keep(gram, support))
    np.testing.assert_array_equal(block(kernel, vectors, measure.embed(new), path), new[:, support])
    np.testing.assert_array_equal(measure.diagonal(measure.embed(gram)), gram.diagonal())


@pytest.mark.parametrize(
    ("typed", "name"),
    [("radial", "rbf"), (" Polynomial", "poly"), ("weighted_degree", "weighted-degree")],
)
def test_other_spellings(typed, name):
    assert kernel_name(typed) == name


def test_mistakes_are_refused():
    with pytest.raises(SvmError, match="did you mean laplace"):
        kernel_name("laplas")
    with pytest.raises(SvmError, match="degree does not apply"):
        make_kernel("linear", degree=2)
    with pytest.raises(SvmError, match="negative"):
        make_kernel("minmax").measure.embed(np.array([[1.0, -1.0]]))
    long = np.array(["a" * (MAX_SUBSEQUENCE_LETTERS + 1)], object)
    with pytest.raises(SvmError, match="spectrum"):
        make_kernel("subsequence").measure.embed(long)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("ab" * 40, {"length": 60, "decay": 0.001}, "underflows"),
        # Each of these letters can match any other, in more ways than a float can count.
        ("a" * 540, {"length": 270, "decay": 1.0}, "overflows"),
    ],
    ids=["small", "large"],
)
def test_subsequence_values_beyond_a_float_are_refused(text, settings, message):
    with pytest.raises(SvmError, match=message):
        make_kernel("subsequence", **settings).measure.embed(np.array(["a", text], object))


def test_subsequences_do_not_depend_on_how_the_calls_are_cut(monkeypatch):
    rows = np.array(["abcab", "", "bca", "ccabcaab", "ab"], object)
    kernel = make_kernel("subsequence", length=2)
    monkeypatch.setattr(heuristics, "STRING_STEPS_PER_CALL", 2 * 2 * 8**2)
    X = kernel.measure.embed(rows)
    np.testing.assert_allclose(block(kernel, X, X, "numpy"), defined(kernel, rows, rows), **CLOSE)


def test_substrings_that_exceed_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: 10**9)
    texts = np.array(["acgt" * 25_000, "ac", ""], object)
    count = sum(max(len(text) - size + 1, 0) for text in texts for size in range(1, 1001))
    with pytest.raises(SvmError, match=f"counting {count:,} substrings.*--length"):
        make_kernel("spectrum", length=1000, up_to=True).measure.embed(texts)
