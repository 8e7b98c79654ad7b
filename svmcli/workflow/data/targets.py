"""What is predicted: the task, the classes, the positive class, and the target as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.table import Table
from svmcli.workflow.data.identifiers import DISTINCT_TEXT, identifiers
from svmcli.workflow.data.roles import Roles
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.declared import Settings, option_name

if TYPE_CHECKING:
    from svmcli.metrics import Predictions

# Half a million pairs of classes, each with its own SVM, is past any real use.
MAX_CLASSES = 1000
# A target with more distinct whole numbers than this is a quantity.
MAX_WHOLE_NUMBER_CLASSES = 10
POSITIVE_WORDS = ("yes", "y", "true", "t", "1", "+1", "positive", "pos")
NOVELTY_LABELS = ("inlier", "outlier")


@dataclass(frozen=True)
class LabelType:
    """The labels as they were in a DataFrame, so that predictions can be given in the same type.

    values: the Python value of each class, by code.
    dtype: the name of the column's pandas type.
    categories, ordered: those of a categorical column.
    """

    values: tuple[Any, ...]
    dtype: str
    categories: tuple[Any, ...] = ()
    ordered: bool = False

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

    def array(self, codes: np.ndarray) -> Any:
        """Return the labels with these codes, where -1 is missing."""
        if self.dtype == "category":
            labels = pd.Categorical(self.values, self.categories, self.ordered)
        else:
            labels = pd.Series(self.values, dtype=object).astype(self.dtype).array
        if (codes < 0).any() and labels.dtype.kind in "iub":
            labels = pd.Series(labels).convert_dtypes().array  # these types have no missing value
        return labels.take(codes, allow_fill=True)

    def state(self) -> dict[str, Any]:
        return {
            "values": list(self.values),
            "dtype": self.dtype,
            "categories": list(self.categories),
            "ordered": self.ordered,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "LabelType":
        label_type = cls(
            tuple(state["values"]),
            str(state["dtype"]),
            tuple(state["categories"]),
            bool(state["ordered"]),
        )
        label_type.array(np.zeros(1, np.intp))  # raises for values that do not fit the type
        return label_type


def _plain_values(values: pd.Series | pd.Index) -> tuple[Any, ...]:
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


@dataclass(frozen=True)
class Target:
    """What a model predicts, and what its predictions are scored by.

    name: the target column, which novelty detection has only if its rows are labelled.
    labels: the classes by code, in sorted order.
    positive: the code of the positive class, if there are two classes.
    outlier_label: in labelled novelty detection, the label of the rows that should be flagged.
    error_cost: the costs of a false positive and of a false negative.
    quantile: the quantile that a regression aims at.
    """

    task: str
    name: str | None = None
    labels: tuple[str, ...] = ()
    positive: int | None = None
    label_type: LabelType | None = None
    outlier_label: str | None = None
    error_cost: tuple[float, float] | None = None
    quantile: float | None = None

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
        label_type = self.label_type or LabelType(self.labels, "str")
        return label_type.array(codes)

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

    def state(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "name": self.name,
            "labels": list(self.labels),
            "positive": self.positive,
            "label_type": None if self.label_type is None else self.label_type.state(),
            "outlier_label": self.outlier_label,
            "error_cost": None if self.error_cost is None else list(self.error_cost),
            "quantile": self.quantile,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Target":
        """Rebuild a saved target. Format 1 has only the first four keys."""
        target = cls(state["task"], state["name"], tuple(state["labels"]), state["positive"])
        if state.get("label_type") is not None:
            label_type = LabelType.from_state(state["label_type"])
            if len(label_type.values) != len(target.labels):
                raise ValueError("the typed labels do not match the classes")
            target = replace(target, label_type=label_type)
        if state.get("outlier_label") is not None:
            target = replace(target, outlier_label=str(state["outlier_label"]))
        if state.get("error_cost") is not None:
            false_positive, false_negative = state["error_cost"]
            target = replace(target, error_cost=(float(false_positive), float(false_negative)))
        if state.get("quantile") is not None:
            target = replace(target, quantile=float(state["quantile"]))
        return target


def _number(label: str) -> float | None:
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
        value = _number(text)
        return text.casefold() if value is None else value

    for code, label in enumerate(labels):
        alike[key(label)] = None if key(label) in alike else code
    return [exact.get(text, alike.get(key(text))) for text in typed]


def find_task(table: Table, roles: Roles, settings: Settings) -> Target:
    """Decide the task and the classes from `table`, every row of which has a target."""
    name = roles.target
    if name is None:
        return Target("novelty", labels=NOVELTY_LABELS)
    column = table.column(name)
    where = table.where(column=name)
    distinct = column.nunique()
    if column.dtype.kind == "M":
        raise SvmError("the target holds dates", where, "name another with --target")
    if settings.task == "novelty":
        return _with_outliers(table, name, settings.positive)
    if distinct > MAX_WHOLE_NUMBER_CLASSES and settings.task != "regression":
        _refuse_identifier(table, name)
    task = settings.task
    if task is None:
        task, why = _inferred_task(column, distinct, name in roles.categorical)
        log_info(f"task: {task}, as {name} {why} (--task changes it)")
    if task == "classification":
        return _with_classes(table, name, settings)
    if column.dtype.kind != "f":
        what = f"regression needs numbers, but the target holds text such as {column.iloc[0]}"
        raise SvmError(what, where, "use --task classification, or another --target")
    return Target(task, name, quantile=settings.quantile)


def _refuse_identifier(table: Table, name: str) -> None:
    reason = identifiers(table, [name]).get(name)
    if reason is None:
        return
    cure = "name another with --target"
    if table.frame[name].dtype.kind == "f":
        cure += ", or insist with --task regression"
    raise SvmError(
        f"the target looks like an identifier ({reason})", table.where(column=name), cure
    )


def _inferred_task(column: pd.Series, distinct: int, categorical: bool) -> tuple[str, str]:
    """Return the task that suits a target column, and the reason."""
    if categorical or column.dtype.kind != "f":
        return "classification", "is categorical" if categorical else "is text"
    if distinct <= 2:
        return "classification", "has no more than two values"
    if distinct <= MAX_WHOLE_NUMBER_CLASSES and (column % 1 == 0).all():
        return "classification", f"holds {distinct} distinct whole numbers"
    return "regression", f"holds {distinct} distinct numbers"


def _with_classes(table: Table, name: str, settings: Settings) -> Target:
    cells = table.labels(name)
    where = table.where(column=name)
    labels = cells.categories.tolist()
    if len(labels) == 1:
        cure = "add rows of another class, or use --task novelty"
        raise SvmError(f"the target has only one class, {labels[0]}", where, cure)
    limit = min(MAX_CLASSES, max(MAX_WHOLE_NUMBER_CLASSES, int(DISTINCT_TEXT * len(table))))
    if len(labels) > limit:
        raise SvmError(
            f"the target has {len(labels):,} different labels, and the limit is {limit:,}: "
            "it looks like an identifier or a number",
            where,
            "name another with --target, or use --task regression",
        )
    sizes = dict(zip(labels, np.bincount(cells.codes).tolist(), strict=True))
    if None not in map(_number, labels):
        labels.sort(key=float)
    target = Target("classification", name, tuple(labels))
    if len(labels) == 2:
        positive = _positive(target, sizes, settings.positive)
        return replace(target, positive=positive, error_cost=settings.error_cost)
    for option in ("positive", "threshold", "error_cost"):
        if getattr(settings, option) is not None:
            what = f"{option} needs two classes, and {name} has {len(labels)}: {listed(labels)}"
            raise SvmError(what, option_name(option), "leave it out")
    return target


def _with_outliers(table: Table, name: str, typed: str | None) -> Target:
    """Return the target of novelty detection whose rows are labelled in the column `name`."""
    cells = table.labels(name)
    labels = tuple(cells.categories.tolist())
    if len(labels) == 1:
        what = f"every row has the label {labels[0]}, so none can be scored against it"
        raise SvmError(what, table.where(column=name), f"leave the column out with --ignore {name}")
    if typed is None and len(labels) > 2:
        what = f"{name} has {len(labels)} labels: {listed(labels)}"
        raise SvmError(what, "--positive", "name the one that marks the outliers")
    sizes = dict(zip(labels, np.bincount(cells.codes).tolist(), strict=True))
    label = labels[_positive(Target("novelty", name, labels), sizes, typed)]
    log_info(f"learning from the rows whose {name} is not {label}, and scoring on all")
    return Target("novelty", name, NOVELTY_LABELS, outlier_label=label)


def _positive(target: Target, sizes: dict[str, int], typed: str | None) -> int:
    """Return the code of the class that the user named, or else infer one of two and say so."""
    if typed is not None:
        return target.code(typed, "--positive")
    labels = target.labels
    worded = [label.casefold() in POSITIVE_WORDS or _number(label) == 1 for label in labels]
    first, second = (sizes[label] for label in labels)
    if sum(worded) == 1:
        code = worded.index(True)
        why = "by its name"
    else:
        code = int(second <= first)
        why = "the later label" if first == second else "the rarer"
    log_info(f"positive class: {labels[code]}, {why} (--positive changes it)")
    return code
