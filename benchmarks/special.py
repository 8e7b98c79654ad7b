"""Text, sequences and molecules: holdout scores, and speed beside scikit-learn and kernlab."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import accuracy_score, r2_score
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC

import svmcli
from benchmarks import peers
from benchmarks.datasets import SHARED
from benchmarks.timing import Table, Timing, chosen, fastest, measure, race, warmed

SPLITS = 5
COSTS = [0.25, 1, 4, 16, 64]
FOLDS = KFold(5, shuffle=True, random_state=0)
TUNED: dict[str, dict[str, Any]] = {
    "sms_spam": {"text": "text"},
    "reuters": {"text": "text"},
    "splice": {"text": "sequence", "kernel": "weighted-degree"},
    "promoters": {"text": "sequence", "kernel": "weighted-degree"},
    "bbbp": {"smiles": "smiles"},
    "esol": {"smiles": "smiles"},
    "esol wl": {"smiles": "smiles", "kernel": "wl"},
}
# Our kernel and kernlab's type for it, with the rows of splice to use.
STRING_KERNELS = {"spectrum": ("spectrum", 1000), "subsequence": ("sequence", 300)}
KERNLAB = """
suppressMessages(library(kernlab)); given <- commandArgs(TRUE); d <- read.csv(given[1])
kernel <- stringdot(type = given[2], length = 4, lambda = if (given[2] == "spectrum") 1.1 else 0.5)
cat(system.time(ksvm(as.list(d$sequence), factor(d$class), kernel = kernel, fit = FALSE))[[3]])
"""


def _read(name: str) -> pd.DataFrame:
    frame = pd.read_csv(SHARED / "special" / f"{name.split()[0]}.csv")
    frame = frame.drop(columns="name", errors="ignore")
    if "smiles" not in frame:
        return frame
    from rdkit import Chem, rdBase

    with rdBase.BlockLogs():
        return frame[[Chem.MolFromSmiles(text) is not None for text in frame["smiles"]]]


def _fingerprints(smiles: pd.Series) -> np.ndarray:
    from rdkit import Chem, rdBase
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator = GetMorganGenerator(radius=2, fpSize=2048)
    with rdBase.BlockLogs():
        return np.array([generator.GetFingerprintAsNumPy(Chem.MolFromSmiles(s)) for s in smiles])


def _scores(frame: pd.DataFrame, options: dict[str, Any], seed: int) -> tuple[float, float]:
    """Return our accuracy or R-squared, and for molecules that of an RBF SVM with a tuned cost."""
    is_regression = frame.iloc[:, -1].dtype.kind == "f"
    label = frame.columns[-1]
    # Repeats of a text would be scored on what was learned.
    frame = frame.drop_duplicates(frame.columns[0])
    strata = None if is_regression else frame[label]
    train, test = train_test_split(frame, test_size=0.2, random_state=seed, stratify=strata)
    predicted = svmcli.tune(train, **options).predict(test)["prediction"].to_numpy()
    truth = test[label].to_numpy()
    score = r2_score if is_regression else accuracy_score
    ours = score(truth, predicted)
    if "smiles" not in options or "kernel" in options:
        return ours, np.nan
    # The kernel matrix is computed ahead, since LIBSVM is slow on 2,048 columns.
    X, Z = (_fingerprints(part["smiles"]).astype(float) for part in (train, test))
    kernel = partial(pairwise_kernels, Y=X, metric="rbf", gamma=1 / (X.shape[1] * X.var()))
    search = GridSearchCV((SVR if is_regression else SVC)(kernel="precomputed"), {"C": COSTS}, cv=5)
    return ours, search.fit(kernel(X), train[label]).score(kernel(Z), truth)


def _peer_search(frame: pd.DataFrame, module: str, dtype: Any) -> Callable[[], Any]:
    """Start a peer's worker processes, and return its search as a function to time."""
    GridSearchCV(peers.estimator(module, "SVC"), {"C": [1, 2]}, n_jobs=-1).fit(
        np.eye(20), [0, 1] * 10
    )
    if "smiles" in frame:
        search = GridSearchCV(peers.estimator(module, "SVR"), {"C": COSTS}, cv=FOLDS, n_jobs=-1)
        return lambda: search.fit(_fingerprints(frame["smiles"]).astype(dtype), frame.iloc[:, -1])
    classifier = peers.estimator(module, "SVC", kernel="linear")
    pipeline = make_pipeline(TfidfVectorizer(dtype=np.dtype(dtype).type), classifier)
    search = GridSearchCV(pipeline, {"svc__C": COSTS}, cv=FOLDS, n_jobs=-1)
    return lambda: search.fit(frame["text"], pd.factorize(frame["label"])[0])


