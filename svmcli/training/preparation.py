"""Turn rows and settings into what the solver takes: a matrix, a target and `SVMParams`.

Everything is learned from the given training rows alone, in a fold as in a final fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from svmcli.dataset.dataset import Dataset
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError, listed
from svmcli.kernels import GAMMA_RULES, KERNELS, Kernel, OutOfRange, make_kernel
from svmcli.metrics.classification import raised_shares
from svmcli.model.parts import TargetScaling
from svmcli.runtime.control import Control
from svmcli.settings.applicability import (
    has_step,
    kernel_of,
    kernel_settings,
    loss_of,
)
from svmcli.settings.declared import Settings
from svmcli.steps import (
    Columns,
    Recipe,
    Step,
    StepSpec,
    Supervision,
    default_recipe,
    learn_recipe,
    step_spec,
    target_scaling,
)
from svmcli.steps.column_weights import COLUMN_WEIGHT_KERNELS, ColumnWeights
from svmcli.svm import SVMParams

DEFAULT_COST = 1.0
# A target with zeros is shifted by this quantile of its positive values before the logarithm.
# That is 1 for most counts, and follows the target's units otherwise.
LOG_SHIFT_QUANTILE = 0.1


class RecipePlan(NamedTuple):
    """All that decides a candidate's matrix and target. Candidates with equal plans share both.

    kernel_input: what the kernel takes from the steps: "numbers", "string" or "precomputed".
    seed: the seed of the steps' random choices.
    """

    steps: tuple[StepSpec, ...]
    kernel_input: str
    target_transform: str
    seed: int


def plan_recipe(dataset: Dataset, settings: Settings) -> RecipePlan:
    """Return the steps that the settings ask for, or refuse data that they cannot take."""
    kernel = kernel_of(settings)
    roles = dataset.roles
    takes = KERNELS[kernel].takes
    if takes == "precomputed":
        _check_square(dataset)
    elif takes == "string":
        _check_only_columns(dataset, kernel, "--text", roles.text[:1])
    elif takes == "molecule" and (roles.smiles or not has_step(settings, "fingerprint")):
        _check_only_columns(dataset, kernel, "--smiles", roles.smiles)
    if settings.target_transform == "log":
        _check_not_negative(dataset)
    steps = default_recipe(
        takes=takes,
        kernel=kernel,
        task=dataset.target.task,
        classic=settings.classic_recipe,
        time=roles.time if roles.time in roles.predictors else None,
        real=settings.not_na,
        scale=not settings.no_scale,
        # A local model learns its own ramps and weights.
        ramps=settings.ramps and not settings.local,
        weights=settings.column_weights and not settings.local,
        warps=settings.warps,
        whiten=settings.whiten,
        max_features=settings.max_features,
        nzv=settings.nzv,
        corr=settings.corr,
        lincomb=settings.lincomb,
        drop_missing=settings.drop_missing,
        categorical=roles.categorical,
        text=roles.text,
        smiles=roles.smiles,
    )
    if settings.recipe is not None:
        steps = _with_column_steps(list(settings.recipe), steps)
    kernel_input = takes if takes in ("string", "precomputed") else "numbers"
    return RecipePlan(tuple(steps), kernel_input, settings.target_transform, settings.seed)


def _with_column_steps(written: list[StepSpec], default: list[StepSpec]) -> list[StepSpec]:
    """Add the steps that --categorical, --text, --smiles and --max-features imply."""
    for implied in default:
        positions = [index for index, step in enumerate(written) if step.name == implied.name]
        if implied.name == "categorical":
            written.insert(0, implied)
        elif implied.name == "rfe" or (implied.name in ("tfidf", "fingerprint") and not positions):
            written.append(implied)
        elif implied.name in ("tfidf", "fingerprint"):
            merged = implied.settings | written[positions[0]].settings
            written[positions[0]] = step_spec(implied.name, **merged)
    return written


def _check_only_columns(dataset: Dataset, kernel: str, option: str, taken: list[str]) -> None:
    if not taken:
        raise SvmError(f"the {kernel} kernel needs a column", cure=f"name it with {option}")
    others = [name for name in dataset.roles.predictors if name not in taken]
    if others:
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


def _check_not_negative(dataset: Dataset) -> None:
    negative = np.flatnonzero(dataset.y < 0)
    if len(negative):
        raise SvmError(
            f"a logarithm needs targets of 0 or more, not {dataset.y[negative[0]]:g}",
            dataset.table.where(dataset.rows[negative[0]], dataset.target.name),
            "leave out --target-transform",
        )


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Training rows after the recipe, as the solver takes them.

    rows: (n,) their positions in the dataset, without those that the recipe left out.
    matrix: (n, features), dense or sparse; for a string kernel, (n,) texts.
    y: (n,) class codes, or the target after `scaling`; None in novelty detection.
    notes: what the recipe has to tell the user.
    """

    target: Target
    recipe: Recipe
    rows: np.ndarray
    matrix: Any
    y: np.ndarray | None
    weights: np.ndarray | None
    scaling: TargetScaling
    notes: list[str]
    _kernels: dict[tuple[Any, ...], Kernel] = field(default_factory=dict)
    _gamma_of_rule: dict[str, float] = field(default_factory=dict)

    @property
    def n_classes(self) -> int | None:
        return len(self.target.labels) if self.target.task == "classification" else None

    def params(self, settings: Settings) -> SVMParams:
        """Return a candidate's parameters, with gamma and class weights taken from these rows."""
        loss = loss_of(settings)
        return SVMParams(
            task=self.target.task,
            kernel=self._kernel(settings),
            cost=settings.cost or self._default_cost(loss),
            epsilon=settings.epsilon,
            nu=settings.nu if loss == "hinge" else None,
            class_weight=class_weights(settings, self.target, self.y, self.weights),
            tol=settings.tol,
            rank=0 if isinstance(settings.approximate, str) else settings.approximate,
            loss=loss,
            quantile=settings.quantile if loss == "quantile" else None,
            nu_on_new_rows=self.target.task == "novelty" and not settings.classic_recipe,
            seed=settings.seed,
        )

    def gamma_by_rule(self, rule: str) -> float:
        """Return what a rule such as "scale" gives for these rows: 1 / a squared distance."""
        if rule not in self._gamma_of_rule:
            try:
                self._gamma_of_rule[rule] = GAMMA_RULES[rule](self.matrix, self.weights)
            except OutOfRange as error:
                raise error.named(self.recipe.features) from None
        return self._gamma_of_rule[rule]

    @property
    def _column_weights(self) -> ColumnWeights | None:
        return next((step for step in self.recipe.steps if isinstance(step, ColumnWeights)), None)

    @property
    def _n_warps(self) -> int:
        """The number of warps, which are the last features."""
        weighers = [step for step in self.recipe.steps if isinstance(step, ColumnWeights)]
        warped = [step for step in weighers if step.warps]
        if not warped:
            return 0
        if warped != self.recipe.steps[-1:] or not isinstance(self.matrix, np.ndarray):
            what = "warps need dense features, and no step after column_weights"
            raise SvmError(what, cure="use ramps in their place")
        return len(warped[0].warps)

    def _default_cost(self, loss: str) -> float:
        step = self._column_weights
        return DEFAULT_COST if step is None else step.default_cost(loss)

    def _kernel(self, settings: Settings) -> Kernel:
        """Return the candidate's kernel. Candidates with equal settings share one object."""
        name = kernel_of(settings)
        key = (name, settings.local, kernel_settings(settings))
        if key not in self._kernels:
            kernel_type = KERNELS[name]
            given = {setting: getattr(settings, setting) for setting in kernel_type.defaults}
            is_weighted = settings.local or (self._column_weights and name in COLUMN_WEIGHT_KERNELS)
            if is_weighted and (
                settings.gamma is None or (settings.local and settings.gamma in GAMMA_RULES)
            ):
                given["gamma"] = 1.0  # The learned weights hold the kernel's width too.
            rule = given.get("gamma") or kernel_type.defaults.get("gamma")
            if rule in GAMMA_RULES:
                given["gamma"] = self.gamma_by_rule(rule) ** kernel_type.gamma_power
            self._kernels[key] = make_kernel(name, n_warps=self._n_warps, **given)
        return self._kernels[key]


