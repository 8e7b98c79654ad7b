"""From settings to a recipe and an SVM's spec, on given rows. Folds and final fits share it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from svmcli.control import Control
from svmcli.errors import SvmError, listed
from svmcli.kernels import GAMMA_RULES, KERNELS, Kernel, make_kernel
from svmcli.steps import Columns, Recipe, StepSpec, default_recipe, learn_recipe, step_spec
from svmcli.svm import SVMParams
from svmcli.workflow.data.dataset import Dataset
from svmcli.workflow.data.targets import Target
from svmcli.workflow.settings.applicability import KERNEL_SETTINGS, has_step, kernel_of
from svmcli.workflow.settings.declared import Settings


class Preparation(NamedTuple):
    """The steps, and what the kernel takes from them: "numbers", "string" or "precomputed"."""

    steps: list[StepSpec]
    gives: str


def preparation_for(dataset: Dataset, settings: Settings) -> Preparation:
    """Refuses columns that the kernel cannot take."""
    kernel = kernel_of(settings)
    roles = dataset.roles
    takes = KERNELS[kernel].takes
    if takes == "precomputed":
        _check_square(dataset)
    elif takes == "string":
        _check_only(dataset, kernel, "--text", roles.text[:1])
    elif takes == "molecule" and (roles.smiles or not has_step(settings, "fingerprint")):
        _check_only(dataset, kernel, "--smiles", roles.smiles)
    steps = default_recipe(
        takes=takes,
        kernel=kernel,
        scale=not settings.no_scale,
        nzv=settings.nzv,
        corr=settings.corr,
        lincomb=settings.lincomb,
        drop_missing=settings.drop_missing,
        categorical=roles.categorical,
        text=roles.text,
        smiles=roles.smiles,
    )
    if settings.recipe is not None:
        steps = _with_column_options(list(settings.recipe), steps)
    return Preparation(steps, takes if takes in ("string", "precomputed") else "numbers")


def _with_column_options(written: list[StepSpec], default: list[StepSpec]) -> list[StepSpec]:
    """A written recipe still honours --categorical, --text and --smiles."""
    for implied in default:
        own = [at for at, step in enumerate(written) if step.name == implied.name]
        if implied.name == "categorical":
            written.insert(0, implied)
        elif implied.name in ("tfidf", "fingerprint") and not own:
            written.append(implied)
        elif implied.name in ("tfidf", "fingerprint"):
            written[own[0]] = step_spec(implied.name, **implied.settings | written[own[0]].settings)
    return written


def _check_only(dataset: Dataset, kernel: str, option: str, taken: list[str]) -> None:
    if not taken:
        raise SvmError(f"the {kernel} kernel needs a column", cure=f"name it with {option}")
    if others := [name for name in dataset.roles.predictors if name not in taken]:
        raise SvmError(
            f"the {kernel} kernel takes only {listed(taken)}, and not {listed(others)}",
            dataset.table.source,
            "leave those out with --ignore, or choose another --kernel",
        )


def _check_square(dataset: Dataset) -> None:
    names = dataset.roles.predictors
    table = dataset.table
    columns = dataset.columns
    if len(names) != len(table) or columns.categories or not columns.complete(names).all():
        raise SvmError(
            f"a precomputed kernel needs one full column of numbers for each of the {len(table)} "
            f"rows, and there are {len(names)} predictors",
            table.source,
            "choose the columns with --features or --ignore, and fill every cell",
        )


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Rows after the recipe, as the solver takes them.

    rows: their positions in the dataset, less those that the recipe gave up.
    y: class codes, or the target less `centre` over `scale`; None in novelty detection.
    """

    target: Target
    recipe: Recipe
    rows: np.ndarray
    matrix: Any
    y: np.ndarray | None
    weights: np.ndarray | None
    centre: float
    scale: float
    notes: list[str]
    _made: dict[Any, Any] = field(default_factory=dict)

    @property
    def n_classes(self) -> int | None:
        return len(self.target.labels) if self.target.task == "classification" else None

    def spec(self, settings: Settings) -> SVMParams:
        rank = settings.approximate
        return SVMParams(
            self.target.task,
            self._kernel(settings),
            settings.cost,
            settings.epsilon,
            settings.nu,
            class_weights(settings, self.target, self.y, self.weights),
            settings.tol,
            0 if isinstance(rank, str) else rank,
        )

    def _kernel(self, settings: Settings) -> Kernel:
        """Candidates share kernels, and kernels share the work of a gamma rule."""
        name = kernel_of(settings)
        key = name, *(getattr(settings, setting) for setting in KERNEL_SETTINGS)
        if key not in self._made:
            given = {setting: getattr(settings, setting) for setting in KERNELS[name].defaults}
            if (rule := given.get("gamma") or KERNELS[name].defaults.get("gamma")) in GAMMA_RULES:
                if rule not in self._made:
                    self._made[rule] = GAMMA_RULES[rule](self.matrix, self.weights)
                given["gamma"] = self._made[rule]
            self._made[key] = make_kernel(name, **given)
        return self._made[key]


def class_weights(
    settings: Settings, target: Target, y: Any, weights: np.ndarray | None
) -> tuple[float, ...] | None:
    """By class code. `balanced` gives every class the same total weight."""
    if settings.class_weight is None or not settings.weighs_classes:
        return None
    found = np.ones(len(target.labels))
    if isinstance(settings.class_weight, str):
        sizes = np.bincount(y, weights, len(found))
        np.divide(sizes.sum() / np.count_nonzero(sizes), sizes, out=found, where=sizes > 0)
    else:
        for label, weight in settings.class_weight:
            found[target.code(label, "--class-weight")] = weight
    return tuple(found.tolist())


def learn(dataset: Dataset, rows: np.ndarray, plan: Preparation, control: Control) -> TrainingData:
    """Learn the recipe and the target's scale from the rows at these rising positions alone."""
    columns = dataset.columns if len(rows) == len(dataset) else dataset.columns.take(rows)
    if plan.gives == "precomputed":
        columns = _own_columns(columns, dataset.roles.predictors, dataset.rows[rows])
    recipe, prepared = learn_recipe(plan.steps, columns, control, plan.gives == "string")
    matrix = prepared.matrix
    if not prepared.usable.all():
        rows = rows[prepared.usable]
        matrix = matrix[np.flatnonzero(prepared.usable)]
    if not len(rows):
        raise SvmError("no rows are left to train on", columns.source, *prepared.notes[-1:])
    y = dataset.y[rows]
    centre = 0.0
    scale = 1.0
    if dataset.target.task == "regression":
        centre, scale = _centre_and_scale(y, dataset)
        y = (y - centre) / scale
    weights = None if dataset.weights is None else dataset.weights[rows]
    known = None if dataset.target.task == "novelty" else y
    return TrainingData(
        dataset.target, recipe, rows, matrix, known, weights, centre, scale, prepared.notes
    )


def _own_columns(columns: Columns, names: Sequence[str], kept: np.ndarray) -> Columns:
    """A precomputed kernel's columns for the training rows only."""
    return columns.without([names[at] for at in np.setdiff1d(np.arange(len(names)), kept)])


def _centre_and_scale(y: np.ndarray, dataset: Dataset) -> tuple[float, float]:
    if (y == y[0]).all():
        return float(y[0]), 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        centre = float(y.mean())
        scale = float(y.std(ddof=1))
    if not 0 < scale < np.inf:
        where = dataset.table.where(column=dataset.target.name)
        raise SvmError("the target is too large or too small to compute with", where, "rescale it")
    return centre, scale
