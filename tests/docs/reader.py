"""Run the manual's commands as a reader would, in a copy of the examples."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryFile
from unittest.mock import patch

from svmcli.cli.main import run
from tests.conftest import ROOT
from tests.docs.pages import COURSE_DATA, Block, blocks

# Set-up, benchmarks, servers and what needs a server. The packaging tests cover installing.
NOT_RUN = re.compile(r"(make|pip|git|dask|source) |.*(-m benchmarks|--cluster )")
# A block with variables, loops or a here-document cannot be run a line at a time.
_SCRIPT = re.compile(r"\$[A-Za-z({]|<<|^(for|if|while|cd|export) ", re.M)


class _Terminal(io.TextIOWrapper):
    def isatty(self) -> bool:
        return True


@contextmanager
def workplace(folder: Path) -> Iterator[None]:
    for name in ("data", "configs", "examples"):
        shutil.copytree(ROOT / name, folder / name)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with chdir(folder), patch.dict(os.environ, PATH=path, NO_COLOR="1", COLUMNS="80"):
        yield


def _bash(script: str, given: str = "") -> str:
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(command, input=given, capture_output=True, encoding="utf-8", timeout=600)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def _svm(arguments: list[str], given: str, piped: bool) -> str:
    out = (io.TextIOWrapper if piped else _Terminal)(io.BytesIO(), "utf-8", write_through=True)
    with TemporaryFile("w+", encoding="utf-8") as stdin, patch.object(sys, "stdin", stdin):
        stdin.write(given)
        stdin.seek(0)
        with redirect_stdout(out), redirect_stderr(io.StringIO()) as err:
            status = run(arguments)
    assert status == 0, f"svm {shlex.join(arguments)}\n{err.getvalue()}"
    return out.buffer.getvalue().decode()


def type_line(line: str) -> str:
    """Return what a terminal shows for a line. In a plain pipeline, `svm` runs in this process."""
    if re.search(r"[&;<>()*]|\|\|", re.sub(r"'[^']*'|\"[^\"]*\"", "", line)):
        return _bash(line)
    printed = ""
    stages = line.split(" | ")
    for number, stage in enumerate(stages, 1):
        if stage.startswith("svm "):
            printed = _svm(shlex.split(stage, comments=True)[1:], printed, number < len(stages))
        else:
            printed = _bash(stage, printed)
    return printed


def _shell_block(code: str) -> str:
    lines = [line for line in code.replace("\\\n", " ").splitlines() if not NOT_RUN.match(line)]
    if _SCRIPT.search(code):
        return _bash("\n".join(lines))
    return "".join(type_line(line) for line in lines if line.strip())


def _python_block(code: str, names: dict) -> str:
    with redirect_stdout(io.StringIO()) as out:
        exec(code, names)
    return out.getvalue()


def follow(page: str, folder: Path) -> list[tuple[Block, str]]:
    """Run a page from top to bottom in an empty folder, and return each block with its output.

    Blocks that need the course data or sqlite3 are left out if it is not here.
    """
    runnable = [b for b in blocks(page) if COURSE_DATA.is_dir() or not b.needs_course_data]
    runnable = [b for b in runnable if shutil.which("sqlite3") or "sqlite3" not in b.code]
    if any(block.needs_course_data for block in runnable):
        shutil.copytree(COURSE_DATA, folder, dirs_exist_ok=True)
    names = {"__name__": __name__}
    with workplace(folder):
        return [
            (b, _shell_block(b.code) if b.language == "sh" else _python_block(b.code, names))
            for b in runnable
        ]
