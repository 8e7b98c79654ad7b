import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from svmcli.runtime import control
from svmcli.settings import resources
from svmcli.training import validation
from svmcli.training.journal import Journal


@pytest.fixture
def rings(folder):
    """rings.csv: 120 rows, two noisy classes that no line separates."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(120, 3)) * [1, 10, 100], columns=list("abc"))
    radius = np.hypot(frame["a"], frame["b"] / 10) + random.normal(0, 0.25, 120)
    frame["y"] = np.where(radius > 1.4, "yes", "no")
    frame.to_csv("rings.csv", index=False)
    return frame


@pytest.fixture
def waves(folder):
    """waves.csv: a regression, and the command of a search on it that has many tasks."""
    random = np.random.default_rng(2)
    frame = pd.DataFrame(random.normal(size=(700, 4)), columns=list("abcd"))
    frame["y"] = np.sin(2 * frame["a"]) + frame["b"] * frame["c"] + random.normal(0, 0.5, 700)
    frame.to_csv("waves.csv", index=False)
    return "tune waves.csv --gamma 0.1,0.2,0.4,0.8 --cost 1,10,100 --cv 10 --repeats 2"


@pytest.fixture
def tasks(monkeypatch):
    """Counts finished tasks and fits, and calls `then` once `after` tasks are in the journal."""
    seen = SimpleNamespace(count=0, fits=0, after=None, then=None)
    add = Journal.add

    def counting(journal, keys, fold, result):
        add(journal, keys, fold, result)
        seen.count += 1
        seen.fits += len(keys)
        if seen.count == seen.after:
            seen.then()

    monkeypatch.setattr(Journal, "add", counting)
    return seen


@pytest.fixture
def interrupt_after(tasks):
    """Press Ctrl-C when so many more tasks have finished."""

    def press():
        raise KeyboardInterrupt

    def arrange(count):
        tasks.after = tasks.count + count
        tasks.then = press

    return arrange


@pytest.fixture
def expire_after(tasks, monkeypatch):
    """Put the clock 900 seconds forward when so many more tasks have finished.

    Under a limit of 1000 seconds that ends the search, and leaves time to fit the winner.
    """

    monkeypatch.setattr(validation, "TIME_SAFETY_FACTOR", np.inf)  # Keeps the batches short.

    def set_clock(clock):
        for module in (control, resources):
            monkeypatch.setattr(module, "time", clock)

    def arrange(count):
        late = SimpleNamespace(monotonic=lambda: time.monotonic() + 900, time=time.time)
        set_clock(time)
        tasks.after = tasks.count + count
        tasks.then = lambda: set_clock(late)

    return arrange
