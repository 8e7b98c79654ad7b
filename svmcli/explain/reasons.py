"""The columns of `predict --reasons`: what moved each row's result most, and its value there."""

from typing import Any

import numpy as np
import pandas as pd

from svmcli.drift.profile import Profile
from svmcli.explain.data_summary import time_texts
from svmcli.explain.shapley.columns import Contributions, contributions
from svmcli.explain.weights import has_words
from svmcli.files.table import Table
from svmcli.model.parts import FittedModel, Member
from svmcli.runtime.control import Control
from svmcli.steps import Columns
from svmcli.steps.engine.columns import DATE, spans
from svmcli.steps.engine.inputs import conformed
from svmcli.steps.tfidf import Tfidf

MAX_WORDS = 3
# A kernel model predicts a copy of a row for each of its words, and this many copies at once.
_COPIES_AT_ONCE = 2000


def reason_columns(
    model: FittedModel, profile: Profile, table: Table | Columns, count: int, control: Control
) -> dict[str, Any]:
    """Return `reason_1`, `value_1`, `effect_1`, ... for the `count` leading columns of each row.

    A model that counts words also gets `words_1`, ...: those behind a reason that is a text.
    """
    data = conformed(Columns.of(table), model.inputs)
    names = list(model.inputs)
    shape = len(data), min(count, len(names))
    effects = np.empty(shape)
    reasons, values, words = np.full((3, *shape), None)
    start = 0
    for block in contributions(model, profile, data, control):
        largest = np.argsort(-np.abs(block.values), axis=1, kind="stable")[:, : shape[1]]
        own_effects = np.take_along_axis(block.values, largest, axis=1)
        effects[start : start + len(largest)] = own_effects
        is_reason = np.abs(own_effects) > 0  # A column that moved nothing is none.
        for code in np.unique(largest[is_reason]).tolist():
            rows, places = np.nonzero(is_reason & (largest == code))
            cells = start + rows, places
            own = data.take(start + rows)
            reasons[cells] = names[code]
            values[cells] = _cell_texts(model, own, names[code])
            if any(_word_features(member, names[code]) for member in model.members):
                words[cells] = _leading_words(model, own, code, block, rows, control)
        start += len(largest)
    columns: dict[str, Any] = {}
    for place in range(shape[1]):
        columns[f"reason_{place + 1}"] = pd.array(reasons[:, place], "str")
        columns[f"value_{place + 1}"] = pd.array(values[:, place], "str")
        columns[f"effect_{place + 1}"] = effects[:, place]
        if any(map(has_words, model.members)):
            columns[f"words_{place + 1}"] = pd.array(words[:, place], "str")
    return columns


def _cell_texts(model: FittedModel, data: Columns, name: str) -> np.ndarray:
    """Return a column's values as the model read them, as text, and None for a gap."""
    (values,) = data.values([name])
    is_known = ~np.isnan(values)
    # Adding 0 turns -0 into 0, which np.unique would otherwise spell as whichever comes first.
    distinct, codes = np.unique(values[is_known] + 0.0, return_inverse=True)
    if name in data.categories:
        texts = [data.categories[name].levels.texts[int(code)] for code in distinct]
    elif data.kinds[name] == DATE:
        texts = time_texts(distinct, bool(model.formats.get(name, {}).get("clock")))
    else:
        texts = [f"{number:.15g}" for number in distinct.tolist()]
    cells = np.full(len(values), None)
    cells[is_known] = np.array(texts, object)[codes]
    return cells


def _word_features(member: Member, column: str) -> dict[str, str]:
    """Return the word of each feature that the step tfidf makes from a column."""
    for step in member.recipe.steps:
        if isinstance(step, Tfidf) and column in step.columns:
            place = step.columns.index(column)
            return dict(zip(step.outputs[place], step.vocabularies[place], strict=True))
    return {}


def _leading_words(
    model: FittedModel,
    data: Columns,
    code: int,
    block: Contributions,
    rows: np.ndarray,
    control: Control,
) -> np.ndarray:
    """Return for each text the words that push most in the direction of its column's effect.

    data: the `rows` of `block`. code: the column's place among the model's inputs.
    """
    direction = block.signs[rows] * np.sign(block.values[rows, code])
    parts = []
    for member in model.members:
        word_of = _word_features(member, list(model.inputs)[code])
        words = np.array([word_of.get(name) for name in member.recipe.features], object)
        if not words.any():  # A later step has mixed them.
            continue
        matrix = member.recipe.apply(data, control).matrix
        row, feature, drop = _drops(member, matrix, words.astype(bool), block.pairs[rows], control)
        push = member.weight * drop * direction[row]
        parts.append(pd.DataFrame({"row": row, "word": words[feature], "push": push}))
    cells = np.full(len(rows), None)
    if parts:
        pushes = pd.concat(parts).groupby(["row", "word"], as_index=False).sum()
        pushes = pushes[pushes["push"] > 0].sort_values("push", ascending=False, kind="stable")
        joined = pushes.groupby("row").head(MAX_WORDS).groupby("row")["word"].agg(", ".join)
        cells[joined.index] = joined.to_numpy()
    return cells


def _drops(
    member: Member, matrix: Any, is_word: np.ndarray, pairs: np.ndarray, control: Control
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row and the feature of each word, and how far the decision falls without it."""
    from scipy.sparse import coo_array, csr_array

    matrix = csr_array(matrix)
    cells = matrix.tocoo()
    row, feature, value = (each[is_word[cells.col]] for each in (cells.row, cells.col, cells.data))
    if member.svm.params.kernel.name == "linear":
        return row, feature, value * member.svm.weights()[pairs[row], feature]
    whole = member.svm.decision_function(matrix, control, precision="float64")
    drops = whole[row, pairs[row]]
    for part in spans(len(row), _COPIES_AT_ONCE):
        copies = matrix[row[part]]
        places = np.arange(copies.shape[0])
        copies -= coo_array((value[part], (places, feature[part])), copies.shape)
        without = member.svm.decision_function(copies, control, precision="float64")
        drops[part] -= without[places, pairs[row[part]]]
    return row, feature, drops
