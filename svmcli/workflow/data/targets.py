"""What is predicted: the task, the classes, the positive class, and the target as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svmcli.errors import SvmError, listed, suggestion
from svmcli.files.room import require_room
from svmcli.files.table import Table
from svmcli.svm.voting import pair_count
from svmcli.workflow.data.identifiers import DISTINCT_TEXT, identifiers
from svmcli.workflow.data.roles import Roles
from svmcli.workflow.notes import log_info
from svmcli.workflow.settings.declared import Settings

MAX_CLASSES = 1000
MAX_WHOLE_NUMBER_CLASSES = 10
POSITIVE_WORDS = ("yes", "true", "1", "+1", "positive")
NOVELTY_LABELS = ("inlier", "outlier")


@dataclass(frozen=True)
class Target:
    """labels: the classes by code, in sorted order. positive: a code, if there are two classes."""

    task: str
    name: str | None = None
    labels: tuple[str, ...] = ()
    positive: int | None = None

    @property
    def sign(self) -> int:
        """Turns a machine's decision value into one that is positive for the positive class."""
        return -1 if self.positive == 1 else 1

    @property
    def pairs(self) -> int:
        """The decision values of a row."""
        return pair_count(len(self.labels)) if self.task == "classification" else 1

    def code(self, typed: str, where: str) -> int:
        code = match_labels([typed], self.labels)[0]
        if code is None:
            raise SvmError(f"there is no class {typed}", where, suggestion(typed, self.labels))
        return code

    def read(self, table: Table) -> tuple["Target", np.ndarray]:
        """The target of rows that all have one, and this with any new labels after its own."""
        if self.name is None:
            return self, np.zeros(len(table))
        if self.task == "regression":
            return self, table.column(self.name).to_numpy(float)
        cells = table.labels(self.name)
        seen = cells.categories.tolist()
        labels = list(self.labels)
        codes = match_labels(seen, labels)
        for place in (place for place, code in enumerate(codes) if code is None):
            codes[place] = len(labels)
            labels.append(seen[place])
        return replace(self, labels=tuple(labels)), np.array(codes, np.intp)[cells.codes]


def _number(label: str) -> float | None:
    try:
        value = float(label)
    except ValueError:
        return None
    return value if np.isfinite(value) else None


def match_labels(typed: Sequence[str], labels: Sequence[str]) -> list[int | None]:
    """Each text's place among the labels: exactly, or as the only equal number or other case."""
    exact = {label: code for code, label in enumerate(labels)}
    alike: dict[object, int | None] = {}

    def key(text: str) -> object:
        return text.casefold() if (value := _number(text)) is None else value

    for code, label in enumerate(labels):
        alike[key(label)] = None if key(label) in alike else code
    return [exact.get(text, alike.get(key(text))) for text in typed]


def find_task(table: Table, roles: Roles, settings: Settings) -> Target:
    """`table` holds only rows that have a target."""
    name = roles.target
    if name is None:
        return Target("novelty", labels=NOVELTY_LABELS)
    column = table.column(name)
    where = table.where(column=name)
    distinct = column.nunique()
    if column.dtype.kind == "M":
        raise SvmError("the target holds dates", where, "name another with --target")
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
    return Target(task, name)


def _refuse_identifier(table: Table, name: str) -> None:
    if why := identifiers(table, [name]).get(name):
        numeric = table.frame[name].dtype.kind == "f"
        raise SvmError(
            f"the target looks like an identifier ({why})",
            table.where(column=name),
            "name another with --target" + (", or insist with --task regression" * numeric),
        )


def _inferred_task(column: pd.Series, distinct: int, categorical: bool) -> tuple[str, str]:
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
    most = min(MAX_CLASSES, max(MAX_WHOLE_NUMBER_CLASSES, int(DISTINCT_TEXT * len(table))))
    if len(labels) > most:
        raise SvmError(
            f"the target has {len(labels):,} different labels, and the limit is {most:,}: "
            "it looks like an identifier or a number",
            where,
            "name another with --target, or use --task regression",
        )
    sizes = dict(zip(labels, np.bincount(cells.codes).tolist(), strict=True))
    if None not in map(_number, labels):
        labels.sort(key=float)
    target = Target("classification", name, tuple(labels))
    if len(labels) == 2:
        return replace(target, positive=_positive(target, sizes, settings.positive))
    for option in ("positive", "threshold"):
        if getattr(settings, option) is not None:
            what = f"{option} needs two classes, and {name} has {len(labels)}: {listed(labels)}"
            raise SvmError(what, f"--{option}", "leave it out")
    return target


def _positive(target: Target, sizes: dict[str, int], typed: str | None) -> int:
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


def require_room_to_decide(target: Target, rows: int) -> None:
    """Scoring and calibrating hold a value for each row and pair of classes, and copies of it."""
    k = len(target.labels)
    require_room(
        3 * 8 * rows * target.pairs,
        f"deciding between each two of {k} classes for {rows:,} rows",
        "use fewer classes, or fewer rows to score or to calibrate on",
    )
