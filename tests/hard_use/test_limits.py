"""Past a stated limit, a command refuses within a cap on its memory and its processor time."""

import json
import sys
import zipfile

import pytest

CAPS = {"RLIMIT_DATA": 2**30, "RLIMIT_CPU": 20}
ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20)
)
RANGE = "{from: 0.1, to: 10, steps: %d}"
FILES = {
    "at most 1,048,576 bytes": "# " + "x" * 2**21,
    "limit of 32 levels": "cost: " + "[" * 100_000,
    "aliases expanded": ALIASES,
    "nesting passes": "cost: &loop [*loop]",
    "candidates": f"cost: {RANGE % 1000}\ngamma: {RANGE % 1000}",
    "steps": f"cost: {RANGE % 10**12}",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")


def refusal(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 2, errors
    assert errors.count("\n") == 1, errors
    return errors


@pytest.mark.parametrize("message", FILES)
def test_configs(start, folder, message):
    (folder / "c.yaml").write_text(FILES[message])
    assert message in refusal(start("tune penguins.csv --grid c.yaml -q", CAPS))


def test_classes(start, folder):
    (folder / "t.csv").write_text("x,y\n" + "".join(f"{n}.5,c{n % 5000}\n" for n in range(20_000)))
    assert "5,000 different labels" in refusal(start("fit t.csv -q", CAPS))


def test_columns(start, folder):
    (folder / "t.csv").write_text(",".join(f"x{n}" for n in range(200_001)) + "\n")
    assert "limit of 200,000" in refusal(start("fit t.csv -q", CAPS))


def test_unpacked_size_of_a_model(start):
    with zipfile.ZipFile("m.svm", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", json.dumps({"format": 1, "content": {}}))
        archive.writestr("0.npy", bytes(2**26))
    assert "unpacked size" in refusal(start("inspect m.svm", CAPS))


@pytest.mark.parametrize("line", ["inspect /dev/zero", "fit penguins.csv -c /dev/zero -q"])
def test_endless_input(start, line):
    assert "/dev/zero" in refusal(start(line, CAPS))


def test_work_that_cannot_fit_in_memory(svm, noise):
    noise(20_000)
    errors = svm("fit noise.csv --approximate 20000 --memory 100MB", status=2).err
    assert "GB" in errors
    assert "--memory" in errors
