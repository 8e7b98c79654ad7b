"""Write results: a table on a terminal, CSV in a pipe, or the format that was asked for."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from svmcli.cli import console
from svmcli.errors import SvmError
from svmcli.files.archive import check_result_path
from svmcli.files.writing import format_of, json_text, open_output, printable, write_table
from svmcli.model.protection import keeping_training_data
from svmcli.settings.declared import SETTINGS

if TYPE_CHECKING:
    from svmcli.model.parts import FittedModel

SHOWN_DIGITS = 7  # significant digits on a terminal, as R prints


@dataclass(frozen=True)
class Output:
    """A file, or `-` for standard output, and the format to write."""

    path: str
    format: str

    @classmethod
    def chosen(
        cls,
        path: str | None,
        format: str | None,
        inputs: Iterable[str | None] = (),
        models: Iterable["FittedModel"] = (),
    ) -> "Output":
        """Check the place at once, so that a bad one is refused before the work.

        It may be none of `inputs`, and not the data that one of `models` was trained on.
        """
        path = path or "-"
        check_result_path(path, inputs)
        for model in models:
            model.check_output(path)
        if format is not None:
            if path.lower().endswith((".xlsx", ".parquet")):
                raise SvmError(f"{path} cannot hold {format}", "--format", "leave it out")
            return cls(path, SETTINGS["format"].read(format, "--format"))
        return cls(path, "table" if path == "-" and sys.stdout.isatty() else format_of(path))

    def stream(self, frames: Iterable[pd.DataFrame]) -> None:
        """Write each chunk of one table as soon as it is made. A closed pipe ends the command."""
        if self.format != "table":
            with keeping_training_data(self.path):
                write_table(frames, self.path, self.format)
            return
        with keeping_training_data(self.path), open_output(self.path) as stream:
            for number, frame in enumerate(frames):
                stream.write(_aligned(frame, header=not number).encode(errors="backslashreplace"))
                stream.flush()

    def table(self, frame: pd.DataFrame, value: str | None = None) -> None:
        """Write a whole table. `value` names the only column that `--format value` prints."""
        with console.despite_closed_pipe():
            self.stream([frame[[value]] if value and self.format == "value" else frame])

    def summary(self, entries: Mapping[str, Any]) -> None:
        """Write named values: one object in JSON, and `name,value` rows in the other formats."""
        if self.format in ("json", "jsonl"):
            self.text(json_text(dict(entries)) + "\n")
            return
        spell = _shown if self.format == "table" else _cell
        values = pd.Series([spell(value) for value in entries.values()], dtype=object)
        self.table(pd.DataFrame({"name": list(entries), "value": values}), "value")

    def text(self, text: str) -> None:
        """Write text as it is."""
        with (
            console.despite_closed_pipe(),
            keeping_training_data(self.path),
            open_output(self.path) as stream,
        ):
            stream.write(text.encode(errors="backslashreplace"))


def _cell(value: Any) -> Any:
    """Return a summary's value as one cell of a file."""
    return json_text(value) if isinstance(value, list | dict | bool) else value


def _shown(value: Any) -> str:
    """Return a value as a terminal shows it."""
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    if isinstance(value, bool | dict):
        return printable(json_text(value))
    if pd.isna(value):
        return ""
    return f"{value:.{SHOWN_DIGITS}g}" if isinstance(value, float) else printable(str(value))


def _aligned(frame: pd.DataFrame, header: bool) -> str:
    """Return the frame as lines of aligned columns. Nothing is cut short.

    `rich.table.Table` would draw the same, but tens of times more slowly than `predict` streams.
    """
    columns = [_aligned_column(str(name), column, header) for name, column in frame.items()]
    return "".join("  ".join(row).rstrip() + "\n" for row in zip(*columns, strict=True))


def _aligned_column(name: str, column: pd.Series, header: bool) -> list[str]:
    """Pad a column's cells to one width on the screen, with numbers to the right."""
    from rich.cells import cell_len

    cells = [printable(name), *map(_shown, column.tolist())]
    widths = [cell_len(cell) for cell in cells]
    full_width = max(widths)
    is_numeric = column.dtype.kind in "fiu"
    padded = []
    for cell, width in zip(cells, widths, strict=True):
        gap = " " * (full_width - width)
        padded.append(gap + cell if is_numeric else cell + gap)
    title, *body = padded
    return [title, "─" * full_width, *body] if header else body
