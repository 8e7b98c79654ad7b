"""Every kernel for one pair of rows, written from its definition with no thought for speed."""

import math
from itertools import combinations


def dot(x, z):
    return math.fsum(a * b for a, b in zip(x, z, strict=True))


def anova(x, z, gamma, degree):
    return sum(math.exp(-gamma * (a - b) ** 2) for a, b in zip(x, z, strict=True)) ** degree


def bessel(x, z, gamma, order, degree):
    """Poisson's integral: the mean of cos(r cos t) under the weight sin(t)^(2 order)."""
    r = gamma * math.dist(x, z)
    angles = [math.pi * (step + 0.5) / 200 for step in range(200)]
    weights = [math.sin(t) ** (2 * order) for t in angles]
    return (dot(weights, [math.cos(r * math.cos(t)) for t in angles]) / sum(weights)) ** degree


def matern(x, z, gamma):
    r = math.sqrt(3) * gamma * math.dist(x, z)
    return (1 + r) * math.exp(-r)


def spline(x, z):
    return math.prod(
        1 + a * b + a * b * min(a, b) - (a + b) / 2 * min(a, b) ** 2 + min(a, b) ** 3 / 3
        for a, b in zip(x, z, strict=True)
    )


def spectrum(s, t, length, up_to):
    return sum(
        s[i : i + size] == t[j : j + size]
        for size in range(1 if up_to else length, length + 1)
        for i in range(len(s) - size + 1)
        for j in range(len(t) - size + 1)
    )


def subsequence(s, t, length, decay):
    def occurrences(text):
        return [
            ([text[i] for i in places], places[-1] - places[0] + 1)
            for places in combinations(range(len(text)), length)
        ]

    theirs = occurrences(t)
    return sum(decay ** (m + n) for u, m in occurrences(s) for v, n in theirs if u == v)


def weighted_degree(s, t, degree):
    return sum(
        2 * (degree - size + 1) / (degree * (degree + 1))
        for size in range(1, degree + 1)
        for i in range(min(len(s), len(t)) - size + 1)
        if s[i : i + size] == t[i : i + size]
    )


def tanimoto(x, z):
    return dot(x, z) / (dot(x, x) + dot(z, z) - dot(x, z)) if any(x) or any(z) else 1


def minmax(x, z):
    return sum(map(min, x, z)) / sum(map(max, x, z)) if any(x) or any(z) else 1


DEFINITIONS = {
    "linear": dot,
    "poly": lambda x, z, gamma, coef0, degree: (gamma * dot(x, z) + coef0) ** degree,
    "rbf": lambda x, z, gamma: math.exp(-gamma * math.dist(x, z) ** 2),
    "sigmoid": lambda x, z, gamma, coef0: math.tanh(gamma * dot(x, z) + coef0),
    "laplace": lambda x, z, gamma: math.exp(-gamma * math.dist(x, z)),
    "matern": matern,
    "anova": anova,
    "bessel": bessel,
    "spline": spline,
    "spectrum": spectrum,
    "subsequence": subsequence,
    "weighted-degree": weighted_degree,
    "tanimoto": tanimoto,
    "minmax": minmax,
    "wl": dot,  # of the subtree counts that the fingerprint step makes
}


def value(name, x, z, normalize_kernel=False, **settings):
    """Return the named kernel's value between two rows."""

    def plain(a, b):
        return DEFINITIONS[name](a, b, **settings)

    if not normalize_kernel:
        return plain(x, z)
    size = math.sqrt(plain(x, x) * plain(z, z))
    return plain(x, z) / size if size else 0
