import numpy as np
import pytest

from svmcli.errors import SvmError
from svmcli.svm.conformal import MAX_SCORES, Conformal


def test_margin_is_the_conformal_order_statistic():
    fitted = Conformal.from_residuals(np.r_[-np.arange(1.0, 20), np.nan])
    lower, upper = Conformal.from_state(fitted.state()).interval(np.array([100.0]), 0.9)
    assert (lower[0], upper[0]) == (82, 118)
    assert [fitted.bound(level) for level in (1e-12, 0.55, 0.95)] == [1, 11, 19]


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_cover_skewed_errors(level):
    seen, new = np.random.default_rng(0).lognormal(size=(2, 50_000)) - 1
    fitted = Conformal.from_residuals(seen)
    lower, upper = fitted.interval(np.zeros(len(new)), level)
    assert np.mean((lower <= new) & (new <= upper)) == pytest.approx(level, abs=0.01)
    assert len(fitted.scores) == MAX_SCORES
    assert fitted.bound(level) == np.sort(np.abs(seen))[int(np.ceil(level * 50_001)) - 1]


def test_class_sets_cover_and_are_never_empty():
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.full(4, 0.5), 8000)
    y = random.multinomial(1, chances).argmax(axis=1)
    fitted = Conformal.from_probabilities(chances[:4000], y[:4000])
    sets = fitted.class_sets(chances[4000:], 0.9)
    assert sets[np.arange(4000), y[4000:]].mean() == pytest.approx(0.9, abs=0.02)
    assert (fitted.class_sets(chances, 0.05).sum(axis=1) == 1).all()


@pytest.mark.parametrize(("level", "message"), [(90, "between 0 and 1"), (0.99, "0.95 or less")])
def test_unsupported_level_is_refused(level, message):
    with pytest.raises(SvmError, match=message):
        Conformal.from_residuals(np.ones(19)).bound(level)
