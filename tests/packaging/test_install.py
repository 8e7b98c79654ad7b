"""A real install does the main job from another folder."""

import io
import os
import shutil
import subprocess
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


def python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]
    return found[0] or pytest.skip(f"needs Python {version}")


def install(origin, version, extra, source, environment):
    call(UV, "venv", "--python", python(version), environment)
    place = f"git+{source.as_uri()}"
    if origin == "wheel":
        call(UV, "build", "--wheel", "--out-dir", environment / "dist", source)
        place = next(environment.glob("dist/*.whl")).as_uri()
    call(UV, "pip", "install", "--python", environment, f"svmcli{extra} @ {place}")
    shutil.rmtree(source)


def check_the_main_job(environment, home):
    def svm(line, status=0):
        command = [environment / "bin/svm", *line.split()]
        return call(*command, status=status, env={"HOME": str(home), "PATH": os.defpath})

    assert svm("--version").stdout.split() == ["svm", svmcli.__version__]
    svm("tune penguins.csv --holdout 0.2 --cost 1,10 --cv 3 --require accuracy>0.95")
    predicted = pd.read_csv(io.StringIO(svm("predict penguins.svm penguins.csv").stdout))
    assert (predicted["prediction"] == pd.read_csv("penguins.csv")["species"]).mean() > 0.97
    assert "<img" in svm("report penguins.svm -o -").stdout
    return svm


@pytest.mark.parametrize(
    ("origin", "version", "extra", "writable"),
    [
        ("wheel", "3.11", "", None),
        ("wheel", "3.13", "[all]", "home"),
        ("git", "3.11", "", "home"),
        ("git", "3.13", "", "env"),
    ],
)
def test_an_install_does_the_main_job(source, folder, origin, version, extra, writable):
    """`writable` is the one place, if any, where the compiled solver can be kept."""
    environment = folder / "env"
    home = folder / "home"
    install(origin, version, extra, source, environment)
    # A file where a folder is wanted stops even root, whom permissions do not.
    if writable != "env":
        for module in environment.glob("lib/*/site-packages/svmcli/**/__init__.py"):
            module.with_name("__pycache__").touch()
    home.mkdir() if writable == "home" else home.touch()
    svm = check_the_main_job(environment, home)
    kept = {path.relative_to(folder).parts[0] for path in folder.rglob("*.nbi")}
    assert kept == {writable} - {None}
    if extra:
        svm("export penguins.svm --to onnx -o m.onnx")
        svm("predict penguins.svm penguins.csv -o p.parquet")
        assert "winner" in svm("tune penguins.csv --search bayes --candidates 4 --cv 3").stderr
    else:
        assert "pip install" in svm("export penguins.svm --to onnx -o m.onnx", status=2).stderr


def test_the_extra_all_brings_every_optional_feature_but_the_gpu():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    features = sorted(extras.keys() - {"all", "dev", "bench"})
    features.remove("gpu")  # CuPy is large, and needs an NVIDIA card
    assert extras["all"] == [f"svmcli[{','.join(features)}]"]
