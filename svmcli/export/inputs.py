"""The inputs of an ONNX graph, cleaned as the table reader cleans a file's cells."""

import unicodedata
from collections.abc import Iterable
from itertools import product

import numpy as np

from svmcli.dataset.derived import needed_for
from svmcli.export.derived import derived_column
from svmcli.export.graph import GAP, Graph, Tensor
from svmcli.files.cells.numbers import read_number
from svmcli.files.cells.text_cells import respellings
from svmcli.files.options import Format
from svmcli.steps.engine.columns import CATEGORY, TEXT
from svmcli.workflow.model import Model

_NO_BREAK_SPACE = "\u00a0"
# With up to this many spaces, a level is matched whichever of them are no-break spaces (2^n forms).
_MAX_MIXED_SPACES = 5


def raw_columns(model: Model) -> list[str]:
    """Return the columns of the data that the model reads, itself or through a derived column."""
    return [name for name in needed_for(model.derived, model.inputs) if name not in model.derived]


def declare_inputs(graph: Graph, model: Model) -> dict[str, Tensor]:
    """Add an input for each raw column, and return cleaned and derived values, each (rows, 1)."""
    steps = [step for member in model.members for step in member.recipe.steps]
    texts = {}
    numbers = {}
    for name in raw_columns(model):
        column_format = model.formats.get(name, {})
        if column_format.get("kind") == "text" or model.inputs.get(name) in (CATEGORY, TEXT):
            levels = [level for step in steps for level in step.known_levels(name)]
            texts[name] = _clean_text(graph.input(name, object), column_format, levels)
        else:
            numbers[name] = _clean_numbers(graph.input(name, float), column_format)
    dates = [name for name, form in model.formats.items() if form["kind"] == "date"]
    for name, tree in model.derived.items():
        numbers[name] = derived_column(graph, tree, numbers, dates)
    return texts | numbers


def _clean_text(column: Tensor, column_format: Format, levels: list[str]) -> Tensor:
    """Turn markers into gaps, and other spellings of a level into that level.

    ONNX has no operator that normalises Unicode, so each spelling is listed and looked up.
    """
    meanings: dict[str, str] = {}
    for level in column_format.get("spellings", ()):
        meanings |= dict.fromkeys(respellings(level), level)
    meanings |= {level: level for level in levels}
    meanings |= column_format.get("slips", {})
    meanings |= dict.fromkeys(column_format.get("na", ()), GAP)
    replacements = {
        form: meaning
        for text, meaning in meanings.items()
        for form in _unicode_forms(text)
        if form != meaning
    }
    if not replacements:
        return column
    places = column.places_in(list(replacements))
    return (places < 0).choose(column, places.pick(list(replacements.values())))


def _unicode_forms(text: str) -> Iterable[str]:
    """Yield the text with composed and decomposed accents, and with plain and no-break spaces."""
    for form in dict.fromkeys([text, unicodedata.normalize("NFD", text)]):
        first, *words = form.split(" ")
        choices: Iterable[Iterable[str]]
        if len(words) <= _MAX_MIXED_SPACES:
            choices = product([" ", _NO_BREAK_SPACE], repeat=len(words))
        else:
            plain = " " * len(words)
            single = [plain[:at] + _NO_BREAK_SPACE + plain[at + 1 :] for at in range(len(words))]
            choices = [plain, _NO_BREAK_SPACE * len(words), *single]
        for spaces in choices:
            yield first + "".join(space + word for space, word in zip(spaces, words, strict=True))


def _clean_numbers(column: Tensor, column_format: Format) -> Tensor:
    """Turn a number that was named with --na, such as -999, into a gap."""
    for marker in filter(None, map(read_number, column_format.get("na", ()))):
        column = column.op("Equal", marker.point).choose(np.nan, column)
    return column
