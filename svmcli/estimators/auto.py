"""`svm tune` as scikit-learn estimators, which take raw columns and search for their settings."""

from dataclasses import make_dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import svmcli.workflow
from svmcli.dataset.sources import open_table
from svmcli.errors import SvmError, listed
from svmcli.files.formats.frames import frame_table
from svmcli.files.options import Hints, ReadOptions
from svmcli.files.selectors import fold
from svmcli.files.table import Table
from svmcli.model.postprocessing import ModelOutput
from svmcli.settings.declared import SETTINGS, settings_in
from svmcli.settings.resources import control_for

# What `fit` settles itself, and the files that every clone would write over.
_LEFT_OUT = ("data", "target", "task", "predictions", "results", "save_config", "resume")
_SETTINGS = [name for name in SETTINGS if name not in (*_LEFT_OUT, *settings_in("Output"))]
_Parameters: Any = make_dataclass(
    "_Parameters",
    [(name, Any, None) for name in ("config", "n_jobs", "random_state", *_SETTINGS)],
    bases=(BaseEstimator,),
    kw_only=True,
    eq=False,
    repr=False,
)


class _AutoSVM(_Parameters):
    """What both estimators share."""

    def _tune(self, X: Any, y: Any, sample_weight: Any, task: str) -> None:
        """Search on X with the target and any weights as further columns, and keep the winner."""
        check_consistent_length(X, y, sample_weight)
        frame, sparse = self._columns(X, reset=True)
        settings = {name: getattr(self, name) for name in _SETTINGS} | self._resources()
        if self.seed is None:
            settings["seed"] = self.random_state
        taken = {fold(str(name)) for name in frame}
        for role, values in (("target", y), ("weights", sample_weight)):
            if values is not None:
                name = role
                while fold(name) in taken:
                    name += "2"
                frame[name] = np.asarray(values)
                settings[role] = name
        data: Any = frame
        if sparse is not None:
            data = _with_sparse(frame_table(frame, ReadOptions(), Hints()), sparse)
        self.model_ = svmcli.workflow.tune(data, self.config, task=task, **settings)

    def _output(self, X: Any) -> ModelOutput:
        check_is_fitted(self)
        frame, sparse = self._columns(X, reset=False)
        options = {name: getattr(self, name) for name in settings_in("Reading")}
        data = frame if sparse is None else _with_sparse(Table(frame), sparse)
        settings, hints = self.model_.reading(data, options | self._resources())
        return self.model_.output(open_table(data, settings, hints), control_for(settings))[0]

    def _resources(self) -> dict[str, Any]:
        jobs = self.jobs or (None if self.n_jobs == -1 else self.n_jobs)
        return {"jobs": jobs, "memory": self.memory, "device": self.device}

    def _columns(self, X: Any, reset: bool) -> tuple[pd.DataFrame, Any]:
        """Return the dense columns under their training names, and the sparse matrix or None."""
        if not isinstance(X, pd.DataFrame):
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if issparse(X):
            return pd.DataFrame(index=range(X.shape[0])), X
        names = getattr(self, "feature_names_in_", _numbered(X.shape[1]))
        return pd.DataFrame(X).set_axis(names, axis=1), None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        tags.input_tags.string = True
        return tags


def _numbered(count: int) -> list[str]:
    return [f"x{number}" for number in range(count)]


def _with_sparse(table: Table, matrix: Any) -> Table:
    sparse = csr_array(matrix, dtype=float, copy=True)
    sparse.sum_duplicates()
    return Table(
        table.frame, table.source, sparse, _numbered(sparse.shape[1]), formats=table.formats
    )


class AutoSVC(ClassifierMixin, _AutoSVM):
    """A classifier that `svmcli.tune` chooses, with that call's keywords as parameters.

    X may be a DataFrame with text, dates and gaps, or an array, whose columns are x0, x1, ...
    `n_jobs` and `random_state` stand for `jobs` and `seed`. The fitted `Model` is `model_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "AutoSVC":
        """Run the search, and return the estimator."""
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self._tune(X, y, sample_weight, "classification")
        target = self.model_.target
        classes = pd.DataFrame({target.name: self.classes_})
        table = frame_table(classes, ReadOptions(), Hints(formats=self.model_.formats))
        # The model's code for each of `classes_`, which it may sort otherwise.
        self._codes = target.read(table)[1]
        if sorted(self._codes) != list(range(len(target.labels))):
            what = f"the classes were read as only {listed(target.labels)}"
            raise SvmError(what, "y", "give each a distinct name and some weight")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's class."""
        output = self._output(X)
        if not output.usable.all():
            what = f"the model has no prediction for row {output.usable.argmin() + 1}"
            raise SvmError(what, cure="model_.predict leaves such rows empty, and says why")
        return self.classes_[np.argsort(self._codes)[output.predicted]]

    def decision_function(self, X: Any) -> np.ndarray:
        """Return (rows,) values that are positive for `classes_[1]`, or (rows, classes) scores."""
        output = self._output(X)
        if len(self.classes_) == 2 and output.decision is not None:
            return output.decision[:, 0] * (1 if self._codes[1] == 0 else -1)
        scores: Any = output.scores if output.probabilities is None else output.probabilities
        return scores[:, self._codes]

    def _is_calibrated(self) -> bool:
        if hasattr(self, "model_"):
            return self.model_.calibrated
        return bool(self.probability or self.threshold or self.error_cost)

    @available_if(_is_calibrated)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (rows, classes) probabilities. It needs `probability=True`."""
        probabilities: Any = self._output(X).probabilities
        return probabilities[:, self._codes]


class AutoSVR(RegressorMixin, _AutoSVM):
    """A regressor that `svmcli.tune` chooses. Its parameters and data are those of `AutoSVC`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "AutoSVR":
        """Run the search, and return the estimator."""
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, input_name="y")
        self._tune(X, y, sample_weight, "regression")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's prediction."""
        return self._output(X).predicted
