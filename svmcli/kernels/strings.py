"""Measures between strings, over their Unicode code points."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcli.errors import Cure, SvmError
from svmcli.kernels.kernel import Block, Measure, Rows
from svmcli.kernels.vectors import Dot
from svmcli.runtime.host import require_memory

# The subsequence kernel takes time in proportion to the product of two lengths.
MAX_SUBSEQUENCE_LETTERS = 20_000
_HASH_BITS = 62
# Counting takes this much for each substring, and as much for each letter.
_BYTES_PER_SUBSTRING = 60


def _sparse(parts: Any, shape: tuple[int, int]) -> Rows:
    from scipy.sparse import csr_array

    return csr_array(parts, shape=shape)


def _letters(texts: Rows) -> Rows:
    """Return a sparse matrix that holds, for each text and position, the code point plus one."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    starts = np.concatenate([[0], np.cumsum(lengths)])
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4") + 1.0
    positions = np.arange(len(codes)) - np.repeat(starts[:-1], lengths)
    return _sparse((codes, positions, starts), shape=(len(texts), lengths.max(initial=1)))


@dataclass(frozen=True)
class Spectrum(Dot):
    """The dot product of counts of substrings of one length, or of every length up to it.

    A substring's column is its 62-bit hash, so nothing is learned from the training rows.
    """

    length: int
    up_to: bool

    def embed(self, X: Rows) -> Rows:
        letters = _letters(X)
        codes = letters.data.astype(np.uint64)
        lengths = np.diff(letters.indptr)
        self._require_room(lengths)
        owners = np.repeat(np.arange(len(X)), lengths)
        room = lengths[owners] - letters.indices
        hashes = np.zeros(len(codes), np.uint64)
        rows = []
        columns = []
        for size in range(1, self.length + 1):
            hashes = (hashes + np.roll(codes, 1 - size)) * np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(29)
            if self.up_to or size == self.length:
                rows.append(owners[room >= size])
                columns.append((hashes[room >= size] >> np.uint64(64 - _HASH_BITS)).view(np.int64))
        places = np.concatenate(rows), np.concatenate(columns)
        return _sparse((np.ones(len(places[0])), places), shape=(len(X), 1 << _HASH_BITS))

    def _require_room(self, lengths: np.ndarray) -> None:
        """Refuse texts whose substrings would not fit in memory.

        A text of n letters has n - k + 1 substrings of each length k <= n.
        """
        shortest = 1 if self.up_to else self.length
        longest = np.minimum(lengths, self.length)
        sizes = np.maximum(longest - shortest + 1, 0)
        count = float((sizes * (lengths + 1 - (shortest + longest) / 2)).sum())
        needed = _BYTES_PER_SUBSTRING * (count + lengths.sum())
        cure = [Cure("--length", "lower --length"), Cure(None, "use less text")]
        require_memory(needed, f"counting {count:,.0f} substrings", cure)


@dataclass(frozen=True)
class Subsequence(Measure):
    """Counts shared subsequences of one length, each weighted by decay^(its span in both strings).

    Lodhi et al. (2002), Text classification using string kernels.
    """

    length: int
    decay: float

    def embed(self, X: Rows) -> Rows:
        letters = _letters(X)
        if letters.shape[1] > MAX_SUBSEQUENCE_LETTERS:
            raise SvmError(
                f"a text has {letters.shape[1]:,} characters, and the subsequence kernel takes "
                f"at most {MAX_SUBSEQUENCE_LETTERS:,}",
                cure=[Cure("--kernel", "use --kernel spectrum")],
            )
        return letters

    def against(self, Z: Rows) -> Block:
        from svmcli.kernels.alignments import blocks_against, subsequences

        steps = self.length * Z.shape[1] ** 2
        return blocks_against(Z, subsequences, (self.length, self.decay), steps)

    def diagonal(self, X: Rows) -> np.ndarray:
        """Also refuse values outside the range of a float, which would give a constant model."""
        from svmcli.kernels.alignments import own_subsequences

        values = own_subsequences(X, self.length, self.decay)
        if not np.isfinite(values).all():
            cure = [Cure("--length", "lower --length or --decay")]
            raise SvmError("the subsequence kernel overflows", cure=cure)
        if (values[np.diff(X.indptr) >= self.length] < np.finfo(float).tiny).any():
            cure = [Cure("--length", "lower --length, or raise --decay")]
            raise SvmError("the subsequence kernel underflows to 0", cure=cure)
        return values


@dataclass(frozen=True)
class WeightedDegree(Measure):
    """Counts the substrings of each length k <= d that match at the same position.

    They weigh 2 (d - k + 1) / (d (d + 1)): Raetsch and Sonnenburg (2004), Accurate splice site
    detection for Caenorhabditis elegans.
    """

    degree: int

    def embed(self, X: Rows) -> Rows:
        return _letters(X)

    def against(self, Z: Rows) -> Block:
        from svmcli.kernels.alignments import aligned_runs, blocks_against

        return blocks_against(Z, aligned_runs, (self.degree,), Z.shape[1])

    def diagonal(self, X: Rows) -> np.ndarray:
        d = self.degree
        k = np.arange(1, self.degree + 1)
        substrings = np.maximum(np.diff(X.indptr)[:, None] - k + 1, 0)
        return (substrings * (2 * (d - k + 1))).sum(axis=1) / (d * (d + 1))
