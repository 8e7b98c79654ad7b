import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).resolve().parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values that lies beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return folder


@dataclass
class Result:
    """What a command did."""

    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))

    @property
    def lines(self):
        return self.out.splitlines()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder, with copies of the example penguins.csv and diabetes.csv."""
    monkeypatch.chdir(tmp_path)
    for name in ("penguins.csv", "diabetes.csv"):
        (tmp_path / name).write_bytes((ROOT / "data" / name).read_bytes())
    return tmp_path


@pytest.fixture
def svm(folder, capsys):
    """Run a command in this process, in `folder`, and check its status: `svm("fit a.csv")`."""
    from svmcli.cli.main import run

    def invoke(line, status=0):
        capsys.readouterr()
        result = Result(run(shlex.split(line)), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return invoke


@pytest.fixture
def shell(folder, monkeypatch):
    """Run a line of bash in `folder`, with the installed `svm`, and check its status."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def invoke(line, status=0):
        command = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        return Result(done.returncode, done.stdout, done.stderr)

    return invoke
