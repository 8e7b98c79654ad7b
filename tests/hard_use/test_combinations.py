"""Seeded tables with seeded mixtures of options, and what must hold between the commands.

Set SVMCLI_TRIALS to try more seeds.
"""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import svmcli
from svmcli.cli.main import run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_TRIALS = int(os.environ.get("SVMCLI_TRIALS", 16))
N_NEW_ROWS = 20
TASKS = ("two classes", "regression", "three classes")

# A trial takes one choice from each line, or none. The choices of different lines may be combined.
COMMON_CHOICES = [
    ["-k linear", "-k matern", "-k laplace", "-k poly", "--column-weights", "--approximate 15"],
    ["--recipe classic", "--ramps", "--column-weights --warps", "--nzv", "--corr 0.8"],
    ["--group site", "--time step", "--group rows", "--strata colour"],
    ["--cv 3", "--cv 2"],
    ["--weights weight"],
    ["--loss squared"],
]
TASK_CHOICES = {
    "two classes": [
        ["--probability", "--threshold auto", "--threshold 0.3", "--error-cost fp=1,fn=4"],
        ["--class-weight balanced", "--metric roc_auc", "--metric accuracy"],
    ],
    "three classes": [["--probability"], ["--class-weight balanced", "--metric kappa"]],
    "regression": [
        ["--intervals"],
        ["--target-transform log", "--no-shift", "--min-prediction 1", "--metric mae"],
    ],
}


