import numpy as np
import pytest

from svmcli.metrics import Predictions


@pytest.fixture
def classified():
    """Makes noisy predictions of k classes, with many tied probabilities if asked."""

    def make(k, n=120, seed=0, ties=False, weighted=False, gap=1.2):
        random = np.random.default_rng(seed)
        truth = random.permutation(np.arange(n) % (k + 1) % k)
        evidence = random.normal(size=(n, k)) + gap * np.eye(k)[truth]
        odds = np.exp(evidence.round() if ties else evidence)
        chances = odds / odds.sum(axis=1, keepdims=True)
        return Predictions(
            "classification",
            truth,
            chances.argmax(axis=1),
            labels=tuple("abcdefgh"[:k]),
            positive=1 if k == 2 else None,
            probabilities=chances,
            weights=random.uniform(0.2, 3, n) if weighted else None,
        )

    return make


@pytest.fixture
def regressed():
    def make(n=120, seed=0, weighted=False):
        random = np.random.default_rng(seed)
        truth = random.normal(10, 2, n)
        weights = random.uniform(0.2, 3, n) if weighted else None
        return Predictions("regression", truth, truth + random.normal(size=n), weights=weights)

    return make
