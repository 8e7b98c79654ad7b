"""However a command is stopped, the model file is the old one or the whole new one."""

import random
import signal
import subprocess
import sys
import time

import pytest

LINES = {
    "fit": "fit noise.csv --probability --holdout 0.2 -o m.svm",
    "tune": "tune noise.csv --cost 1,10 --gamma 0.1,1 --cv 3 -o m.svm --results folds.csv",
}


@pytest.mark.parametrize("command", LINES)
def test_killed_at_random_moments(svm, start, folder, noise, command):
    noise(2500)
    model = folder / "m.svm"
    line = LINES[command]
    svm(line)
    whole = start(line)
    whole.stderr.readline()
    began = time.monotonic()
    whole.communicate()
    span = time.monotonic() - began
    new = model.read_bytes()
    tables = {path: path.read_bytes() for path in folder.glob("*.csv")}
    svm("fit penguins.csv -o m.svm")
    old = model.read_bytes()
    moments = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL):
        model.write_bytes(old)
        drafts = set(folder.glob(".*.part"))
        process = start(line)
        process.stderr.readline()
        time.sleep(moments.uniform(0, span))
        process.send_signal(number)
        errors = process.communicate(timeout=60)[1]
        assert process.returncode in (0, -number, 128 + number), errors
        assert "Traceback" not in errors
        assert model.read_bytes() in ((new,) if process.returncode == 0 else (old, new))
        assert all(path.read_bytes() == content for path, content in tables.items())
        assert number == signal.SIGKILL or set(folder.glob(".*.part")) == drafts
    svm(line + " --resume" * (command == "tune"))
    assert model.read_bytes() == new


def test_killed_while_predictions_are_written(svm, start, folder):
    svm("fit penguins.csv")
    (folder / "out.csv").write_text("earlier")
    process = start("predict penguins.svm - -o out.csv", stdin=-1)
    process.stdin.write((folder / "penguins.csv").read_text().replace("Dream", "Mars"))
    process.stdin.flush()
    assert "Mars" in process.stderr.readline()
    process.terminate()
    assert process.wait(60) == 128 + signal.SIGTERM
    assert (folder / "out.csv").read_text() == "earlier"
    assert not list(folder.glob(".*.part"))


def test_interrupted_while_it_starts(start):
    """Before Python has set its handlers, the signal itself ends the process."""
    for delay in (0.1, 0.15, 0.2, 0.25, 0.3):
        process = start("fit -", stdin=-1)
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) in (130, -signal.SIGINT)
        assert "in main" not in process.stderr.read()


def test_an_interrupt_that_a_library_swallows_comes_again():
    script = """
import contextlib, signal, time
from svmcli.cli import signals
signals._REPEAT_SECONDS = 0.1
with signals.unwinding_on_signals():
    with contextlib.suppress(BaseException):
        signal.raise_signal(signal.SIGTERM)
    time.sleep(100)
"""
    done = subprocess.run([sys.executable, "-c", script], timeout=50, check=False)
    assert done.returncode == 128 + signal.SIGTERM


def test_of_two_commands_that_write_one_model_one_wins_whole(svm, start, folder):
    lines = [f"fit penguins.csv --cost {cost} -o m.svm" for cost in (1, 10)]
    alone = []
    for line in lines:
        svm(line)
        alone.append((folder / "m.svm").read_bytes())
    processes = [start(line) for line in lines * 2]
    while any(process.poll() is None for process in processes):
        assert (folder / "m.svm").read_bytes() in alone
        time.sleep(0.002)
    assert [process.returncode for process in processes] == [0] * 4
    assert (folder / "m.svm").read_bytes() in alone
    assert not list(folder.glob(".*.part"))
