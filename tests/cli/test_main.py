"""The frame around every command, with real processes where only they can show it."""

import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from svmcli import __version__
from svmcli.cli.main import COMMANDS
from svmcli.settings.declared import FIT_SETTINGS, option_name


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_opens_with_an_example(svm, command):
    lines = svm(f"{command} --help").lines
    assert lines[0] == "Examples:"
    assert any(f"svm {command}" in line for line in lines[1 : lines.index("")])


def test_help_of_fit_has_every_setting(svm):
    text = svm("fit --help").out
    assert [name for name in FIT_SETTINGS if option_name(name) not in text] == ["data"]


def test_version(svm):
    assert svm("--version").out == f"svm {__version__}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fitt", "Did you mean 'fit'"),
        ("fit penguins.csv --kernl rbf", "--kernel"),
        ("predict", "Missing argument 'MODEL'"),
        ("split penguins.csv --train a.csv", "Missing option '--test'"),
        ("fit", "no data is named"),
        ("fit absent.csv", "absent.csv"),
    ],
)
def test_bad_usage_is_one_line(svm, line, message):
    result = svm(line, status=2)
    assert message in result.err
    assert result.err.count("\n") == 1
    assert not result.out


def test_quiet_silences_all_but_errors(svm):
    assert svm("fit penguins.csv --quiet").err == ""
    assert svm("fit penguins.csv -q -t nothing", status=2).err.startswith("error: ")


def test_names_stay_text(svm, folder):
    name = "[red]<b>$x$\x1b[2J"
    pd.DataFrame({"x": [1.5, 2, 7, 8], name: list("aabb")}).to_csv("odd.csv", index=False)
    result = svm("fit odd.csv --format table")
    for text in (result.out, result.err):
        assert "[red]<b>$x$\\x1b[2J" in text
        assert "\x1b" not in text


def test_completion(shell):
    request = "_SVM_COMPLETE=complete_bash COMP_WORDS='svm fit --task r' COMP_CWORD=3 svm"
    assert shell(request).lines == ["regression"]


def test_completion_is_installed_where_the_shell_looks(shell, folder):
    shell(f"HOME={folder} bash -c 'svm --install-completion; true'")
    assert "_SVM_COMPLETE=complete_bash" in (folder / ".bash_completions/svm.sh").read_text()


@pytest.mark.parametrize(
    "line", ["fit penguins.csv --approximate", "fit --approximate -q penguins.csv"]
)
def test_approximate_needs_no_value(svm, line):
    assert svm(f"{line} --format json").json["approximate"]


def test_no_summary_of_a_command_is_cut_off(svm):
    assert "..." not in svm("--help").out.partition("Commands:")[2]


def test_shell_lines(shell):
    result = shell(
        """set -e
        svm fit penguins.csv -t species --holdout 0.2 -o m.svm -q >/dev/null
        acc=$(svm evaluate m.svm penguins.csv --metric accuracy --format value); echo $acc
        cat penguins.csv | svm predict m.svm - --format value | sort | uniq -c
        svm evaluate m.svm --require 'roc_auc>1' >/dev/null || echo "not good enough: $?"
        cat penguins.csv | svm fit - >/dev/null; ls model.svm"""
    )
    assert float(result.lines[0]) > 0.9
    assert sum(int(line.split()[0]) for line in result.lines[1:4]) == 344
    assert result.lines[4:] == ["not good enough: 3", "model.svm"]


def test_closed_pipe_is_quiet_and_predict_is_light(svm, shell):
    svm("fit penguins.csv")
    pd.concat([pd.read_csv("penguins.csv")] * 3).to_csv("more.csv", index=False)
    assert shell("svm predict penguins.svm more.csv --decision | true").err == ""
    shell("svm fit penguins.csv -o piped.svm 2>&1 | true; test -s piped.svm")
    imports = shell("python -X importtime -m svmcli predict penguins.svm penguins.csv").err
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in imports.splitlines()}
    assert "pandas" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "ruamel", "joblib", "rich"}


def test_predictions_come_before_the_input_ends(svm, folder):
    svm("fit penguins.csv")
    command = [sys.executable, "-m", "svmcli", "predict", "penguins.svm", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((folder / "penguins.csv").read_bytes())
        process.stdin.flush()
        assert process.stdout.readline() == b"prediction\n"
        assert process.stdout.readline() == b"Adelie\n"


def test_interrupt_keeps_the_earlier_model(svm, folder):
    svm("fit penguins.csv -o m.svm")
    before = (folder / "m.svm").read_bytes()
    noise = np.random.default_rng(0).normal(size=(20_000, 6)).round(3)
    pd.DataFrame(noise).add_prefix("x").to_csv("noise.csv", index=False)
    command = [sys.executable, "-m", "svmcli", "fit", "noise.csv", "-C", "1e4", "-o", "m.svm"]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=restore) as process:
        assert b"target" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert b"Traceback" not in process.stderr.read()
    assert (folder / "m.svm").read_bytes() == before