def random_table(random, task, n_rows):
    """Return columns of every kind, a random few of them with gaps, and a target."""
    signal = random.normal(size=(2, n_rows))
    score = signal[0] + 0.5 * signal[1] + 0.5 * random.normal(size=n_rows)
    optional = {
        "amount": np.exp(2 * signal[1]),
        "coded": np.where(random.random(n_rows) < 0.08, -9999, signal[1].round(2)),
        "flag": (signal[0] > 1.2).astype(float),
        "constant": 3.0,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
        "shop": [f"s{number}" for number in random.integers(n_rows // 3, size=n_rows)],
    }
    table = pd.DataFrame({"size": signal[0] * 10.0 ** random.integers(-2, 5)})
    for name in random.choice(list(optional), 3, replace=False):
        table[name] = optional[name]
        table[name] = table[name].mask(random.random(n_rows) < random.choice([0, 0.15]))
    if task == "regression":
        y = np.exp(score) * (score > random.choice([-9, 0]))
    else:
        cuts = [0.3, 0.7] if task == "three classes" else [random.choice([0.5, 0.85])]
        y = np.array(["no", "yes", "maybe"])[np.digitize(score, np.quantile(score, cuts))]
    return table.assign(
        colour=np.where(signal[1] > 0, "red", random.choice(["green", "blue"], n_rows)),
        site=random.integers(15, size=n_rows),
        step=random.permutation(n_rows) // 2,
        weight=random.choice([0.5, 1, 4], n_rows),
        y=y,
    )


@dataclass
class Trial:
    """A folder with `data.csv`, `new.csv`, and the `model.svm` that `command` made."""

    folder: Path
    command: str
    options: str

    def svm(self, line):
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            assert run(shlex.split(line)) == 0, f"svm {line}, after {self.command} {self.options}"

    def read(self, name):
        return pd.read_csv(self.folder / name)

    def table(self, line):
        self.svm(f"{line} -o out.csv")
        return self.read("out.csv")

    def predict(self, data="new.csv", model="model.svm"):
        """Return the predictions with all that the model can add to them."""
        fitted = svmcli.load(self.folder / model)
        flags = "--proba" * fitted.calibrated + " --decision" * (fitted.target.task != "regression")
        if fitted.postprocessor.conformal is not None:
            flags += " --interval 0.8"
        return self.table(f"predict {model} {data} {flags}")


@pytest.fixture(scope="module", params=range(N_TRIALS))
def trial(request, tmp_path_factory):
    seed = request.param
    random = np.random.default_rng(seed)
    task = TASKS[seed % len(TASKS)]
    table = random_table(random, task, random.choice([90, 200]))
    lines = COMMON_CHOICES + TASK_CHOICES[task]
    chosen = [random.choice(choices) for choices in lines if random.random() < 0.55]
    command = "tune --members 2" if seed % 4 == 3 else "fit"
    found = Trial(tmp_path_factory.mktemp("trial"), command, " ".join(["--holdout 0.25", *chosen]))
    table[N_NEW_ROWS:].to_csv(found.folder / "data.csv", index=False)
    table[:N_NEW_ROWS].to_csv(found.folder / "new.csv", index=False)
    found.svm(f"{command} data.csv {found.options} --jobs 1 -o model.svm")
    return found


def assert_same(found, expected, tolerance=1e-9):
    first, second = (table.reset_index(drop=True) for table in (found, expected))
    pd.testing.assert_frame_equal(first, second, check_dtype=False, rtol=tolerance, atol=tolerance)


def test_a_prediction_depends_on_its_own_row_alone(trial):
    rows = [7, 0, 12]
    trial.read("new.csv").iloc[rows, ::-1].to_csv(trial.folder / "few.csv", index=False)
    assert_same(trial.predict("few.csv"), trial.predict().iloc[rows])


def test_further_columns_change_no_prediction(trial):
    plain = trial.table("predict model.svm new.csv")
    explained = trial.table("predict model.svm new.csv --reasons 2 --familiar")
    assert_same(explained[plain.columns], plain)
    assert_same(trial.predict()[plain.columns], plain)


def test_probabilities_add_up_and_limits_enclose_the_prediction(trial):
    found = trial.predict()
    probabilities = found.filter(like="prob_")
    assert probabilities.empty or np.allclose(probabilities.sum(axis=1), 1)
    limits = found.filter(["lower", "prediction", "upper"])
    assert limits.equals(limits.cummax(axis=1))


def test_the_holdout_is_scored_alike_when_stored_and_when_read_again(trial):
    stored = trial.table("evaluate model.svm --show predictions")
    assert_same(trial.table("evaluate model.svm data.csv --show predictions"), stored)
    predicted = trial.predict("data.csv").iloc[stored["row"] - 1]
    assert_same(predicted[["prediction"]], stored[["prediction"]])


def test_split_holds_out_the_same_rows(trial):
    model = svmcli.load(trial.folder / "model.svm")
    options = {name: getattr(model.settings, name) for name in ("group", "time", "strata")}
    _, test = svmcli.workflow.split(trial.folder / "data.csv", holdout=0.25, **options)
    assert test.tolist() == model.metadata.holdout.rows.tolist()


def test_check_foretells_the_roles(trial):
    columns = ["column", "type", "role", "missing", "distinct"]
    checked = trial.table(f"check data.csv {trial.options}")
    assert_same(checked[columns], trial.table("inspect model.svm --show columns")[columns])


def test_the_config_of_a_model_fits_it_again_on_any_number_of_threads(trial):
    trial.svm("inspect model.svm --show config -o again.yaml")
    trial.svm("fit -c again.yaml --jobs 2 -o again.svm")
    # A search warm-starts its fits, so its model agrees only within the solver's tolerance.
    tolerance = 0 if trial.command == "fit" else 0.02
    numbers = trial.predict().select_dtypes("number")
    assert_same(trial.predict(model="again.svm")[numbers.columns], numbers, tolerance)


def test_contributions_add_up_to_what_they_explain(trial):
    lines = trial.table("inspect model.svm new.csv --show contributions")
    totals = lines.groupby("row")["contribution"].sum()
    found = trial.predict()
    if "against" in lines:
        pairs = lines.groupby("row")[["class", "against"]].first().itertuples(index=False)
        expected = [
            row.get(f"decision_{first}/{second}", 0) - row.get(f"decision_{second}/{first}", 0)
            for (_, row), (first, second) in zip(found.iterrows(), pairs, strict=True)
        ]
    else:
        expected = found.get("decision", found["prediction"])
    np.testing.assert_allclose(totals, expected, rtol=1e-6, atol=1e-6)


def test_onnx_predicts_the_same(trial):
    trial.svm("export model.svm --to onnx -o model.onnx")
    session = onnxruntime.InferenceSession(trial.folder / "model.onnx")
    new = trial.read("new.csv")
    if "day" in new:
        new["day"] = (pd.to_datetime(new["day"]) - pd.Timestamp(0)).dt.total_seconds()
    feeds = {
        each.name: new[[each.name]].fillna("").to_numpy(object)
        if each.type == "tensor(string)"
        else new[[each.name]].to_numpy(float)
        for each in session.get_inputs()
    }
    exported = pd.DataFrame({"prediction": session.run(None, feeds)[0].ravel().tolist()})
    assert_same(exported, trial.predict()[["prediction"]], 1e-6)
