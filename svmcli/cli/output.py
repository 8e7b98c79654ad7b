"""Write results: a table on a terminal, CSV in a pipe, or the format that was asked for."""

import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from svmcli.cli import console
from svmcli.errors import SvmError
from svmcli.files.outputs import check_output, open_output
from svmcli.files.writing import format_of, json_text, write_table
from svmcli.settings.declared import SETTINGS

if TYPE_CHECKING:
    from svmcli.model.parts import FittedModel


@dataclass(frozen=True)
class Output:
    """A file, or `-` for standard output, and the format to write.

    width: that of the terminal, if the result goes there and no format was asked for. A command
        may then shorten its result.
    """

    path: str
    format: str
    width: int | None = None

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
        check_output(path, inputs)
        for model in models:
            model.check_output(path)
        if format is not None:
            if path.lower().endswith((".xlsx", ".parquet")):
                raise SvmError(f"{path} cannot hold {format}", "--format", "leave it out")
            return cls(path, SETTINGS["format"].read(format, "--format"))
        if path == "-" and sys.stdout.isatty():
            return cls(path, "table", shutil.get_terminal_size().columns)
        return cls(path, format_of(path))

    def stream(self, frames: Iterable[pd.DataFrame], value: str | None = None) -> None:
        """Write each chunk of one table as soon as it is made. A closed pipe ends the command.

        value: the only column that `--format value` prints.
        """
        if value and self.format == "value":
            frames = (frame[[value]] for frame in frames)
        if self.format != "table":
            write_table(frames, self.path, self.format)
            return
        from svmcli.cli.layout import table_text  # It loads rich, which a pipe does without.

        with open_output(self.path) as stream:
            for number, frame in enumerate(frames):
                text = table_text(frame, self.width, header=not number)
                stream.write(text.encode(errors="backslashreplace"))
                stream.flush()

    def table(self, frame: pd.DataFrame, value: str | None = None) -> None:
        """Write a whole table. The command goes on after a closed pipe."""
        with console.despite_closed_pipe():
            self.stream([frame], value)

    def summary(self, entries: Mapping[str, Any]) -> None:
        """Write named values: one object in JSON, and `name,value` rows in the other formats."""
        if self.format in ("json", "jsonl"):
            self.text(json_text(dict(entries)) + "\n")
            return
        values = pd.Series(list(entries.values()), dtype=object)
        if self.format != "table":
            values[:] = [json_text(x) if isinstance(x, list | dict | bool) else x for x in values]
        self.table(pd.DataFrame({"name": list(entries), "value": values}), "value")

    def text(self, text: str) -> None:
        """Write text as it is."""
        with console.despite_closed_pipe(), open_output(self.path) as stream:
            stream.write(text.encode(errors="backslashreplace"))
