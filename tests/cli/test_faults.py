"""Faults that users report in other SVM tools, each through the commands that would show it."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from svmcli.model.storage import default_path
from svmcli.training.journal import journal_path


def save(name="t.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)


def normal(count):
    return np.random.default_rng(0).normal(size=count).round(3)


def test_a_badly_scaled_problem_ends_and_says_how(folder, capsys):
    from svmcli.cli.main import run

    save(a=[1, 3], b=[50_000, 50_000], y=["u", "v"])
    status = run("fit t.csv -k poly --degree 2 --recipe dummy --format json".split())  # noqa: SIM905
    summary = json.loads(capsys.readouterr().out)
    assert summary["features"] == 2
    assert status == (0 if summary["converged"] else 4)


def test_overflow_is_named_and_fails_only_its_candidate(svm):
    assert "overflow" in svm("fit penguins.csv -k poly --degree 60 --gamma 100", status=2).err
    table = svm("tune penguins.csv -k poly --degree 60,2 --gamma 100 --cv 3 --search grid").table
    assert table["degree"].tolist() == [2, 60]
    assert table["converged"].tolist() == [True, False]


def test_an_infeasible_nu_gives_the_largest_feasible(svm):
    save(x=normal(100), y=["a"] * 90 + ["b"] * 10)
    assert (
        "largest feasible nu is 0.2" in svm("fit t.csv --nu 0.6 --class-weight none", status=2).err
    )


def test_a_model_with_no_support_vectors_serves_every_command(svm):
    svm("fit diabetes.csv --epsilon 10 --intervals --holdout 0.2 -o m.svm")
    assert svm("predict m.svm diabetes.csv --interval 0.9").table["prediction"].nunique() == 1
    assert svm("inspect m.svm --show support").table.empty
    assert not svm("inspect m.svm --show importance").table["importance"].any()
    assert "rsq is undefined" in svm("evaluate m.svm").err
    svm("export m.svm --to libsvm -o m.model")


def test_weight_zero_on_a_whole_class_keeps_the_row_numbers(svm):
    penguins = pd.read_csv("penguins.csv")
    kept = penguins["species"] != "Adelie"
    penguins.assign(w=kept.astype(int)).to_csv("weighted.csv", index=False)
    penguins[kept].to_csv("fewer.csv", index=False)
    svm("fit weighted.csv --weights w")
    svm("fit fewer.csv")
    weighted, fewer = (svm(f"inspect {n}.svm --show support").table for n in ("weighted", "fewer"))
    assert weighted["row"].tolist() == (np.flatnonzero(kept)[fewer["row"] - 1] + 1).tolist()
    assert np.allclose(weighted["coefficient"], fewer["coefficient"])


@pytest.mark.parametrize("labels", [["007", "+1", "Yes"], ["1", "2", "3+"], ["Yes", "no match"]])
def test_labels_that_mix_numbers_and_words_come_back_as_written(svm, labels):
    codes = np.arange(60) % len(labels)
    save(x=10 * codes + normal(60), y=np.array(labels)[codes])
    svm("fit t.csv")
    assert svm("predict t.svm t.csv --format value").lines == np.array(labels)[codes].tolist()


def test_a_word_among_codes_is_a_level_unless_it_is_a_slip(svm):
    save(doors=["2", "3", "4", "5more"] * 10, y=normal(40))
    assert "doors is read as categories" in svm("fit t.csv").err
    save(doors=["2", "3", "4"] * 13 + ["four"], y=normal(40))
    assert "line 41, column doors" in svm("fit t.csv", status=2).err


def test_a_zero_one_target_has_one_as_positive(svm):
    x = normal(80)
    save(x=x, y=(x > -1).astype(int))
    assert svm("fit t.csv --holdout 0.3 --format json").json["positive"] == "1"
    assert svm("evaluate t.svm --metric roc_auc --format value").out == "1.0\n"


@pytest.mark.parametrize(
    "options", ["", "--probability", "--holdout 0.2", "--gamma sigest", "--approximate 30"]
)
def test_rows_in_reverse_order_give_the_same_model(svm, options):
    pd.read_csv("penguins.csv")[::-1].to_csv("reversed.csv", index=False)
    tables = []
    for name in ("penguins", "reversed"):
        svm(f"fit {name}.csv {options} --tol 1e-6")
        asked = "--proba" if "probability" in options else ""
        tables.append(svm(f"predict {name}.svm penguins.csv --decision {asked}").table)
    pd.testing.assert_frame_equal(*tables, atol=1e-4)


def test_other_jobs_give_the_same_bytes(svm, folder):
    results = []
    for jobs in (1, 3):
        out = svm(f"fit penguins.csv --probability --cv 3 --jobs {jobs}").out
        results.append((out, (folder / "penguins.svm").read_bytes()))
    assert results[0] == results[1]


def test_free_text_suggests_the_option(svm):
    save(x=normal(40), note=[f"this is what caller {n} said" for n in range(40)], y=["a", "b"] * 20)
    assert "--text" in svm("fit t.csv").err
    assert "--text" in svm("fit t.csv --ignore x", status=2).err


def test_text_without_spaces_has_words(svm):
    save(t=["我很喜欢", "真的喜欢", "非常差", "太差了"], y=["good", "good", "bad", "bad"])
    svm("fit t.csv --text t")
    save(t=["喜欢它", "差极"])
    assert svm("predict t.svm t.csv --format value").lines == ["good", "bad"]


def test_new_rows_that_another_program_has_saved(svm):
    codes = np.arange(30) % 3
    save(id=range(30), area=np.array(["01", "02", "10"])[codes], y=np.array(list("abc"))[codes])
    svm("fit t.csv --categorical area")
    save(ID=[7, 8, 9], Area=[1.0, 2.0, 10.0])
    result = svm("predict t.svm t.csv")
    assert result.lines == ["id,prediction", "7,a", "8,b", "9,c"]
    assert not result.err


def test_a_new_level_and_an_empty_column_are_pointed_out(svm):
    svm("fit penguins.csv")
    pd.read_csv("penguins.csv").assign(island="Dreem", year=None).to_csv("t.csv", index=False)
    notes = svm("predict penguins.svm t.csv").err
    assert "Dreem (344 rows)" in notes
    assert "training: year" in notes


def test_mixed_up_files_are_named(svm):
    svm("fit penguins.csv")
    assert "a model, not a table" in svm("predict penguins.svm penguins.svm", status=2).err
    assert "did you mean penguins.csv?" in svm("fit penguin.csv", status=2).err
    assert "Chinstrap, Gentoo" in svm("fit penguins.csv --group island --cv 3", status=2).err


@pytest.mark.parametrize(
    "new", ["0 1:1\n0\n0 2:1 9:5\n", "1:1\n3:0\n2:1\n", "? 1:1\n?\n? 2:1 2000000000:1\n"]
)
def test_libsvm_rows_may_have_other_indices_and_any_label(svm, folder, new):
    (folder / "t.libsvm").write_text("+1 1:1 3:2\n-1 2:1 3:1\n+1 1:2 4:1\n-1 2:3\n")
    (folder / "full.libsvm").write_text("1 1:1 4:0\n1 4:0\n1 2:1 4:0\n")
    (folder / "new.libsvm").write_text(new)
    svm("fit t.libsvm")
    assert svm("predict t.svm new.libsvm --decision") == svm("predict t.svm full.libsvm --decision")


def test_a_million_sparse_columns_cost_what_their_values_cost(svm, folder):
    far = np.sort(np.random.default_rng(0).choice(10**6, (200, 5), replace=False)) + 3
    lines = [
        f"{n % 2} {1 + n % 2}:1.0 " + " ".join(f"{index}:0.5" for index in row)
        for n, row in enumerate(far)
    ]
    (folder / "t.libsvm").write_text("\n".join(lines))
    assert svm("fit t.libsvm --holdout 0.2 --format json").json["holdout_accuracy"] == 1
    assert (folder / "t.svm").stat().st_size < 2**20
    assert svm("predict t.svm t.libsvm --format value").lines == ["0", "1"] * 100
    svm("split t.libsvm --train a.libsvm --test b.libsvm")
    parts = (folder / "a.libsvm").read_text() + (folder / "b.libsvm").read_text()
    assert sorted(parts.splitlines()) == sorted(lines)


@pytest.mark.parametrize("dialect", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-16"}])
def test_a_slow_pipe_gives_the_bytes_of_the_file(svm, shell, folder, dialect):
    svm("fit penguins.csv --probability")
    pd.read_csv("penguins.csv")[3:].to_csv("t.csv", index=False, **dialect)
    asked = ["--proba", "--decision", "--keep", "sex"]
    data = (folder / "t.csv").read_bytes()
    command = [sys.executable, "-m", "svmcli", "predict", "penguins.svm", "-", *asked]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for start in range(0, 2000, 47):
            process.stdin.write(data[start : start + 47])
            process.stdin.flush()
            time.sleep(0.03)
        piped = process.communicate(data[start + 47 :])[0]
    assert piped.decode() == shell(f"svm predict penguins.svm t.csv {' '.join(asked)}").out


def test_too_few_groups_to_calibrate_on_still_give_a_useful_model(svm):
    result = svm("fit penguins.csv --group island --probability --format json")
    assert "folds of rows" in result.err
    assert result.json["training_error"] < 0.05


def test_a_written_config_finds_its_data_from_another_folder(svm, folder):
    (folder / "configs").mkdir()
    first = svm("fit penguins.csv --cost 3 --format json").json
    svm("inspect penguins.svm --show config -o configs/again.yaml")
    assert svm("fit -c configs/again.yaml --format json").json["objective"] == first["objective"]


def test_a_file_holds_what_its_name_says(svm):
    svm("fit penguins.csv")
    svm("inspect penguins.svm -o summary.json.gz")
    assert pd.read_json("summary.json.gz", typ="series")["rows"] == 344
    for output in ("-o p.png", "-o p.onnx", "-o p.xlsx --format json"):
        assert "cannot" in svm(f"predict penguins.svm penguins.csv {output}", status=2).err


def test_a_model_of_sparse_rows_takes_them_as_a_table_too(svm, folder):
    (folder / "t.libsvm").write_text("+1 1:1 3:2\n-1 2:1 3:1\n+1 1:2\n-1 2:3\n")
    svm("fit t.libsvm")
    svm("prep t.libsvm -o t.csv")
    assert svm("predict t.svm t.csv --decision") == svm("predict t.svm t.libsvm --decision")


def test_a_column_that_is_constant_in_one_fold_leaves_the_others_scaled(svm):
    x = normal(60)
    save(x=1e6 * x, rare=[1] + [0] * 59, y=np.where(x > 0, "a", "b"))
    assert svm("fit t.csv --cv 5 --gamma 1 --format json").json["cv_accuracy"] > 0.9


def test_bare_values_are_refused_where_they_would_mix_columns(svm):
    svm("fit penguins.csv --holdout 0.2")
    assert "several columns" in svm("evaluate penguins.svm --show roc --format value", 2).err


def test_the_results_of_a_search_do_not_replace_a_model(svm, folder):
    svm("fit penguins.csv -o old.svm")
    before = (folder / "old.svm").read_bytes()
    assert "overwrite a model" in svm("tune penguins.csv -C 1,2 --results old.svm", status=2).err
    assert (folder / "old.svm").read_bytes() == before


@pytest.mark.parametrize("name", ["diabetes.csv", "rows.dat"])
def test_an_export_replaces_neither_a_table_nor_the_training_data(svm, folder, name):
    (folder / "rows.dat").write_bytes((folder / "penguins.csv").read_bytes())
    svm("fit rows.dat -o m.svm")
    before = (folder / name).read_bytes()
    assert name in svm(f"export m.svm --to onnx -o {name}", status=2).err
    assert (folder / name).read_bytes() == before


@pytest.mark.parametrize("step", ["yeo_johnson", "box_cox"])
def test_a_power_transformation_never_flattens_a_column(svm, step):
    x = (1e5 * np.random.default_rng(0).uniform(0.2, 1, 200) ** -0.25).round()
    pd.DataFrame({"x": x, "y": x > np.median(x)}).to_csv("skewed.csv", index=False)
    fit = svm(f"fit skewed.csv --features x --recipe {step},normalize --format json")
    assert fit.json["training_error"] < 0.05


def test_a_nu_that_leaves_no_margin_is_named(svm):
    pd.DataFrame({"x": [0, 1] * 40, "y": list("aabb") * 20}).to_csv("even.csv", index=False)
    assert "no margin" in svm("fit even.csv --nu 0.2").err
    assert "no margin" not in svm("fit penguins.csv --nu 0.2").err


def test_auc_means_roc_auc(svm):
    assert "cv_roc_auc" in svm("fit penguins.csv --cv 3 --metric auc --format json").json


def test_only_streams_lack_a_name_for_the_model_and_the_journal():
    assert default_path("/dev/shm/a.csv") == "a.svm"
    assert default_path("/dev/stdin") == default_path("/dev/fd/63") == "model.svm"
    assert journal_path("/dev/shm/m.svm") == "/dev/shm/m.svm.resume"
    assert journal_path("/dev/null") is None


def test_the_documented_packages_need_no_import_of_their_own(shell):
    names = "svmcli.workflow.split, svmcli.export.export, svmcli.metrics.estimates"
    assert shell(f"python -c 'import svmcli; print({names})'").out.count("<function") == 3
