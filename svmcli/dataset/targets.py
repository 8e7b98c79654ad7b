"""What a model predicts: the task, the classes, and the target's cells as codes or numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, suggestion
from svmcli.files.saved import Saved
from svmcli.files.table import Table

if TYPE_CHECKING:
    from svmcli.metrics import Predictions


@dataclass(frozen=True)
class LabelType(Saved):
    """The labels as they were in a DataFrame, so that predictions can be given in the same type.

    values: the Python value of each class, by code.
    dtype: the name of the column's pandas type.
    categories, ordered: those of a categorical column.
    """

    values: tuple[Any, ...]
    dtype: str
    categories: tuple[Any, ...] = ()
    ordered: bool = False

    def __post_init__(self) -> None:
        self.array(np.zeros(1, np.intp))  # raises for values that do not fit the type

    @classmethod
    def of(cls, examples: pd.Series) -> "LabelType | None":
        """Describe a column from one cell of each class; None if a model could not save them."""
        values = _plain_values(examples)
        categories: tuple[Any, ...] = ()
        ordered = False
        if isinstance(examples.dtype, pd.CategoricalDtype):
            categories = _plain_values(examples.dtype.categories)
            ordered = bool(examples.dtype.ordered)
        if not all(isinstance(value, int | float | str) for value in (*values, *categories)):
            return None
        return cls(values, examples.dtype.name, categories, ordered)

    @cached_property
    def _labels(self) -> Any:
        if self.dtype == "category":
            return pd.Categorical(self.values, self.categories, self.ordered)
        return pd.Series(self.values, dtype=object).astype(self.dtype).array

    def array(self, codes: np.ndarray) -> Any:
        """Return the labels with these codes, where -1 is missing."""
        labels = self._labels
        if (codes < 0).any() and labels.dtype.kind in "iub":
            labels = pd.Series(labels).convert_dtypes().array  # these types have no missing value
        return labels.take(codes, allow_fill=True)


def _plain_values(values: pd.Series | pd.Index) -> tuple[Any, ...]:
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


@dataclass(frozen=True)
class Target(Saved):
    """What a model predicts, and what its predictions are scored by.

    name: the target column, which novelty detection has only if its rows are labelled.
    labels: the classes by code, in sorted order.
    positive: the code of the positive class, if there are two classes.
    outlier_label: in labelled novelty detection, the label of the rows that should be flagged.
    error_cost: the costs of a false positive and of a false negative.
    quantile: the quantile that a regression aims at.
    floor: the least value that a regression predicts.
    limits: a regression trains on targets clipped to these, but is scored on the real ones.
    """

    task: str
    name: str | None = None
    labels: tuple[str, ...] = ()
    positive: int | None = None
    label_type: LabelType | None = None
    outlier_label: str | None = None
    error_cost: tuple[float, float] | None = None
    quantile: float | None = None
    floor: float | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        target = super().from_state(state)
        if target.label_type and len(target.label_type.values) != len(target.labels):
            raise ValueError("the typed labels do not match the classes")
        if len(target.limits) != 2 or len(target.error_cost or target.limits) != 2:
            raise ValueError("the limits or the costs of the target are not a pair")
        return target

    @property
    def scored_as(self) -> str:
        """The task whose metrics apply. Labelled outliers are scored as a positive class."""
        return self.task if self.outlier_label is None else "classification"

    @property
    def sign(self) -> int:
        """The factor that makes an SVM's decision value positive for the positive class."""
        return -1 if self.positive == 1 else 1

    @property
    def pairs(self) -> int:
        """The number of decision values for a row: one for each pair of classes."""
        n_classes = len(self.labels)
        return n_classes * (n_classes - 1) // 2 if self.task == "classification" else 1

    def floored(self, values: np.ndarray) -> np.ndarray:
        """Return predictions, or limits of them, raised to the floor if there is one."""
        return values if self.floor is None else np.maximum(values, self.floor)

    def code(self, typed: str, where: str) -> int:
        """Return the code of the class that a user named in the option `where`."""
        code = match_labels([typed], self.labels)[0]
        if code is None:
            raise SvmError(f"there is no class {typed}", where, suggestion(typed, self.labels))
        return code

    def read(self, table: Table) -> tuple["Target", np.ndarray]:
        """Return this target with any new labels after its own, and each row's code or number.

        Every row of `table` must have a target.
        """
        if self.name is None:
            return self, np.zeros(len(table))
        if self.task == "regression":
            return self, table.column(self.name).to_numpy(float)
        cells = table.labels(self.name)
        seen = cells.categories.tolist()
        if self.outlier_label is not None:
            is_outlier = [code is not None for code in match_labels(seen, [self.outlier_label])]
            return self, np.array(is_outlier, np.intp)[cells.codes]
        labels = list(self.labels)
        codes = match_labels(seen, labels)
        for place, label in enumerate(seen):
            if codes[place] is None:
                codes[place] = len(labels)
                labels.append(label)
        return replace(self, labels=tuple(labels)), np.array(codes, np.intp)[cells.codes]

    def typed_labels(self, codes: np.ndarray) -> Any:
        """Return labels in the type that they had in a DataFrame, else as text. -1 is missing."""
        return (self.label_type or self.text_labels).array(codes)

    @cached_property
    def text_labels(self) -> LabelType:
        return LabelType(self.labels, "str")

    def predictions(
        self,
        truth: np.ndarray,
        predicted: np.ndarray,
        scores: np.ndarray | None = None,
        probabilities: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "Predictions":
        """Return the predictions of this target in the form that the metrics take."""
        from svmcli.metrics import Predictions

        return Predictions(
            self.scored_as,
            truth,
            predicted,
            self.labels,
            self.positive if self.outlier_label is None else 1,
            scores,
            probabilities,
            groups=groups,
            error_cost=self.error_cost,
            quantile=self.quantile,
        )


def as_number(label: str) -> float | None:
    """Return the finite number that a label spells, if it spells one."""
    try:
        value = float(label)
    except ValueError:
        return None
    return value if np.isfinite(value) else None


def match_labels(typed: Sequence[str], labels: Sequence[str]) -> list[int | None]:
    """Return each text's code: that of the same label, else of the only one in another spelling."""
    exact = {label: code for code, label in enumerate(labels)}
    alike: dict[object, int | None] = {}

    def key(text: str) -> object:
        value = as_number(text)
        return text.casefold() if value is None else value

    for code, label in enumerate(labels):
        alike[key(label)] = None if key(label) in alike else code
    return [exact.get(text, alike.get(key(text))) for text in typed]
