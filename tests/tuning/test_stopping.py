"""Progress, the time limit, interrupts and resuming."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import svmcli
from svmcli.settings.config import configure
from svmcli.training import fold_scores
from svmcli.workflow import searching
from svmcli.workflow.searching import tune_config

SEARCH = "tune diabetes.csv --gamma 0.01,0.1,1 --cost 0.5,4 --cv 4"
SVM = [sys.executable, "-m", "svmcli"]


def reports(**options):
    seen = []
    config = configure({"data": "diabetes.csv", "cv": 4, "jobs": 1, **options}, search=True)
    model = tune_config(config, progress=lambda *report: seen.append(report))
    return model.tuning(), [report for report in seen if "searching" in report[0]]


@pytest.mark.parametrize("search", ["grid", "race", "bayes"])
def test_progress_rises_once_and_ends_on_the_best_score(folder, search):
    options = {"gamma": [0.01, 0.1, 1], "cost": [0.5, 4]} if search == "grid" else {}
    table, seen = reports(search=search, **options)
    shares = [share for _, share in seen]
    assert shares == sorted(shares)
    assert shares[0] == 0
    assert shares[-1] == pytest.approx(1) or search == "race"  # which drops candidates
    assert seen[-1][0] == f"searching 442 rows, best rmse {table['rmse'][0]:.4g}"


def test_progress_names_the_outer_fold(folder):
    assert reports(cost=[1, 2], nested=2)[1][-1][0].startswith("outer fold 2 of 2: searching 221")


def test_a_terminal_shows_the_time_left_and_the_best_so_far(waves):
    reader, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(
        [*SVM, *waves.split()], stdout=subprocess.DEVNULL, stderr=terminal, env=environment
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as screen:
            while chunk := screen.read(4096):
                shown += chunk
    assert process.returncode == 0
    assert b"best rmse 0." in shown
    assert b"0:00:0" in shown


def test_a_time_limit_chooses_among_the_finished_and_can_be_resumed(svm, expire_after, folder):
    full = svm(f"{SEARCH} --time-limit 1000").table
    assert len(full) == 6
    assert not (folder / "diabetes.svm.resume").exists()
    expire_after(9)
    done = svm(f"{SEARCH} --time-limit 1000 --jobs 1")
    assert "4 candidates that finished within --time-limit" in done.err
    assert "--resume" in done.err
    assert done.table["rmse"].tolist() == full.query("gamma < 1")["rmse"].tolist()
    assert svmcli.load("diabetes.svm").converged
    assert svm(f"{SEARCH} --resume").table.equals(full)


@pytest.mark.parametrize("search", ["auto", "random", "race", "bayes"])
def test_every_search_ends_at_the_time_limit(svm, expire_after, tasks, search):
    expire_after(9)
    done = svm(f"tune diabetes.csv --search {search} --cv 4 --time-limit 1000 --jobs 1")
    assert tasks.count == 9
    assert 0 < len(done.table) < 12
    assert done.table["converged"].all()


def test_a_winner_on_a_sample_is_trained_on_that_sample(svm, expire_after, monkeypatch):
    monkeypatch.setattr("svmcli.tuning.parameters.FIRST_SAMPLE_ROWS", 100)
    expire_after(9)
    line = "tune diabetes.csv --recipe classic --cv 4 --time-limit 1000 --jobs 1"
    assert "trained on a sample of 100 rows" in svm(line, status=4).err


def test_a_model_search_that_is_cut_short_chooses_among_its_first_candidates(svm, expire_after):
    expire_after(9)
    table = svm("tune diabetes.csv --cv 4 --time-limit 1000 --jobs 1").table
    assert 0 < len(table) < 4
    assert set(table["folds"]) == {4}
    assert "squared" in set(table["loss"])


def test_the_predictions_are_those_of_the_model_that_is_written(svm, monkeypatch):
    fit_winner = searching.fit_winner
    monkeypatch.setattr(searching, "quick_substitute", lambda results, _: results[-1])
    monkeypatch.setattr(
        searching, "fit_winner", lambda *given: None if given[-1].deadline else fit_winner(*given)
    )
    table = svm(f"{SEARCH} --time-limit 1000 --predictions p.csv").table
    rows = pd.read_csv("p.csv")
    by_fold = ((rows["prediction"] - rows["truth"]) ** 2).groupby(rows["fold"]).mean() ** 0.5
    assert by_fold.mean() == pytest.approx(table["rmse"].iloc[-1], rel=1e-4)


def test_an_error_in_scoring_fails_only_its_candidates(svm, monkeypatch):
    svm_values = fold_scores.svm_values

    def fail_if_linear(svms, *others):
        if svms[0].params.kernel.name == "linear":
            raise svmcli.SvmError("these rows overflow")
        return svm_values(svms, *others)

    monkeypatch.setattr(fold_scores, "svm_values", fail_if_linear)
    table = svm("tune diabetes.csv --kernel linear,rbf --cost 1 --gamma 0.1 --cv 3").table
    assert table["kernel"].tolist() == ["rbf", "linear"]
    assert table["note"][1] == "these rows overflow"


def test_too_little_time_for_any_candidate(svm, expire_after, folder):
    expire_after(1)
    assert "no candidate finished" in svm(f"{SEARCH} --time-limit 1000 --jobs 1", status=2).err
    assert not (folder / "diabetes.svm").exists()


def test_a_nested_figure_is_never_from_a_shortened_search(svm, expire_after):
    line = f"{SEARCH} --time-limit 1000 --jobs 1 --nested 2"
    expire_after(12 + 12 + 5)
    assert "no nested score" in svm(line).err
    assert "nested_rmse" not in svmcli.load("diabetes.svm").summary()
    expire_after(12 + 12 + 5)
    assert "--require depends on it" in svm(f"{line} --require 'rmse<99'", status=2).err


@pytest.mark.parametrize(
    "line",
    [
        SEARCH,
        f"{SEARCH} --nested 2",
        "tune diabetes.csv --cv 4",
        "tune diabetes.csv --cv 5 --search race",
        "tune diabetes.csv --cv 4 --search bayes --candidates 8",
        "tune penguins.csv --cv 4 --nu 0.1,0.99 --gamma 0.1,1 --probability --metric brier",
    ],
)
def test_resuming_repeats_no_fit_and_gives_the_same_bytes(
    svm, folder, tasks, interrupt_after, line
):
    line += " -o m.svm"
    expected = svm(f"{line} --jobs 1").out
    model = (folder / "m.svm").read_bytes()
    fits = tasks.fits
    interrupt_after(tasks.count * 2 // 3)
    stopped = svm(f"{line} --jobs 1", status=130)
    assert "--resume" in stopped.err
    assert not stopped.out
    kept = tasks.fits - fits
    resumed = svm(f"{line} --resume --jobs 3")
    assert f"resuming with {kept} fits done" in resumed.err
    assert tasks.fits == 2 * fits
    assert resumed.out == expected
    assert (folder / "m.svm").read_bytes() == model
    assert not (folder / "m.svm.resume").exists()


@pytest.fixture
def journal(svm, folder, interrupt_after):
    interrupt_after(3)
    svm(f"{SEARCH} --jobs 1", status=130)
    return folder / "diabetes.svm.resume"


@pytest.mark.parametrize(
    "change", ["--seed 1", "--cost 0.5,5", "--cv 5", "--metric mae", "--nested 2", "--search race"]
)
def test_resume_refuses_other_settings_and_keeps_the_journal(svm, journal, change):
    before = journal.read_bytes()
    assert "the settings changed" in svm(f"{SEARCH} {change} --resume", status=2).err
    assert journal.read_bytes() == before


def test_resume_refuses_changed_data(svm, journal):
    frame = pd.read_csv("diabetes.csv")
    frame.loc[7, "bmi"] += 0.1
    frame.to_csv("diabetes.csv", index=False)
    assert "the data changed" in svm(f"{SEARCH} --resume", status=2).err
    assert "replacing" in svm(SEARCH).err
    assert not journal.exists()


def test_a_line_that_a_kill_cut_short_is_done_again(svm, journal):
    expected = svm(f"{SEARCH} -o other.svm").out
    journal.write_bytes(journal.read_bytes()[:-40])
    assert svm(f"{SEARCH} --resume").out == expected


def test_forgetting_resume_loses_nothing(svm, journal, interrupt_after):
    before = journal.read_bytes()
    interrupt_after(1)
    assert "starting again" in svm(f"{SEARCH} --jobs 1", status=130).err
    assert journal.read_bytes().startswith(before)


def test_resume_with_no_journal_starts_afresh(svm):
    assert "nothing to resume" in svm(f"{SEARCH} --resume").err


def test_another_file_in_the_journals_place_is_left_alone(svm, folder):
    (path := folder / "diabetes.svm.resume").write_text("my career\n")
    assert "in the way" in svm(SEARCH, status=2).err
    assert path.read_text() == "my career\n"


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_real_signal_spares_the_old_model_and_can_be_resumed(svm, waves, folder, sent, status):
    svm("fit waves.csv")
    model = folder / "waves.svm"
    journal = folder / "waves.svm.resume"
    before = model.read_bytes()
    with subprocess.Popen([*SVM, *waves.split()], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (
            journal.exists() and journal.read_bytes().count(b"\n") > 2
        ):
            time.sleep(0.005)
        process.send_signal(sent)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == status
    assert model.read_bytes() == before
    resumed = svm(f"{waves} --resume")
    assert "resuming with" in resumed.err
    assert resumed.out == svm(waves).out
