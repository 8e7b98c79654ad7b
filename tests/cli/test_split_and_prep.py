"""The commands `svm split` and `svm prep`."""

import json
import os

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file


def test_split_keeps_every_row_as_written_and_matches_holdout(svm, folder):
    svm("split penguins.csv -t sex --train a.csv --test b.csv --holdout 0.2")
    whole, train, test = (
        (folder / f"{name}.csv").read_text().splitlines() for name in ("penguins", "a", "b")
    )
    assert sorted(train[1:] + test[1:]) == sorted(whole[1:])
    assert train[0] == test[0] == whole[0]
    svm("fit penguins.csv -t sex --holdout 0.2")
    held = svm("evaluate penguins.svm --show predictions").table["row"]
    assert [whole[row] for row in held] == test[1:]


def test_split_needs_no_target_or_header(svm, folder):
    lines = [f"{i % 5},name {i}" for i in range(40)]
    (folder / "a.csv").write_text("\n".join(lines))
    svm("split a.csv --no-header --train b.csv --test c.csv")
    train, test = ((folder / name).read_text().splitlines() for name in ("b.csv", "c.csv"))
    assert sorted(train + test) == sorted(lines)
    assert len(test) == 10


def test_split_overwrites_no_input(svm):
    assert "input" in svm("split penguins.csv --train penguins.csv --test b.csv", status=2).err
    assert "same" in svm("split penguins.csv --train b.csv --test ./b.csv", status=2).err


def test_prep(svm):
    table = svm("prep penguins.csv").table
    assert table.columns[-1] == "species"
    assert len(table) == 344
    assert np.allclose(table["body_mass_g"].agg(["mean", "std"]), [0, 1])
    assert set(table["island_Dream"]) == {0, 1}
    svm("fit penguins.csv")
    assert svm("prep penguins.csv --model penguins.svm").table.equals(table)
    assert svm("inspect penguins.svm --show features").table["feature"].tolist() == list(table)[:-1]
    assert "normalize" in set(svm("inspect penguins.svm --show recipe").table["step"])
    assert "own recipe" in svm("prep penguins.csv --model penguins.svm --nzv", status=2).err


def test_sparse_files_go_through_every_command(svm):
    table = svm("prep penguins.csv").table
    svm("prep penguins.csv -o a.libsvm")
    matrix, labels = load_svmlight_file("a.libsvm")
    assert np.array_equal(matrix.toarray(), table.iloc[:, :-1])
    assert np.array_equal(labels, pd.factorize(table["species"], sort=True)[0])
    svm("split a.libsvm --train b.libsvm --test c.libsvm")
    svm("fit b.libsvm --cv 3")
    assert svm("evaluate b.svm a.libsvm").out == svm("evaluate b.svm c.libsvm").out.replace(
        ",all", ",holdout"
    )
    assert svm("prep c.libsvm --model b.svm").table.columns[-1] == "label"


def test_split_settles_what_a_part_could_not_tell(svm, folder):
    rows = [f"{i % 28 + 1:02}/02/2023;{i},125;{i % 2}" for i in range(30)] + ["01/03/2023;0,5;1"]
    (folder / "a.csv").write_text("\n".join(["day;x;y", *rows]))
    svm("split a.csv --train b.csv --test c.xlsx --time day")
    assert (folder / "b.csv").read_text().splitlines()[2] == "2023-02-02,1.125,1"
    assert pd.read_excel("c.xlsx").iloc[-1].tolist() == [pd.Timestamp("2023-03-01"), 0.5, 1]


def test_prep_takes_the_config_of_a_search(svm, folder):
    (folder / "a.yaml").write_text("data: penguins.csv\ngroup: year\ncost: [1, 2]\nno_scale: true")
    table = svm("prep -c a.yaml").table
    assert "year" not in table
    assert table["body_mass_g"][0] == 3750


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_row_numbers_stay_identifiers_after_a_split(svm, share):
    pd.read_csv("penguins.csv").rename_axis("No").to_csv("numbered.csv")
    svm(f"split numbered.csv --train a.csv --test b.csv --holdout {share}")
    assert "identifier: No, " in svm("fit a.csv").err
    assert "No" not in svm("inspect a.svm --show features --format value").lines


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_split_keeps_every_digit_of_a_long_identifier(svm, kind):
    ids = [str(10**18 + number) for number in range(442)]
    pd.read_csv("diabetes.csv").assign(key=ids).to_csv("keyed.csv", index=False)
    svm(f"split keyed.csv -t progression --train a.{kind} --test b.{kind}")
    svm("fit diabetes.csv")
    sides = (svm(f"predict diabetes.svm {side}.{kind} --keep key").lines[1:] for side in "ab")
    assert sorted(line.split(",")[0] for lines in sides for line in lines) == ids


def test_an_ignored_number_still_stratifies_by_quartile(svm):
    svm("split diabetes.csv --strata bmi --ignore bmi --train a.csv --test b.csv")
    cuts = pd.read_csv("diabetes.csv")["bmi"].quantile([0, 0.25, 0.5, 0.75, 1])
    held, whole = (
        pd.cut(pd.read_csv(name)["bmi"], cuts, include_lowest=True).value_counts(sort=False)
        for name in ("b.csv", "diabetes.csv")
    )
    assert (held - whole / 4).abs().max() < 2


def test_split_keeps_clock_times_and_spells_out_thousands(svm, folder):
    rows = [f"{hour}:05 pm,{hour}.5K,{hour % 2}" for hour in range(1, 13)] + ["9:41 am,950,1"]
    (folder / "a.csv").write_text("\n".join(["seen,views,y", *rows]))
    svm("split a.csv --train b.csv --test c.csv")
    both = pd.concat(map(pd.read_csv, ["b.csv", "c.csv"])).set_index("seen")["views"]
    assert (both["9:41 am"], both["2:05 pm"], len(both)) == (950, 2500, 13)


def test_json_goes_through_every_command(svm, folder):
    svm("split penguins.csv --train a.json --test b.jsonl")
    svm("split penguins.csv --train a.csv --test b.csv")
    assert svm("prep a.json").out == svm("prep a.csv").out
    svm("fit a.json -o m.svm")
    assert svm("evaluate m.svm b.jsonl").out == svm("evaluate m.svm b.csv").out
    svm("predict m.svm b.jsonl -o out.jsonl")
    lines = (folder / "out.jsonl").read_text().splitlines()
    predictions = svm("predict m.svm b.csv").table["prediction"].tolist()
    assert [json.loads(line)["prediction"] for line in lines] == predictions


def test_every_output_of_private_data_is_private(svm, folder):
    before = set(folder.iterdir())
    os.chmod("penguins.csv", 0o600)
    svm("split penguins.csv --train a.csv --test b.xlsx")
    svm("prep a.csv -o p.parquet")
    svm("tune a.csv -C 1,2 --gamma 0.1 --cv 2 -o m.svm --results r.csv --save-config c.yaml")
    svm("predict m.svm b.xlsx -o out.csv")
    svm("inspect m.svm --show support -o support.csv")
    svm("export m.svm --to libsvm -o m.model")
    svm("plot tuning m.svm -o tuning.svg")
    assert {path.stat().st_mode & 0o077 for path in set(folder.iterdir()) - before} == {0}
    svm("fit diabetes.csv -o public.svm")
    (folder / "plain").touch()
    assert (folder / "public.svm").stat().st_mode == (folder / "plain").stat().st_mode
