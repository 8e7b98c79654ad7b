"""Every command and program in the manual and in --help runs, and prints what is shown."""

import re

import pytest

from svmcli.cli.main import COMMANDS, build
from tests.conftest import ROOT
from tests.docs import reference
from tests.docs.pages import PAGES, agree, anchors, blocks, cut_like, links, text_of
from tests.docs.reader import follow, type_line, workplace

CURE = "if the change is meant, run `make docs` and read the prose beside it"
# The manual stays short enough to be read whole. The generated reference is only looked up.
MAX_MANUAL_WORDS = 15_400


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path):
    for block, printed in follow(page, tmp_path):
        if block.shown is not None:
            now = cut_like(block.shown, printed)
            assert agree(block.shown, printed), f"{block.code}\n{block.shown}\nis now\n{now}{CURE}"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help_run_after_those_of_svm_itself(name, tmp_path):
    group = build()
    own = reference.examples(group.commands[name])
    assert own
    with workplace(tmp_path):
        for line in [*reference.examples(group), *own]:
            type_line(line)


def test_the_demo_is_what_the_readme_shows():
    recipe = re.search(r"^demo:.*\n((\t.*\n)+)", text_of("Makefile"), re.M)[1]
    commands = re.findall(r"^\t(.*svm .*)", recipe.replace("$(BIN)/", ""), re.M)
    assert commands
    assert [line for line in commands if line not in text_of("README.md")] == []


def test_the_reference_is_in_step_with_the_code():
    assert text_of(reference.PAGE) == reference.reference(), CURE


def test_the_manual_is_short():
    manual = [page for page in PAGES if page.startswith("docs/") and page != reference.PAGE]
    words = {page: len(text_of(page).split()) for page in manual}
    assert sum(words.values()) < MAX_MANUAL_WORDS, words


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "data/README.md"])
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_every_page_picture_and_config_is_reachable():
    listed = {path.resolve() for path, _ in links("README.md")}
    assert {ROOT / page for page in PAGES[1:]} <= listed
    linked = {path.resolve() for page in PAGES for path, _ in links(page)}
    assert set((ROOT / "docs/images").iterdir()) <= linked
    assert set((ROOT / "configs").iterdir()) <= linked


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("rbf    0.951\nmore\n", True),
        ("rbf 0.9\nmore\n", False),
        ("poly 0.95\nmore\n", False),
        ("", False),
    ],
)
def test_the_comparison_forgives_rounding_only(printed, same):
    assert agree("rbf 0.95\n...\n", printed) is same
