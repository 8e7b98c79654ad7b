"""No message recommends an option that the running command lacks."""

import ast
from pathlib import Path

import pytest

import svmcli
from svmcli.cli.advice import OPTION, OTHER_COMMAND, error_text, note_text, options_of
from svmcli.cli.main import build
from svmcli.errors import SvmError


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


def test_no_command_passes_on_advice_that_cannot_be_followed(messages, options):
    for command, own in options.items():
        for message in messages:
            as_cure = error_text(SvmError("it failed", cure=message), own)
            for shown in (as_cure, note_text(f"it happened; {message}", own)):
                offered = set(own)
                for clause in shown.replace(": ", "; ").replace(", or ", "; ").split("; "):
                    for verb, name in OTHER_COMMAND.findall(clause):
                        offered |= options.get(verb or name, set())
                        offered |= options["tune"] if verb else set()
                assert offered.issuperset(OPTION.findall(shown)), (command, shown)


@pytest.mark.parametrize(
    ("cure", "shown"),
    [
        ("correct it, or add --na x; --categorical a keeps it", "; correct it, or add --na x"),
        ("lower --cost, or scale the predictors", "; scale the predictors"),
        ("use --cv 3", ""),
        ("give DATA, or fit with --holdout 0.2", "; give DATA, or fit with --holdout 0.2"),
    ],
)
def test_the_cures_that_apply_are_kept(cure, shown):
    assert error_text(SvmError("wrong", "a.csv", cure), {"--na"}) == f"a.csv: wrong{shown}"


def test_a_note_keeps_its_fact():
    note = "identifier: a, row names (--features makes it a predictor)"
    assert note_text(note, {"--na"}) == "identifier: a, row names"
    assert note_text(note, {"--features"}) == note
