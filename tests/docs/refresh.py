"""Rewrites the reference, the shown output and the pictures from real runs: `make docs`."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.conftest import ROOT
from tests.docs import reference
from tests.docs.pages import PAGES, cut_like, links, text_of
from tests.docs.reader import follow


def refresh(page: str, folder: Path) -> None:
    text = text_of(page)
    for block, printed in reversed(follow(page, folder)):
        if block.shown is not None:
            start, end = block.span
            text = text[:start] + cut_like(block.shown, printed) + text[end:]
    (ROOT / page).write_text(text, encoding="utf-8")
    for path, _ in links(page):
        if path.parent.name == "images" and (folder / path.name).exists():
            shutil.copy(folder / path.name, path)


def main(pages: list[str]) -> None:
    (ROOT / reference.PAGE).write_text(reference.reference(), encoding="utf-8")
    for page in pages:
        with TemporaryDirectory() as folder:
            refresh(page, Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:] or PAGES)
