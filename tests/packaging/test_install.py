"""A real install, with only the base dependencies, does the main job from another folder."""

import io
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from uv import find_uv_bin

import svmcli
from tests.conftest import ROOT

UV = find_uv_bin()


def call(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    if command[0] == UV and done.returncode and "Failed to fetch" in done.stderr:
        pytest.skip("needs a package index")
    assert done.returncode == status, done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    """A git repository of the package as it is now, committed or not."""
    source = tmp_path / "source"
    shutil.copytree(
        ROOT / "svmcli", source / "svmcli", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "-m", "Test"]):
        call(*git, *step)
    return source


def install(requirement, python, environment):
    call(UV, "venv", "--python", python, environment)
    call(UV, "pip", "install", "--python", environment, requirement)


def check_the_main_job(environment, home):
    def svm(line, status=0):
        command = [environment / "bin/svm", *line.split()]
        return call(*command, status=status, env={"HOME": str(home), "PATH": os.defpath})

    assert svm("--version").stdout.split() == ["svm", svmcli.__version__]
    svm("tune penguins.csv --holdout 0.2 --cost 1,10 --cv 3 --require accuracy>0.95")
    predicted = pd.read_csv(io.StringIO(svm("predict penguins.svm penguins.csv").stdout))
    assert (predicted["prediction"] == pd.read_csv("penguins.csv")["species"]).mean() > 0.97
    assert "<img" in svm("report penguins.svm -o -").stdout
    assert "pip install" in svm("export penguins.svm --to onnx -o m.onnx", status=2).stderr


def test_the_wheel_runs_with_nowhere_to_keep_compiled_code(source, folder):
    call(UV, "build", "--wheel", "--out-dir", folder / "dist", source)
    install(*(folder / "dist").glob("*.whl"), sys.executable, folder / "env")
    shutil.rmtree(source)
    # A file where a folder is wanted stops even root, whom permissions do not.
    for module in (folder / "env").glob("lib/*/site-packages/svmcli/**/__init__.py"):
        module.with_name("__pycache__").touch()
    (folder / "home").touch()
    check_the_main_job(folder / "env", folder / "home")
    assert not list(folder.rglob("*.nbi"))


def test_an_install_from_git_runs_on_python_3_13(source, folder):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob("versions/3.13.*/bin/python"), shutil.which("python3.13")]
    if not any(found):
        pytest.skip("needs Python 3.13")
    install(f"git+{source.as_uri()}", found[0], folder / "env")
    shutil.rmtree(source)
    check_the_main_job(folder / "env", folder)
    assert list((folder / "env").rglob("*.nbi")), "the compiled solver should be kept"


def test_the_extra_all_brings_every_optional_feature():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    features = sorted(extras.keys() - {"all", "dev", "bench"})
    assert extras["all"] == [f"svmcli[{','.join(features)}]"]
