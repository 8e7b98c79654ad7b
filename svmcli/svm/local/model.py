"""A fitted local model: its decision function, and what a model file stores of it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmcli.files.saved import Saved
from svmcli.kernels import Rows
from svmcli.kernels.expansion import Precision
from svmcli.kernels.kernel import Form
from svmcli.kernels.vectors import dense
from svmcli.runtime.control import Control
from svmcli.svm.fitted import FittedSVM, Reduce
from svmcli.svm.local.cells import CellSVMs
from svmcli.svm.local.low_rank import LowRank
from svmcli.svm.multiclass import class_pairs, pair_count
from svmcli.svm.params import SVMParams

Array = np.ndarray

# The low-rank model factorises a matrix with a row and a column for each feature.
MAX_FEATURES = 3000
# Standardized features are cut off here, so that squared distances stay finite in float32.
MAX_FEATURE_SIZE = 1e6
# The features or outputs of one block of predicted rows. A cell is read once for each block.
BLOCK_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class Standardization(Saved):
    """Turns a recipe's matrix into the float32 features of a local model."""

    center: Array
    scale: Array

    def __call__(self, X: Array) -> Array:
        features = np.empty(X.shape, np.float32)
        step = max(1, 2**15 // X.shape[1])
        with np.errstate(over="ignore"):
            for start in range(0, len(X), step):
                block = (X[start : start + step] - self.center) / self.scale
                np.clip(
                    block, -MAX_FEATURE_SIZE, MAX_FEATURE_SIZE, out=features[start : start + step]
                )
        return features


@dataclass(frozen=True, eq=False)
class LocalParts(Saved):
    """The outputs of a local model are those of `low_rank` plus those of `cells`, if it has any.

    There is one output in regression, the log odds of the first of two classes, or else one output
    for each class.
    """

    standardization: Standardization
    low_rank: LowRank
    cells: CellSVMs | None


@dataclass(frozen=True, eq=False)
class LocalSVM(FittedSVM):
    """A local model. Its support vectors are the landmarks of its low-rank part.

    The kernel's gamma applies to the cells. A pair's decision value is the difference between the
    outputs of its classes, plus `intercept`.
    """

    parts: LocalParts = field(kw_only=True)

    @classmethod
    def of(
        cls,
        params: SVMParams,
        n_classes: int,
        support: Array,
        converged: bool,
        parts: LocalParts,
        shift: float = 0.0,
    ) -> "LocalSVM":
        standardization = parts.standardization
        vectors = parts.low_rank.landmarks * standardization.scale + standardization.center
        counts = np.array([len(support)])
        coef = parts.low_rank.coef
        zeros = np.zeros(pair_count(n_classes))
        solution = support, vectors, counts, coef, zeros + shift, zeros, converged
        return cls(params, n_classes, *solution, shift=shift, parts=parts)

    @property
    def rows_held(self) -> int:
        cells = self.parts.cells
        return len(self.support) if cells is None else cells.rows.n_rows

    @property
    def low_rank_form(self) -> Form:
        return low_rank_form(self.params)

    @staticmethod
    def score_path(
        path: list[Any], X: Rows, control: Control, reduce: Reduce | None, precision: Precision
    ) -> Array:
        """Score each model by its own parts. Kernel values are always float32."""
        step = max(1, BLOCK_VALUES // max(X.shape[1], len(path[0].intercept)))
        blocks = []
        for start in range(0, X.shape[0] or 1, step):
            rows = dense(X[start : start + step])
            values = np.stack([svm._decisions(rows, control) for svm in path])
            blocks.append(values if reduce is None else reduce(values))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def _decisions(self, X: Array, control: Control) -> Array:
        values = self._outputs(X, control)
        if self.n_classes > 2:
            first, second = np.array(class_pairs(self.n_classes)).T
            by_class = np.ascontiguousarray(values.T)
            values = (by_class[first] - by_class[second]).T
        values += self.intercept
        return values

    def _outputs(self, X: Array, control: Control) -> Array:
        features = self.parts.standardization(X)
        outputs = self.parts.low_rank.outputs(features, self.low_rank_form, control)
        if self.parts.cells is not None:
            outputs += self.parts.cells.outputs(features, self.params.kernel.form, control)
        return outputs

    def state(self) -> dict[str, Any]:
        saved = {
            name: getattr(self, name) for name in ("n_classes", "support", "converged", "shift")
        }
        return {"spec": self.params.state(), **saved, "local": self.parts.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "LocalSVM":
        """Rebuild a model. Raise ValueError if its shapes disagree: compiled code trusts them."""
        parts = LocalParts.from_state(state["local"])
        n_classes = state["n_classes"]
        n_features = parts.low_rank.embedding.n_features
        shapes = {(len(parts.low_rank.intercept), n_features)}
        if parts.cells is not None:
            shapes.add((parts.cells.coef.shape[1], parts.cells.embedding.n_features))
        if shapes != {(n_classes if n_classes > 2 else 1, n_features)}:
            raise ValueError("the parts of the local model do not match")
        params = SVMParams.from_state(state["spec"])
        return cls.of(
            params, n_classes, state["support"], state["converged"], parts, state["shift"]
        )


def low_rank_form(params: SVMParams) -> Form:
    """Return the model's kernel at gamma 1, for which the low-rank part's weights are learned."""
    return params.kernel.form[0], 1.0, 0.0, 0
