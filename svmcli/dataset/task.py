"""Rules that decide the task, the classes and the positive class from the target column."""

from dataclasses import replace

import numpy as np
import pandas as pd

from svmcli.dataset.decisions import Decision
from svmcli.dataset.identifiers import DISTINCT_TEXT, identifiers
from svmcli.dataset.roles import Roles
from svmcli.dataset.targets import Target, as_number
from svmcli.errors import SvmError, listed
from svmcli.files.table import Table
from svmcli.metrics import METRICS
from svmcli.settings.declared import SETTINGS, Settings, option_name

# Half a million pairs of classes, each with its own SVM, is past any real use.
MAX_CLASSES = 1000
# A target with more distinct whole numbers than this is a quantity, unless it has such a name.
MAX_WHOLE_NUMBER_CLASSES = 10
CLASS_NAMES = ("class", "label")
# Counts and ratings have this many values or more, and the largest is in under this share of rows.
MIN_COUNT_VALUES = 4
MAX_TAIL_SHARE = 0.05
POSITIVE_WORDS = ("yes", "y", "true", "t", "1", "+1", "positive", "pos")
NOVELTY_LABELS = ("inlier", "outlier")


def find_task(table: Table, roles: Roles, settings: Settings, record: list[Decision]) -> Target:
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
        return _with_outliers(table, name, settings.positive, record)
    if distinct > MAX_WHOLE_NUMBER_CLASSES and settings.task != "regression":
        _refuse_identifier(table, name)
    task = settings.task
    if task is None:
        task, why = _inferred_task(column, name, name in roles.categorical, settings)
        record.append(Decision("task", name, f"task: {task}, as {why}", "--task changes it"))
    if task == "classification":
        return _with_classes(table, name, settings, record)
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


def _inferred_task(
    column: pd.Series, name: str, categorical: bool, settings: Settings
) -> tuple[str, str]:
    """Return the task that suits a target column, and the reason."""
    if categorical or column.dtype.kind != "f":
        return "classification", f"{name} is {'categorical' if categorical else 'text'}"
    values, counts = np.unique(column.to_numpy(), return_counts=True)
    is_whole = not (values % 1).any()
    is_named = name.casefold() in CLASS_NAMES
    if len(values) > 2 and not (is_whole and (is_named or len(values) <= MAX_WHOLE_NUMBER_CLASSES)):
        return "regression", f"{name} holds {len(values)} distinct numbers"
    if asked := _task_of_options(settings):
        return asked
    if len(values) <= 2:
        return "classification", f"{name} has no more than two values"
    if is_named:
        return "classification", f"whole numbers named {name} are classes"
    if _has_thin_tail(counts):
        return "regression", f"{name} holds counts or ratings, with few rows at the top"
    return "classification", f"{name} holds {len(values)} distinct whole numbers"


def _task_of_options(settings: Settings) -> tuple[str, str] | None:
    """Return the task, and the reason, if an option or a metric was given that suits only one."""
    for name, option in SETTINGS.items():
        is_given = getattr(settings, name) != option.default
        tasks = [task for task in option.tasks if task != "novelty"]
        if is_given and len(tasks) == 1:
            return tasks[0], f"{option_name(name)} is for that"
    for name in settings.metric:
        if METRICS[name].task != "novelty":
            return METRICS[name].task, f"the metric {name} is for that"
    return None


def _has_thin_tail(counts: np.ndarray) -> bool:
    """Return whether ever larger values are ever rarer past the commonest, up to sampling error."""
    tail = counts[counts.argmax() :]
    falls = (np.diff(tail) <= 2 * np.sqrt(tail[1:] + tail[:-1])).all()
    return bool(
        len(counts) >= MIN_COUNT_VALUES and falls and tail[-1] < MAX_TAIL_SHARE * counts.sum()
    )


def _with_classes(table: Table, name: str, settings: Settings, record: list[Decision]) -> Target:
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
    if None not in map(as_number, labels):
        labels.sort(key=float)
    target = Target("classification", name, tuple(labels))
    if len(labels) == 2:
        positive = _positive(target, sizes, settings.positive, record)
        return replace(target, positive=positive, error_cost=settings.error_cost)
    for option in ("positive", "threshold", "error_cost"):
        if getattr(settings, option) is not None:
            what = f"{option} needs two classes, and {name} has {len(labels)}: {listed(labels)}"
            raise SvmError(what, option_name(option), "leave it out")
    return target


def _with_outliers(table: Table, name: str, typed: str | None, record: list[Decision]) -> Target:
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
    label = labels[_positive(Target("novelty", name, labels), sizes, typed, record)]
    text = f"learning from the rows whose {name} is not {label}, and scoring on all"
    record.append(Decision("outliers", name, text))
    return Target("novelty", name, NOVELTY_LABELS, outlier_label=label)


def _positive(
    target: Target, sizes: dict[str, int], typed: str | None, record: list[Decision]
) -> int:
    """Return the code of the class that the user named, or else infer one of two and say so."""
    if typed is not None:
        return target.code(typed, "--positive")
    labels = target.labels
    worded = [label.casefold() in POSITIVE_WORDS or as_number(label) == 1 for label in labels]
    first, second = (sizes[label] for label in labels)
    if sum(worded) == 1:
        code = worded.index(True)
        why = "by its name"
    else:
        code = int(second <= first)
        why = "the later label" if first == second else "the rarer"
    text = f"positive class: {labels[code]}, {why}"
    record.append(Decision("positive", target.name, text, "--positive changes it"))
    return code