def class_weights(
    settings: Settings, target: Target, y: Any, weights: np.ndarray | None
) -> tuple[float, ...] | None:
    """Return the weight of each class, by code. `balanced` gives all the same total weight."""
    if not settings.weighs_classes:
        return None
    by_class = np.ones(len(target.labels))
    if isinstance(settings.class_weight, tuple):
        for label, weight in settings.class_weight:
            by_class[target.code(label, "--class-weight")] = weight
    else:
        sizes = np.bincount(y, weights, len(by_class))
        is_auto = settings.class_weight == "auto"
        shares = raised_shares(sizes) if is_auto else 1 / np.count_nonzero(sizes)
        np.divide(shares * sizes.sum(), sizes, out=by_class, where=sizes > 0)
    return tuple(by_class.tolist())


def prepare_training(
    dataset: Dataset,
    rows: np.ndarray,
    plan: RecipePlan,
    control: Control,
    memo: Callable[[int, Callable[[], Step]], Step] | None = None,
) -> TrainingData:
    """Learn the recipe and the target's scaling from the rows at these rising positions.

    memo: may supply the step at a position of the recipe, so that it is not learned again.
    """
    task = dataset.target.task
    if task == "novelty":  # Rows that are labelled as outliers serve only for scoring.
        rows = rows[dataset.y[rows] == 0]
    columns = dataset.columns if len(rows) == len(dataset) else dataset.columns.take(rows)
    if plan.kernel_input == "precomputed":
        columns = _columns_of_rows(columns, dataset.roles.predictors, dataset.rows[rows])
    _require_rows(rows, columns, [])
    scaling, y = _scaled_target(dataset, rows, plan)
    weights = None if dataset.weights is None else dataset.weights[rows]
    supervision = None
    if y is not None:
        supervision = Supervision(task, y, weights, dataset.design.take(rows), plan.seed)
    is_string = plan.kernel_input == "string"
    recipe, features = learn_recipe(plan.steps, columns, control, is_string, supervision, memo)
    matrix = features.matrix
    if not features.usable.all():
        kept = np.flatnonzero(features.usable)
        rows = rows[kept]
        _require_rows(rows, columns, features.notes)
        matrix = matrix[kept]
        weights = None if weights is None else weights[kept]
        scaling, y = _scaled_target(dataset, rows, plan)
    return TrainingData(dataset.target, recipe, rows, matrix, y, weights, scaling, features.notes)


