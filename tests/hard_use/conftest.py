import resource
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def start(folder, monkeypatch):
    """Start a command as a process of its own, with limits such as `RLIMIT_FSIZE=1000`."""
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # its buffers count towards a cap on memory
    started = []

    def start(line, limits=None, **streams):
        def prepare():
            signal.signal(signal.SIGINT, signal.default_int_handler)
            for name, most in (limits or {}).items():
                resource.setrlimit(getattr(resource, name), (most, most))

        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        # Without -B, a cap on file size cuts cached bytecode short, and later imports fail.
        command = [sys.executable, "-B", "-m", "svmcli", *line.split()]
        started.append(subprocess.Popen(command, preexec_fn=prepare, text=True, **streams))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def noise(folder):
    """Write a table that has nothing to learn, so that every row is a support vector."""

    def write(rows, name="noise.csv"):
        values = np.random.default_rng(0).normal(size=(rows, 6)).round(3)
        frame = pd.DataFrame(values[:, 1:]).add_prefix("x")
        frame.assign(y=np.where(values[:, 0] > 0, "a", "b")).to_csv(name, index=False)

    return write
