"""How often the metrics' 95% intervals hold the true value, in simulation.

Run as `python -m benchmarks.coverage [TRIALS [ROWS]]`. The true value is the metric on a large
population, and each trial draws a test set from it.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from svmcli.metrics import Predictions, differences, estimates, metrics_for

POPULATION = 400_000

# Two models' predictions of the same n rows; the second is a noisier relative of the first.
Simulation = Callable[[np.random.Generator, int], tuple[Predictions, Predictions]]


def classes(
    random: np.random.Generator, n: int, shares: tuple[float, ...], gap: float
) -> tuple[Predictions, Predictions]:
    """Simulate normal scores in which the true class leads by `gap` standard deviations."""
    k = len(shares)
    truth = random.choice(k, n, p=shares)
    signal = random.normal(size=(n, k)) + gap * np.eye(k)[truth]

    def model(evidence: np.ndarray) -> Predictions:
        odds = np.exp(gap * evidence) * shares
        chances = odds / odds.sum(axis=1, keepdims=True)
        labels = tuple("abcdefgh"[:k])
        positive = 0 if k == 2 else None
        return Predictions(
            "classification", truth, chances.argmax(axis=1), labels, positive, None, chances
        )

    return model(signal), model(signal + 0.4 * random.normal(size=(n, k)))


def numbers(
    random: np.random.Generator, n: int, noise: Callable[..., np.ndarray], skewed: bool = False
) -> tuple[Predictions, Predictions]:
    """Simulate errors drawn by `noise`; with `skewed`, relative errors of a lognormal target."""
    signal = random.lognormal(0, 0.6, n) if skewed else 50 + 2 * random.normal(size=n)
    truth = signal * np.exp(noise(random, n)) if skewed else signal + noise(random, n)
    other = signal + 0.2 * signal.std() * random.normal(size=n)
    return Predictions("regression", truth, signal), Predictions("regression", truth, other)


def flags(random: np.random.Generator, n: int) -> tuple[Predictions, Predictions]:
    first, second = random.random((2, n)) < 0.015
    return Predictions("novelty", first, first), Predictions("novelty", second, second)


CASES: dict[str, tuple[Simulation, int]] = {
    "two classes, weak": (partial(classes, shares=(0.5, 0.5), gap=0.6), 200),
    "two classes, 1 in 5": (partial(classes, shares=(0.2, 0.8), gap=1.8), 200),
    "two classes, near perfect": (partial(classes, shares=(0.2, 0.8), gap=3.3), 200),
    "four classes": (partial(classes, shares=(0.2, 0.2, 0.25, 0.35), gap=1.8), 200),
    "three classes, near perfect": (partial(classes, shares=(0.2, 0.3, 0.5), gap=3.5), 200),
    "normal errors": (partial(numbers, noise=lambda r, n: r.normal(size=n)), 200),
    "Student errors, 5 df": (partial(numbers, noise=lambda r, n: r.standard_t(5, n)), 200),
    "exponential errors": (partial(numbers, noise=lambda r, n: r.exponential(size=n) - 1), 200),
    "lognormal errors": (partial(numbers, noise=lambda r, n: r.lognormal(size=n) - 1.65), 200),
    "skewed target": (partial(numbers, noise=lambda r, n: r.normal(0, 0.3, n), skewed=True), 200),
    "outliers, 1.5%": (flags, 200),
    "two classes, 1 in 100": (partial(classes, shares=(0.01, 0.99), gap=2.5), 5000),
}


def coverage(
    simulate: Simulation, rows: int, trials: int, paired: bool, population: int = POPULATION
) -> pd.Series:
    """Return each metric's share of trials whose interval holds the population's value."""
    random = np.random.default_rng(0)
    first, second = simulate(random, population)
    metrics = metrics_for(first.task, probabilities=True)
    truth = np.array([metric(first) - (metric(second) if paired else 0) for metric in metrics])
    held = []
    for trial in range(trials):
        drawn = random.integers(population, size=rows)
        if paired:
            found = differences(first.take(drawn), second.take(drawn), metrics, trial)
        else:
            found = estimates(first.take(drawn), metrics, trial)
        held.append([e.lower <= value <= e.upper for e, value in zip(found, truth, strict=True)])
    return pd.Series(np.mean(held, axis=0), [metric.name for metric in metrics])


def run(trials: int = 1000, size: int | None = None) -> None:
    """Print, for each case, the mean coverage over its metrics and the lowest."""
    print("| Case | Rows | Interval of | Trials | Mean coverage | Lowest | Metric |")
    print("|---|---|---|---|---|---|---|")
    for name, (simulate, usual) in CASES.items():
        rows = size or usual
        for paired in (False, True):
            shares = coverage(simulate, rows, trials, paired)
            print(
                f"| {name} | {rows} | {'difference' if paired else 'score'} | {trials} "
                f"| {shares.mean():.3f} | {shares.min():.3f} | {shares.idxmin()} |",
                flush=True,
            )


if __name__ == "__main__":
    run(*map(int, sys.argv[1:3]))