def _require_rows(rows: np.ndarray, columns: Columns, notes: list[str]) -> None:
    if not len(rows):
        raise SvmError("no rows are left to train on", columns.source, *notes[-1:])


def _columns_of_rows(columns: Columns, names: Sequence[str], rows: np.ndarray) -> Columns:
    """Return a precomputed kernel's columns that belong to these rows of the file."""
    others = np.setdiff1d(np.arange(len(names)), rows)
    return columns.without([names[position] for position in others])


def _scaled_target(
    dataset: Dataset, rows: np.ndarray, plan: RecipePlan
) -> tuple[TargetScaling, np.ndarray | None]:
    """Return the scaling of the target, and the values to train on."""
    y = dataset.y[rows]
    if dataset.target.task != "regression":
        return TargetScaling(), None if dataset.target.task == "novelty" else y
    y = y.clip(*dataset.target.limits)
    shift = 0.0
    if plan.target_transform == "log" and not y.all():
        shift = float(np.quantile(y[y > 0], LOG_SHIFT_QUANTILE)) if y.any() else 1.0
    transform = TargetScaling(transform=plan.target_transform, shift=shift)
    values = transform.forward(y)
    center, scale = target_scaling(values)
    if not 0 < scale < np.inf:
        where = dataset.table.where(column=dataset.target.name)
        raise SvmError("the target is too large or too small to compute with", where, "rescale it")
    return replace(transform, center=center, scale=scale), (values - center) / scale
