"""Every kind of axis and model, with scikit-learn or `svm fit --cv` as the judge."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.svm import SVC, SVR, NuSVC

import svmcli

REVIEWS = Path(__file__).parents[2] / "data" / "reviews.csv"
FIGURES = ["accuracy", "accuracy_se", "folds", "converged", "train_accuracy", "baseline"]


def by_fold(frame, score):
    """`score(train X, train y, test X, test y)` on four given folds, scaled inside each."""
    X = frame.iloc[:, :-1]
    y = frame.iloc[:, -1]
    folds = np.arange(len(frame)) % 4
    found = []
    for train in (folds != fold for fold in range(4)):
        Z = (X - X[train].mean()) / X[train].std()
        found.append(score(Z[train], y[train], Z[~train], y[~train]))
    return np.array(found)


def searched(frame, **options):
    folded = frame.assign(fold=np.arange(len(frame)) % 4)
    target = frame.columns[-1]
    fixed = {"target": target, "fold_column": "fold", "tol": 1e-6, "recipe": "classic"}
    return svmcli.tune(folded, search="grid", **fixed, **options).tuning()


@pytest.mark.parametrize(
    ("fixed", "axes"),
    [
        ({"kernel": "rbf"}, {"gamma": [0.1, 1], "cost": [0.5, 8]}),
        ({"kernel": "poly", "gamma": 0.3}, {"degree": [2, 3], "coef0": [0, 1]}),
        ({"gamma": 0.3}, {"nu": [0.3, 0.5]}),
    ],
)
def test_classification_axes(rings, fixed, axes):
    table = searched(rings, metric=["roc_auc", "accuracy"], **fixed, **axes)
    assert {*table.columns[1 : 1 + len(axes)]} == {*axes}
    assert len(table) == 2 ** len(axes)
    assert table["roc_auc"].is_monotonic_decreasing
    for row in table.to_dict("records"):
        given = {"C" if name == "cost" else name: row[name] for name in axes}
        peer = (NuSVC if "nu" in axes else SVC)(tol=1e-6, **fixed, **given)

        def score(X, y, Z, truth, peer=peer):
            return roc_auc_score(truth, peer.fit(X, y).decision_function(Z)), peer.score(Z, truth)

        scores = by_fold(rings, score)
        assert [row["roc_auc"], row["accuracy"]] == pytest.approx(scores.mean(axis=0))
        assert row["roc_auc_se"] == pytest.approx(scores[:, 0].std(ddof=1) / 2)


def test_epsilon_is_in_standard_deviations_of_each_folds_target(folder):
    frame = pd.read_csv("diabetes.csv").iloc[:150]
    for row in searched(frame, epsilon=[0.1, 0.6], gamma=0.1).to_dict("records"):

        def score(X, y, Z, truth, epsilon=row["epsilon"]):
            peer = SVR(gamma=0.1, epsilon=epsilon, tol=1e-6).fit(X, (y - y.mean()) / y.std())
            return np.sqrt(np.mean((peer.predict(Z) * y.std() + y.mean() - truth) ** 2))

        assert row["rmse"] == pytest.approx(by_fold(frame, score).mean(), rel=1e-4)


def test_class_weights_are_all_ranked_by_balanced_accuracy(rings):
    weights = {"none": None, "balanced": "balanced", "yes=5,no=1": {"yes": 5, "no": 1}}
    table = searched(rings, class_weight=list(weights), gamma=0.3).set_index("class_weight")
    for name, weight in weights.items():
        peer = SVC(gamma=0.3, class_weight=weight, tol=1e-6)

        def score(X, y, Z, truth, peer=peer):
            return balanced_accuracy_score(truth, peer.fit(X, y).predict(Z))

        assert table["balanced_accuracy"][name] == pytest.approx(by_fold(rings, score).mean())


def test_one_metric_follows_the_winner_to_the_holdout(svm, rings):
    done = svm("tune rings.csv --class-weight none,balanced --holdout 0.2 --nested 3 --cv 3")
    assert "nested balanced_accuracy" in done.err
    assert "holdout balanced_accuracy" in done.err


def test_an_axis_does_not_multiply_a_kernel_that_lacks_it(svm):
    done = svm("tune penguins.csv -k linear,poly,rbf -C 1,2 --degree 2,3 --gamma 0.1 --cv 3")
    table = done.table
    assert table.columns.tolist() == ["rank", "kernel", "degree", "cost", *FIGURES]
    assert table["kernel"].value_counts().to_dict() == {"poly": 4, "linear": 2, "rbf": 2}
    assert table["degree"].notna().tolist() == (table["kernel"] == "poly").tolist()
    assert ",poly,2,1.0," in done.out
    assert svm("inspect penguins.svm --show tuning").out == done.out
    assert "degree" in svm("plot tuning penguins.svm").out


def test_ranges_and_step_settings(svm, folder):
    (folder / "grid.yaml").write_text(
        "data: diabetes.csv\ncv: 3\nrecipe:\n  - normalize\n  - pca: {num_comp: [1, 6]}\n"
        "cost: {from: 0.25, to: 4, steps: 3, scale: log}\n"
    )
    table = svm("tune --grid grid.yaml").table
    assert sorted({*table["cost"]}) == [0.25, 1, 4]
    assert table["pca_num_comp"].tolist() == [6] * 3 + [1] * 3
    recipe = json.dumps(["normalize", {"pca": {"num_comp": 1}}])
    alone = svm(f"fit diabetes.csv --cv 3 -C 4 --recipe '{recipe}' --format json").json
    (score,) = table.query("cost == 4 and pca_num_comp == 1")["rmse"]
    assert score == pytest.approx(alone["cv_rmse"], rel=1e-3)


def test_blocks_are_told_apart_and_their_overlap_is_listed_once(svm, folder):
    (folder / "grid.yaml").write_text(
        "data: penguins.csv\ncv: 3\ngrid:\n  - {cost: [1, 2]}\n  - {cost: [2, 4]}\n"
        "  - {gamma: 0.5}\n  - {no_scale: true}\n  - {recipe: [drop_missing, dummy, range]}\n"
    )
    table = svm("tune --grid grid.yaml").table
    settings = table[["gamma", "cost", "recipe", "no_scale"]]
    assert len(table) == len(settings.drop_duplicates()) == 6
    assert {*table["gamma"]} == {"scale", "0.5"}
    assert table["no_scale"].iloc[-1]
    assert {*table["recipe"]} == {"default", "drop_missing,dummy,range"}


@pytest.fixture
def special(folder, rings):
    random = np.random.default_rng(0)
    dna = ["".join(random.choice(list("ACGT"), 20)) for _ in range(60)]
    dna = [text[:8] + "GATTA" + text[13:] if at % 2 else text for at, text in enumerate(dna)]
    pd.DataFrame({"dna": dna, "y": np.arange(60) % 2}).to_csv("dna.csv", index=False)
    chains = [("C" * n + end, n + len(end)) for n in range(1, 13) for end in ("", "O", "N", "Cl")]
    molecules = pd.DataFrame([*chains, ("C(C", 3)], columns=["smiles", "y"])
    molecules.to_csv("molecules.csv", index=False)
    X = rings[list("abc")].to_numpy() / [1, 10, 100]
    gram = pd.DataFrame(np.exp(-0.5 * np.square(X[:, None] - X).sum(2))).add_prefix("k")
    gram.assign(y=rings["y"]).to_csv("gram.csv", index=False)


@pytest.mark.parametrize(
    "model",
    [
        f"{REVIEWS} --text review",
        "dna.csv --text dna -k spectrum --length 4",
        "dna.csv --text dna -k subsequence --length 3",
        "dna.csv --text dna -k weighted-degree --degree 4",
        "molecules.csv --smiles smiles",
        "molecules.csv --smiles smiles -k wl",
        "gram.csv -k precomputed --holdout 0.2",
        "rings.csv --approximate 30 --gamma 0.3",
        "penguins.csv --probability --metric log_loss --gamma 0.1",
        "rings.csv --threshold auto --metric f1 --gamma 0.3",
    ],
)
def test_each_kind_of_model_scores_as_in_fit(svm, special, model):
    table = svm(f"tune {model} --cv 3 --nested 2 --save-config best.yaml").table
    metric = next(name for name in table if f"{name}_se" in table)
    assert len(table) >= 4
    assert table["converged"][0]
    alone = svm("fit -c best.yaml -o alone.svm --format json").json
    assert alone["cost"] == table["cost"][0]
    assert alone[f"cv_{metric}"] == pytest.approx(table[metric][0], rel=0.02)


def test_string_kernel_values_are_computed_once_for_all_folds(svm, special, monkeypatch):
    from svmcli.training import candidates as training

    made = []
    cached = training.CachedMeasure
    monkeypatch.setattr(training, "CachedMeasure", lambda *a: made.append(a) or cached(*a))
    line = "tune dna.csv --text dna -k subsequence --length 2,3 -C 1,4 --metric roc_auc"
    sharing = svm(line).out
    assert len(made) == 2
    monkeypatch.setattr(training.FoldCache, "get_if_room", lambda *_: None)
    assert svm(line).out == sharing
    assert len(made) == 2
