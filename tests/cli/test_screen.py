"""What a terminal shows."""

import os
import pty
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from rich.cells import cell_len

from svmcli.cli import console
from svmcli.cli.layout import cell_text, table_text
from svmcli.runtime.log import Detail, log_info, log_warning


@pytest.fixture
def terminal(svm, monkeypatch):
    """Run a command as on a terminal of some width."""

    def invoke(line, width=80):
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", str(width))
            patch.setenv("TERM", "dumb")
            patch.setattr(sys.stdout, "isatty", lambda: True)
            patch.setattr(sys.stderr, "isatty", lambda: True)
            return svm(line)

    return invoke


def test_a_search_ends_with_its_winner_in_a_real_terminal(folder):
    screen, device = pty.openpty()
    line = "tune penguins.csv --cost 0.1,1,3,10 --gamma 0.01,0.1 --cv 3"
    command = [sys.executable, "-m", "svmcli", *line.split()]
    environment = {**os.environ, "TERM": "dumb", "COLUMNS": "120"}
    subprocess.run(command, stdout=device, stderr=device, check=True, env=environment)
    lines = os.read(screen, 10_000).decode().splitlines()
    os.close(screen)
    os.close(device)
    assert [line.split()[0] for line in lines[-9:]] == [
        *"12345",
        *["and", "winner:", "cross-validated", "wrote"],
    ]


def test_the_chosen_candidate_is_shown_whatever_its_rank(svm, terminal):
    line = "tune penguins.csv --cost 0.2,0.5,1,2,3,4,5,6,7 --cv 3 --select one-se"
    whole = svm(line).table
    (rank,) = whole["rank"][whole["chosen"]]
    shown = [row.split() for row in terminal(line).lines[2:]]
    assert [int(row[0]) for row in shown] == sorted({1, 2, 3, 4, 5, rank})


@pytest.mark.parametrize("width", [60, 80, 120])
def test_every_command_fits_the_width(terminal, width):
    for line in (
        "check penguins.csv",
        "fit penguins.csv --holdout 0.3 --cv 3 --probability --features bill_*,island,sex",
        "evaluate penguins.svm --show classes",
        "inspect penguins.svm --show recipe",
        "predict penguins.svm penguins.csv --proba --decision",
    ):
        result = terminal(line, width)
        assert max(map(len, (result.out + result.err).splitlines())) <= width, line


def test_a_summary_opens_with_the_score_and_ends_with_a_command_that_runs(svm, terminal):
    shown = terminal("fit penguins.csv --holdout 0.3 --cv 3 --features 'bill_*'", 60).out
    summary = svm("inspect penguins.svm --format json").json
    name, score = shown.splitlines()[2].split()[:2]
    assert (name, score) == ("holdout_accuracy", f"{summary['holdout_accuracy']:.4g},")
    command = shown.split("\n\n")[-1].replace("\\\n", "")
    assert shlex.split(command) == shlex.split(summary["command"])


def test_evaluate_shows_the_models_own_metrics_and_a_few_more(svm, terminal):
    svm("fit penguins.csv -t sex --holdout 0.3 --metric lift,kappa")
    shown = [line.split()[0] for line in terminal("evaluate penguins.svm").lines[2:]]
    assert shown == ["lift", "kappa", "accuracy", "precision", "recall", "roc_auc"]
    piped = svm("evaluate penguins.svm").table["metric"].tolist()
    assert piped[-2:] == ["average_precision", "lift"]
    assert len(terminal("evaluate penguins.svm --format table").lines) == 2 + len(piped)


def test_no_cell_is_lost_to_a_narrow_terminal():
    table = pd.DataFrame({"id": ["a", "b"], "text": ["漢字" * 30, "one two " * 9]})
    table = table.assign(**{f"number_{n}": [n + 0.25, 1e6 + n] for n in range(9)})
    text = table_text(table, 40)
    assert max(map(cell_len, text.splitlines())) <= 40
    assert (text.count("漢"), text.count("two")) == (30, 9)
    assert {f"{n}.25" for n in range(9)} | {f"100000{n}" for n in range(9)} <= set(text.split())


@pytest.mark.parametrize(
    ("number", "text"),
    [(0.123456, "0.1235"), (208500.4, "208500"), (9999.7, "10000"), (2e15, "2e+15")],
)
def test_a_number_keeps_its_whole_part(number, text):
    assert cell_text(number) == text


@pytest.mark.parametrize(
    ("is_terminal", "shown"),
    [(True, ["5% note", "warning: doubt"]), (False, ["5% note", "detail", "doubt"])],
)
def test_a_terminal_marks_warnings_and_hides_details(capsys, monkeypatch, is_terminal, shown):
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with console.session():
        console.set_quiet(False)
        log_info("5% note")
        log_warning(Detail("detail"), "doubt")
    assert capsys.readouterr().err.splitlines() == shown


def test_progress_only_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with console.session():
        console.set_quiet(False)
        with console.progress() as report:
            assert report is None
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        with console.progress() as report:
            report("[red]training", 0.5)
    assert "[red]training" in capsys.readouterr().err


def test_the_bar_never_goes_back_and_estimates_each_stage(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(console.time, "monotonic", lambda: clock[0])
    bar = console.ProgressBar()
    filled = []
    for share in (0.5, 1, 0, 0.25):
        clock[0] += 10
        bar.update("solving", share)
        filled.append(bar.display.tasks[0].completed)
    assert filled == sorted(filled)
    assert bar.display.tasks[0].description == "0:00:30 left of solving"
