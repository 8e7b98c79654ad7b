"""The public chart, which can be printed, saved or shown in a notebook."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from svmcli.errors import SvmError
from svmcli.files.outputs import open_output
from svmcli.files.privacy import Privacy, privacy_scope
from svmcli.report.marks import ChartData


def image_format(path: str) -> str:
    """Return the format that a file name asks for."""
    suffix = os.path.splitext(path)[1].lower()[1:]
    if suffix not in ("png", "svg", "pdf"):
        cure = "end the name in .png, .svg or .pdf, or leave out -o for the terminal"
        raise SvmError("a plot cannot be written in this format", path, cure)
    return suffix


@dataclass(frozen=True, eq=False)
class Chart(ChartData):
    """A chart of a model.

    privacy: who may read the data that it shows, and so the files that it is saved to.
    check_output: refuses a path that holds the model's training data.
    """

    privacy: Privacy = field(repr=False)
    check_output: Callable[[str], None] = field(repr=False)

    def text(self, width: int = 80, coloured: bool = False) -> str:
        """Return the chart in characters."""
        from svmcli.report.terminal import chart_text  # It loads rich.

        return chart_text(self, width, coloured)

    def image(self, format: str) -> bytes:
        """Return the content of a "png", "svg" or "pdf" file."""
        from svmcli.report.images import image_bytes  # It loads matplotlib.

        return image_bytes(self, format)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write PNG, SVG or PDF, by the extension. The same chart gives the same bytes."""
        path = os.fspath(path)
        self.check_output(path)
        content = self.image(image_format(path))
        with privacy_scope(self.privacy), open_output(path) as stream:
            stream.write(content)

    def _repr_svg_(self) -> str:
        """Return the image by which Jupyter displays the chart."""
        return self.image("svg").decode()
