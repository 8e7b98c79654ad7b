"""No message recommends an option that the running command lacks."""

import ast
import re
from pathlib import Path

import pytest

import svmcli
from svmcli.cli import console
from svmcli.cli.main import build, options_of
from svmcli.errors import Cure, SvmError
from svmcli.runtime.log import log_choice

OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9]")


@pytest.fixture(scope="module")
def options():
    return {name: options_of(command) for name, command in build().commands.items()}


def texts_in(node):
    """Yield the strings under a node, other than docstrings, with X for each value filled in."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "X" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


@pytest.fixture(scope="module")
def messages():
    """Every phrase in the source that names an option."""
    files = Path(svmcli.__file__).parent.rglob("*.py")
    texts = {text for file in files for text in texts_in(ast.parse(file.read_text("utf-8")))}
    phrases = [text for text in texts if " " in text and "\n" not in text and OPTION.search(text)]
    assert len(phrases) > 100
    return phrases


def test_every_option_that_a_message_names_exists(messages, options):
    existing = set().union(*options.values(), ["--version"])
    assert not [text for text in messages if not existing.issuperset(OPTION.findall(text))]


def test_a_command_offers_only_the_cures_that_it_has():
    cures = [Cure("--cost", "lower --cost"), Cure(None, "scale the predictors")]
    error = SvmError("wrong", "a.csv", cures)
    assert str(error) == "a.csv: wrong; lower --cost, or scale the predictors"
    assert str(error.for_options({"--na"})) == "a.csv: wrong; scale the predictors"


@pytest.mark.parametrize(
    ("own", "shown"), [({"--na"}, "held: a\n"), ({"--slice"}, "held: a (--slice changes it)\n")]
)
def test_a_note_keeps_its_fact(own, shown, capsys):
    with console.session(own):
        console.set_quiet(False)
        log_choice("held: a", Cure("--slice", "--slice changes it"))
    assert capsys.readouterr().err == shown


@pytest.mark.parametrize("line", ["split t.csv --train a.csv --test b.csv", "prep t.csv"])
def test_commands_that_infer_roles_advise_only_their_own_options(svm, folder, options, line):
    rows = [f"{n},{n * 7 % 13},{'yes' if n % 9 == 0 else 'no'}" for n in range(1, 200)]
    (folder / "t.csv").write_text("\n".join(["id,x,y", *rows]))
    advised = set(OPTION.findall(svm(line).err))
    assert advised
    assert advised <= options[line.split()[0]]
