import json
import os
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import svmcli
from svmcli.explain import Evidence
from svmcli.report import report_html

BROWSER_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.links = []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def html(odd):
    return report_html(Evidence(odd[0]), "<u>.svm")


def assert_inert(page, names):
    assert {*names, "<u>.svm", "<i>\\x1b[2J"} <= set(page.texts)
    assert not page.tags & {"script", "b", "i", "u"}
    assert all(link.startswith(("data:", "#")) for link in page.links)


def test_odd_names_stay_text_in_the_page_and_its_figures(odd, html):
    page = Page(html)
    assert_inert(page, odd[1])
    images = [b64decode(link.split(",")[1]) for link in page.links if "image/svg" in link]
    drawn = {text for image in images for text in ElementTree.fromstring(image).itertext()}
    assert len(images) == 8
    assert set(odd[1]) <= drawn


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_names_and_requests_nothing(odd, html, tmp_path):
    (tmp_path / "r.html").write_text(html, "utf-8")
    files = [f"--user-data-dir={tmp_path / 'profile'}", f"--log-net-log={tmp_path / 'net.json'}"]
    command = ["chromium", *BROWSER_FLAGS, *files, "--dump-dom", (tmp_path / "r.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    assert_inert(Page(done.stdout), odd[1])
    # The browser's own requests have no initiator; one made by a file's page has "null".
    events = json.loads((tmp_path / "net.json").read_text())["events"]
    initiators = {event.get("params", {}).get("initiator") for event in events}
    assert events
    assert not initiators & {"null", "file://"}


def test_the_page_has_every_part(models):
    html = report_html(Evidence(models["two"]), "two.svm")
    page = Page(html)
    accuracy = models["two"].summary()["holdout_accuracy"]
    assert {"Scores", "Data", "Recipe", "Model", "Tuning", "Reproduce"} <= set(page.texts)
    assert f"<strong>{accuracy:.4g}</strong>" in html
    assert "flatter" not in html
    assert html.count("<figure") == 10
    assert "Drift" not in page.texts


def opening(model):
    return " ".join(report_html(Evidence(model)).split('"lead">')[1].split("</p>")[0].split())


def test_the_page_opens_in_plain_words(models):
    rows = models["two"].evaluate(show="predictions")
    is_right = rows["truth"] == rows["prediction"]
    found = is_right[rows["truth"] == "female"].mean()
    text = opening(models["two"])
    assert f"which it had not seen, it was right {is_right.mean():.0%} of the time." in text
    assert f"It found {found:.0%} of the rows where sex is female" in text
    assert "It relies most on " in text
    error = models["regression"].evaluate(show="predictions")["residual"].abs().mean()
    assert f"it was off by {error:.4g} on average." in opening(models["regression"])


def test_learned_column_weights_are_listed_largest_first():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["noise", "x"])
    model = svmcli.fit(frame.assign(y=frame["x"].abs() > 0.7), recipe="normalize,column_weights")
    section = report_html(Evidence(model)).split("<h3>Column weights")[1]
    assert section.index("<td>x</td>") < section.index("<td>noise</td>")


def test_new_data_adds_the_drift(models):
    rows = pd.read_csv(Path(__file__).parents[2] / "data/diabetes.csv")
    html = report_html(Evidence(models["regression"], rows.assign(bp=rows["bp"] + 20)))
    section = html.split('id="drift"')[1].split("<figure")[0]
    assert "<td>bp</td>" in section
    assert "bmi" not in section


def test_training_figures_carry_a_warning_and_the_page_is_reproducible(models):
    html = report_html(Evidence(models["novelty"]))
    assert "so they flatter it" in html
    assert html == report_html(Evidence(models["novelty"]))
