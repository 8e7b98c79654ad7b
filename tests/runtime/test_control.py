"""Threads, shares of memory, deadlines and stopping."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from svmcli.runtime import control as module
from svmcli.runtime.blas import serial_blas
from svmcli.runtime.control import Control, Stopped


def until_stopped(control, ended):
    try:
        while not control.expired():
            time.sleep(0.001)
    except Stopped:
        ended.set()
        raise


def test_results_keep_their_order_and_progress_ends_at_one():
    shares = []
    control = Control(jobs=4, progress=lambda what, share: shares.append(share))
    assert control.map(lambda item, _: item**2, range(50), "work") == [n**2 for n in range(50)]
    assert len(shares) == 50
    assert max(shares) == 1
    assert control.map(lambda item, _: item, []) == []


@pytest.mark.parametrize(
    ("task_bytes", "items", "expected"),
    [(0, 8, (1, 300)), (0, 2, (2, 600)), (500, 8, (2, 600)), (5000, 8, (4, 1200))],
)
def test_tasks_share_the_threads_and_the_memory(task_bytes, items, expected):
    control = Control(jobs=4, memory=1200)
    assert {
        *control.map(lambda _, own: (own.jobs, own.budget), range(items), None, task_bytes)
    } == {expected}


def test_tasks_run_at_the_same_time_and_can_nest():
    meeting = threading.Barrier(4, timeout=30)

    def outer(_, share):
        return share.map(lambda *_: meeting.wait(), range(2))

    assert sorted(n for pair in Control(jobs=4).map(outer, range(2)) for n in pair) == [0, 1, 2, 3]


def test_nested_tasks_never_exceed_the_threads():
    running = []
    counts = []

    def leaf(item, _):
        running.append(item)
        counts.append(len(running))
        time.sleep(0.001)
        running.pop()

    def nested(depth, size, share):
        return share.map(partial(nested, depth - 1) if depth else leaf, range(size + 1))

    Control(jobs=5).map(partial(nested, 2), [0, 6, 1])
    assert 1 < max(counts) <= 5


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("in_caller", [True, False])
def test_a_failure_stops_the_other_tasks(failure, in_caller):
    meeting = threading.Barrier(2, timeout=30)
    ended = threading.Event()
    caller = threading.get_ident()

    def task(_, share):
        meeting.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise failure
        until_stopped(share, ended)

    with pytest.raises(failure):
        Control(jobs=2).map(task, range(9))
    assert ended.wait(30)


def test_an_interrupt_does_not_wait_for_a_busy_thread():
    meeting = threading.Barrier(2)
    release = threading.Event()
    caller = threading.get_ident()
    waited = []

    def task(*_):
        meeting.wait(30)
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        waited.append(release.wait(30))

    with pytest.raises(KeyboardInterrupt):
        Control(jobs=2).map(task, range(2))
    assert not waited
    release.set()


def left(offset, item, control):
    return offset + item, control.deadline and control.deadline - time.monotonic()


def elsewhere(task, items):
    return (pickle.loads(pickle.dumps(task))(item, Control()) for item in items)


@pytest.mark.parametrize("spread", [None, elsewhere])
def test_the_deadline_reaches_each_task_and_none_starts_after_it(spread):
    taken = {}
    task = partial(left, 10)
    Control(deadline=time.monotonic() - 1, spread=spread).stream(task, [1, 2], taken.__setitem__)
    assert not taken
    control = Control(deadline=time.monotonic() + 1000, spread=spread)
    control.stream(task, [1, 2], taken.__setitem__)
    for found in ([taken[0], taken[1]], control.distribute(task, [1, 2], "work")):
        assert found == [(11, pytest.approx(1000, abs=60)), (12, pytest.approx(1000, abs=60))]


def test_the_default_budget_is_a_quarter_of_the_available_memory(monkeypatch):
    monkeypatch.setattr(module, "available_memory", lambda: 4000)
    assert Control().budget == 1000


@pytest.fixture
def threads():
    """What the BLAS libraries may use, which starts as two threads."""
    import scipy.linalg  # noqa: F401

    with threadpool_limits(2, "blas"):
        yield lambda: {e["num_threads"] for e in threadpool_info() if e["user_api"] == "blas"}


def test_any_thread_can_set_the_blas_limit_and_any_can_lift_it(threads):
    with ThreadPoolExecutor(1) as other:
        first = serial_blas()
        other.submit(first.__enter__).result()
        assert threads() == {1}
        with serial_blas():
            other.submit(first.__exit__, None, None, None).result()
        assert threads() == {2}
        with threadpool_limits(1, "blas"):
            assert threads() == {1}


def test_blas_stays_serial_until_the_last_holder_leaves(threads):
    with serial_blas():
        with serial_blas():
            assert threads() == {1}
        assert threads() == {1}
    assert threads() == {2}
