from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmcli.errors import SvmError
from svmcli.files.yaml import read_yaml, yaml_text

CONFIG = """\
# größe
gamma: [1e-3]
class_weight: {yes: 5, no: 1, 01: 2, true: 3}
positive: +1
recipe:
  - dummy
  - corr: &high {threshold: 0.9}
  - nzv: {<<: *high, since: 2024-01-31}
"""
ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)
)
PIECES = [
    *"[]{},:-?|>'\"#%@`\\\t\n\n  a1é\x07",
    ": ",
    "- ",
    "&x ",
    "*x",
    "<<: ",
    "!!int ",
    "!!float ",
    "!!bool ",
    "!!set ",
    "!x ",
    "---\n",
    "0x",
    "0o",
    "_",
    ".",
    "%YAML 1.",
    "\\U",
    "FFFFFFFF",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_values_and_their_lines(save, encoding):
    document = read_yaml(save(CONFIG.replace("\n", "\r\n").encode(encoding), "c.yaml"))
    assert document.data == {
        "gamma": [0.001],
        "class_weight": {"yes": 5, "no": 1, "01": 2, "true": 3},
        "positive": 1,
        "recipe": [
            "dummy",
            {"corr": {"threshold": 0.9}},
            {"nzv": {"threshold": 0.9, "since": "2024-01-31"}},
        ],
    }
    assert document.written["positive",] == "+1"
    assert document.where(["recipe"]).endswith("c.yaml, line 5")
    assert document.where(["recipe", 1, "corr", "absent"]).endswith("line 7")
    assert document.where(["absent"]).endswith("c.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "line 3: .*duplicate key .a.*keep one"),
        ("a:\n\tb: 1\n", "line 2: .*indent with spaces"),
        ("a: 1\nfeatures: *_mm\n", "line 2: .*in single quotes"),
        ("a: !!python/object/apply:print [1]\n", "line 1: the tag .* is not allowed"),
        ("a: 1\n---\nb: 2\n", "line 2: not valid YAML"),
        pytest.param("[" * 500, "limit of 32 levels", id="nesting"),
        ('a: "\\UFFFFFFFF"', "not valid YAML"),
        ('a: "\\U00FFFFFF"', "not valid YAML"),
        ("&a [*a]", "limit of 32 levels"),
        pytest.param(ALIASES, "with aliases expanded", id="aliases"),
        pytest.param("a: &a 1\nb: [" + "*a, " * 201 + "]", "line 2: .*200 aliases", id="many"),
        ("a: 1\nb: !!int x", "line 2: .*cannot read 'x'"),
        pytest.param("#" * 2**21, "at most 1,048,576 bytes", id="size"),
    ],
)
def test_errors(save, text, message):
    with pytest.raises(SvmError, match=message):
        read_yaml(save(text))


def test_written_values_come_back(tmp_path):
    data = {"z": ["01", "yes", "true", "*", "1e3", "é"], "a": {"01": 1e-7, "b": None}}
    (tmp_path / "c.yaml").write_text(yaml_text(data), "utf-8")
    assert list(read_yaml(tmp_path / "c.yaml").data.items()) == list(data.items())
    assert (tmp_path / "c.yaml").read_text("utf-8").count("\n") == 4


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_any_text_gives_values_or_a_clear_error(save, pieces):
    with suppress(SvmError):
        data = read_yaml(save("".join(pieces))).data
        assert data is None or isinstance(data, dict | list | str | int | float)


@pytest.mark.parametrize("text", ["a: &a [*a]", "a: &a {<<: *a}", "? [[1]]\n: 1"])
def test_a_loop_or_a_nested_key_is_an_error(save, text):
    with pytest.raises(SvmError, match=r"nesting|not valid YAML"):
        read_yaml(save(text))
