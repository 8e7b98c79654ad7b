"""The step that weights words by term frequency and inverse document frequency."""

import re
import unicodedata
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from svmcli.runtime.control import Control
from svmcli.steps.bag import Bag, TermCounts, divide_by_row_norms
from svmcli.steps.engine.category import Levels
from svmcli.steps.engine.columns import Columns
from svmcli.steps.engine.setting import Setting
from svmcli.steps.engine.step import TidyRow, in_time

_ASCII_WORD = re.compile(r"\w+")
_UNSPACED = r"\u3041-\u30fa\u3400-\u9fff"  # kana and Chinese characters
_MARKS = r"\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # which \w leaves out
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+")


@dataclass(frozen=True, eq=False)
class Tfidf(TermCounts):
    """Replace text by sparse word weights named `column_word`, of length 1 in each row.

    A weight is the count times ln((1 + rows) / (1 + rows with the word)) + 1.

    vocabularies, idf: for each column, its words in training and that second factor.
    """

    name = "tfidf"
    settings: ClassVar = {
        "ngrams": Setting(int, 1, "Also count phrases of up to this many words", 1, 5),
        "min_rows": Setting(int, 1, "Keep words that occur in at least this many rows", 1),
        "max_words": Setting(int, 100_000, "Keep at most this many, those in most rows first", 1),
        "sublinear": Setting(bool, False, "Use 1 + ln(count) for the count"),
    }

    idf: list[np.ndarray]
    ngrams: int
    sublinear: bool

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        vocabularies = []
        idf = []
        for name in columns:
            column = data.categories[name]
            bag = column.levels.cached(count_words, control, settings.ngrams)
            rows = bag.frequencies(column.codes)
            kept = np.flatnonzero(rows >= settings.min_rows)
            if len(kept) > settings.max_words:
                kept = np.sort(kept[np.argsort(-rows[kept], kind="stable")[: settings.max_words]])
            vocabularies.append(bag.terms[kept].tolist())
            idf.append(np.log((1 + len(data)) / (1 + rows[kept])) + 1)
        outputs = cls.output_names(data, columns, vocabularies)
        return cls(columns, outputs, vocabularies, idf, settings.ngrams, settings.sublinear)

    def apply(self, data: Columns, control: Control) -> Columns:
        result = data.without(self.columns)
        for place, name in enumerate(self.columns):
            column = data.categories[name]
            bag = column.levels.cached(count_words, control, self.ngrams)
            weights = bag.matrix(column.codes, self.term_places[place])
            if self.sublinear:
                weights.data = 1 + np.log(weights.data)
            weights.data *= self.idf[place][weights.indices]
            divide_by_row_norms(weights, weights)
            result = result.with_sparse(self.outputs[place], weights)
        return result

    def tidy(self) -> list[TidyRow]:
        pairs = zip(self.columns, self.vocabularies, strict=True)
        return [(name, "words", len(vocabulary)) for name, vocabulary in pairs]


def count_words(levels: Levels, control: Control, ngrams: int) -> Bag:
    """Count the words, and the phrases of up to `ngrams` words, in each distinct text."""
    texts = list(map(_words, in_time(levels.texts, control)))
    if ngrams > 1:
        texts = [_with_phrases(words, ngrams) for words in in_time(texts, control)]
    terms = sorted(set(chain.from_iterable(in_time(texts, control))))
    index = dict(zip(terms, range(len(terms)), strict=True))
    words = chain.from_iterable(in_time(texts, control))
    found = np.fromiter(map(index.__getitem__, words), np.intp)
    owners = np.repeat(np.arange(len(texts)), np.fromiter(map(len, texts), np.intp))
    return Bag.count(owners, found, len(texts), terms)


def _words(text: str) -> list[str]:
    """Return the runs of letters, digits and underscores; in unspaced scripts, each character."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def _with_phrases(words: list[str], longest: int) -> list[str]:
    """Return the words, and all runs of up to `longest` of them."""
    sizes = range(1, longest + 1)
    return [" ".join(words[i : i + size]) for size in sizes for i in range(len(words) - size + 1)]
