"""The public chart, which can be printed, saved or shown in a notebook."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from svmcli.files.outputs import open_output
from svmcli.files.privacy import Privacy, privacy_scope
from svmcli.report.figures import image_bytes, image_format
from svmcli.report.marks import ChartData
from svmcli.report.terminal import chart_text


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
        return chart_text(self, width, coloured)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write PNG, SVG or PDF, by the extension. The same chart gives the same bytes."""
        path = os.fspath(path)
        self.check_output(path)
        content = image_bytes(self, image_format(path))
        with privacy_scope(self.privacy), open_output(path) as stream:
            stream.write(content)

    def _repr_svg_(self) -> str:
        """Return the image by which Jupyter displays the chart."""
        return image_bytes(self, "svg").decode()