def _liblinear_search(frame: pd.DataFrame) -> Any:
    """Tune LIBLINEAR, the usual choice for text. Unlike an SVC, it penalises the intercept."""
    pipeline = make_pipeline(TfidfVectorizer(), LinearSVC(loss="hinge"))
    search = GridSearchCV(pipeline, {"linearsvc__C": COSTS}, cv=FOLDS, n_jobs=-1)
    return search.fit(frame["text"], frame["label"])


def _tanimoto_search(frame: pd.DataFrame) -> Any:
    """Tune the same model as ours with scikit-learn, from one kernel matrix for all folds."""
    X = _fingerprints(frame["smiles"]).astype(np.float32)
    shared = X @ X.T
    sizes = X.sum(axis=1)
    search = GridSearchCV(SVR(kernel="precomputed"), {"C": COSTS}, cv=FOLDS, n_jobs=-1)
    return search.fit(shared / (sizes[:, None] + sizes - shared), frame.iloc[:, -1])


# What someone who knows the data would run in place of the plain SVC or SVR.
SHORTCUTS = {
    "sms_spam": ("LinearSVC", _liblinear_search),
    "esol": ("a precomputed Tanimoto matrix", _tanimoto_search),
}


def _kernlab(frame: pd.DataFrame, kind: str) -> Timing:
    """Return the time that R's kernlab takes to fit this kind of string kernel."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        command = ["Rscript", "-e", KERNLAB.strip().replace("\n", "; "), file.name, kind]
        return Timing(float(subprocess.run(command, capture_output=True, check=True).stdout))


def run() -> None:
    if not SHARED.exists():
        print("This suite needs the public data sets.")
        return
    report = Table("work", "svmcli s", "fastest peer s", "ratio")
    for name, (shortcut, search) in chosen(SHORTCUTS):
        frame = _read(name)
        options = TUNED[name]
        ours = measure(partial(warmed, svmcli.tune, frame, cost=COSTS, cv=5, **options))
        peer = fastest(race(peers.for_each(partial(_peer_search, frame))))
        report.row(f"{name}, 5 costs x 5 folds", ours, peer, report.ratio(ours, peer))
        peer = measure(partial(warmed, search, frame))
        report.row(f"{name}, the same beside {shortcut}", ours, peer, report.ratio(ours, peer))
    for name, (kind, rows) in chosen(STRING_KERNELS) if shutil.which("Rscript") else ():
        frame = _read("splice").iloc[:rows]
        ours = measure(partial(warmed, svmcli.fit, frame, text="sequence", kernel=name, length=4))
        peer = _kernlab(frame, kind)
        report.row(f"{name} fit, {rows:,} rows of splice", ours, peer, report.ratio(ours, peer))
    print()
    report = Table("data", "accuracy or R-squared", "scikit-learn on the same fingerprints")
    for name, options in chosen(TUNED):
        ours, theirs = np.mean([_scores(_read(name), options, s) for s in range(SPLITS)], axis=0)
        report.row(name, f"{ours:.3f}", "" if np.isnan(theirs) else f"{theirs:.3f}")
