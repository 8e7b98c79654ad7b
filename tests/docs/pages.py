"""The manual's pages, the code blocks in them, and whether shown output is still true."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from tests.conftest import ROOT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
# Reference data that we do not ship. A block that reads one of these tables needs it.
COURSE_DATA = ROOT.parent / "shared/data/course"
_COURSE_TABLE = re.compile(r" (college|home_sales|bodyfat|wine|solubility_\w+)\.csv")
ELISION = "..."
TOLERANCE = {"rel_tol": 0.02, "abs_tol": 0.005}

_BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)^```\n(\n```output\n(?P<shown>.*?)^```\n)?", re.M | re.S
)
_LINK = re.compile(r"\]\(([^):]+)\)")
_NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")


@dataclass(frozen=True)
class Block:
    """Code to run. `shown` is the `output` block after it, which lies at `span` in the page."""

    language: str
    code: str
    shown: str | None
    span: tuple[int, int]

    @property
    def needs_course_data(self) -> bool:
        return _COURSE_TABLE.search(self.code) is not None


def text_of(page: str) -> str:
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page: str) -> list[Block]:
    return [
        Block(found["language"], found["code"], found["shown"], found.span("shown"))
        for found in _BLOCK.finditer(text_of(page))
        if found["language"] in ("sh", "python")
    ]


def links(page: str) -> list[tuple[Path, str]]:
    """Return the file and the anchor of each link that stays within the project."""
    pairs = (link.partition("#")[::2] for link in _LINK.findall(_BLOCK.sub("", text_of(page))))
    return [((ROOT / page).parent / (name or Path(page).name), anchor) for name, anchor in pairs]


def anchors(path: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", path.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def cut_like(shown: str, printed: str) -> str:
    """Return all that was printed, or as many lines as are shown if those end in an elision."""
    lines = shown.splitlines()
    if lines[-1:] != [ELISION]:
        return printed
    return "\n".join([*printed.splitlines()[: len(lines) - 1], ELISION, ""])


def agree(shown: str, printed: str) -> bool:
    """Return whether the words are the same and the numbers close, whatever their alignment."""
    ours = _NUMBER.split(shown)
    theirs = _NUMBER.split(cut_like(shown, printed))
    words = [[re.sub(r"[\s─]+", "", word) for word in parts[::2]] for parts in (ours, theirs)]
    return words[0] == words[1] and all(
        math.isclose(float(a), float(b), **TOLERANCE)
        for a, b in zip(ours[1::2], theirs[1::2], strict=True)
    )
