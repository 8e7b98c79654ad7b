"""Correcting the winner of a search for having been chosen on the folds that score it."""

from collections.abc import Sequence

import numpy as np

from svmcli.metrics.predictions import mean_and_standard_error, mean_of_defined, ratio

# The correction is a mean, so its own error is a twentieth of a resample's spread.
REPLICATES = 400
# More folds than this, as in leave-one-out, are merged into this many before resampling.
MAX_BLOCKS = 50
# The mean scores that are held at once, which bounds the memory for thousands of candidates.
SCORES_AT_ONCE = 1 << 20


def corrected_scores(
    scores: np.ndarray,
    directions: Sequence[int],
    winner: int,
    reported: np.ndarray,
    repeats: int = 1,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the winner's scores less the optimism of choosing it, and the correction's error.

    Both have the shape (metrics,). The error is a standard error over the folds.

    This is the bootstrap bias correction of Tsamardinos, Greasidou and Borboudakis (2018). Each
    replicate chooses a winner on a resample of the out-of-fold results, and scores it on those
    that were not drawn. Whole folds are resampled, so groups stay together and any metric works.
    A correction never makes a score better.

    scores: (folds, candidates, metrics), NaN where undefined or not run. The first metric ranks.
    directions: 1 for each metric where larger is better, -1 where smaller is, and else 0.
    reported: the winner's uncorrected scores.
    repeats: how often the cross-validation was repeated. The repeats test the same rows, so each
        is resampled by itself.
    """
    reported = np.asarray(reported, float)
    if scores.shape[1] < 2 or len(scores) < 2 * repeats:
        return reported, np.zeros_like(reported)
    signs = np.asarray(directions)
    random = np.random.default_rng(seed % 2**64)
    optimism = [
        _optimism(_filled(_blocks(part * signs)), winner, random)
        for part in np.array_split(scores, repeats)
    ]
    mean, error = np.nan_to_num(mean_and_standard_error(np.concatenate(optimism).T))
    return reported - signs * np.maximum(mean, 0), np.where(mean > 0, error, 0)


def _over_folds(scores: np.ndarray) -> np.ndarray:
    return mean_of_defined(np.moveaxis(scores, 0, -1))


def _blocks(scores: np.ndarray) -> np.ndarray:
    if len(scores) <= MAX_BLOCKS:
        return scores
    return np.array([_over_folds(scores[start::MAX_BLOCKS]) for start in range(MAX_BLOCKS)])


def _filled(scores: np.ndarray) -> np.ndarray:
    """Fill in the folds that a candidate lacks, at its usual distance from the fullest candidates.

    A race drops candidates after a few folds, and those folds may be easier than the rest.
    """
    defined = (~np.isnan(scores)).sum(axis=0)
    fullest = np.where(defined == defined.max(axis=0), scores, np.nan)
    level = mean_of_defined(np.moveaxis(fullest, 1, -1))[:, None]
    return np.where(np.isnan(scores), level + _over_folds(scores - level), scores)


def _optimism(scores: np.ndarray, winner: int, random: np.random.Generator) -> np.ndarray:
    """Return (folds, metrics): the winner's lead over those chosen without each fold."""
    scores = scores[~np.isnan(scores[:, winner, 0])]
    n_folds, n_candidates, n_metrics = scores.shape
    if n_folds < 2:
        return np.full((1, n_metrics), np.nan)
    # Candidates that tie are chosen evenly, not by their place in the list.
    order = random.permutation(np.flatnonzero(~np.isnan(scores[:, :, 0]).any(axis=0)))
    ranking = scores[:, order, 0]
    draws = random.multinomial(n_folds, np.full(n_folds, 1 / n_folds), REPLICATES)
    pieces = np.array_split(draws, 1 + REPLICATES * n_candidates // SCORES_AT_ONCE)
    chosen = order[np.concatenate([(piece @ ranking).argmax(axis=1) for piece in pieces])]

    # Comparing within each fold cancels how easy the fold is, which steadies the mean.
    gaps = scores[:, [winner]] - scores[:, chosen]
    counts = (draws.T == 0)[..., None] & ~np.isnan(gaps)
    return ratio(np.where(counts, gaps, 0).sum(axis=1), counts.sum(axis=1))
