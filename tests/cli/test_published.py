"""Results that R's e1071 and kernlab give on the course data, and real files of many kinds."""

import json

import pytest

AS_IN_R = "--recipe classic --format json"


def test_college_on_two_columns(svm, shared):
    data = shared / "data/course/college.csv"
    summary = svm(f"fit {data} -t Private --features Expend,S.F.Ratio -k linear {AS_IN_R}").json
    assert summary["n_support"] == pytest.approx(381, abs=3)
    accuracy = svm(f"evaluate college.svm {data} --metric accuracy --format value")
    assert float(accuracy.out) == pytest.approx(0.7940798, abs=1e-7)
    counts = svm(f"evaluate college.svm {data} --show confusion").table["count"]
    assert counts.tolist() == [99, 113, 47, 518]


def test_college_on_all_columns(svm, shared):
    command = f"fit {shared}/data/course/college.csv -t Private -k linear {AS_IN_R}"
    assert 1 - svm(command).json["training_error"] == pytest.approx(0.9459459, abs=1e-7)
    assert svm(f"{command} -C 0.8").json["n_support"] == pytest.approx(127, abs=2)


@pytest.mark.parametrize(("kernel", "support"), [("rbf", 255), ("linear", 248)])
def test_home_sales(svm, shared, kernel, support):
    options = f"-t QUALITY --features SALES_PRICE,YEAR_BUILT -k {kernel} {AS_IN_R}"
    summary = svm(f"fit {shared}/data/course/home_sales.csv {options}").json
    assert summary["n_support"] == pytest.approx(support, abs=2)


def test_solubility(svm, shared):
    data = shared / "data/course/solubility_train.csv"
    summary = svm(f"fit {data} -C 32 --gamma 0.00268803 {AS_IN_R}").json
    assert summary["n_support"] == pytest.approx(625, abs=6)
    assert summary["objective"] == pytest.approx(-378.2904, rel=1e-5)
    assert summary["training_error"] == pytest.approx(0.009743, rel=2e-3)


def test_identical_wines_stay_together(svm, shared):
    assert "527 of" in svm(f"fit {shared}/data/course/wine.csv --holdout 0.2").err


def test_wild_files_fit_and_predict(svm, shared):
    for entry in json.loads((shared / "data/wild/index.json").read_text())["files"]:
        data = shared / "data/wild" / entry["file"]
        target = entry["target"]
        headless = not entry["has_header"] and entry["format"] == "delimited"
        ids = ",".join(map(str, entry["id_columns"]))
        options = (" --no-header" + (f" --id {ids}" if ids else "")) * headless
        command = f'fit {data} -t "{target}"{options} -o m.svm --format json --epsilon 1'
        if entry["file"].startswith("Algerian"):
            assert "line" in svm(command, status=2).err
            continue
        regression = entry["task"] == "regression"
        summary = svm(command if regression else command.removesuffix(" --epsilon 1")).json
        assert sorted(summary.get("classes", [])) == sorted(entry["classes"] or []), data
        assert len(svm(f"predict m.svm {data}").table) == entry["rows"], data
