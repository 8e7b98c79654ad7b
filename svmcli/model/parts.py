"""What a fitted model consists of, and how its parts turn rows into a `ModelOutput`.

A model is one or more members and a postprocessor. A member is a recipe, an SVM and the scaling
of the target. The members' decision values (with three or more classes, their class margins) are
averaged, and the postprocessor turns the average into labels, numbers and probabilities.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from svmcli.dataset.decisions import Decision
from svmcli.dataset.derived import bind, needed_for
from svmcli.dataset.hashing import KnownRows
from svmcli.dataset.roles import Roles
from svmcli.dataset.sources import Source, is_path
from svmcli.dataset.targets import Target
from svmcli.errors import SvmError
from svmcli.files.options import ALWAYS_COLUMNS, Format, Hints
from svmcli.files.privacy import Privacy, current_privacy
from svmcli.files.saved import Saved
from svmcli.files.table import Table
from svmcli.kernels.expansion import Precision
from svmcli.model.data_file import DataFile
from svmcli.model.postprocessing import MAX_BLOCK_DECISIONS, ModelOutput, Postprocessor
from svmcli.runtime.control import Control
from svmcli.runtime.log import log_info
from svmcli.settings.declared import Settings, read_options
from svmcli.settings.expressions import Node
from svmcli.steps import Columns, Recipe
from svmcli.steps.engine.category import positions
from svmcli.steps.engine.columns import SPARSE
from svmcli.steps.engine.recipe import FeatureMatrix
from svmcli.svm import FittedSVM, class_margins
from svmcli.svm.local.model import LocalSVM

# The settings that keep a column of the training data from being an input.
_COLUMN_SETTINGS = ("ignore", "features", "id", "weights", "group", "fold_column")


@dataclass(frozen=True)
class TargetScaling(Saved):
    """Maps a regression's target to the values that its SVM is trained on, and back.

    The SVM sees (t - center) / scale, where t is the target y, or log(y + shift) if `transform`
    is "log". The default changes nothing, as suits the other tasks.
    """

    center: float = 0.0
    scale: float = 1.0
    transform: str = "none"
    shift: float = 0.0

    def forward(self, y: np.ndarray) -> np.ndarray:
        """Return the values to train on, for targets in their own units."""
        values = np.log(y + self.shift) if self.transform == "log" else y
        return (values - self.center) / self.scale

    def inverse(self, decision: np.ndarray) -> np.ndarray:
        """Return an SVM's decision values in the target's units."""
        if self == TargetScaling():
            return decision
        values = decision * self.scale + self.center
        return np.exp(values) - self.shift if self.transform == "log" else values


@dataclass(frozen=True, eq=False)
class Member:
    """One SVM of a model, with its recipe. The weights of a model's members sum to 1."""

    recipe: Recipe
    svm: FittedSVM
    scaling: TargetScaling = field(default_factory=TargetScaling)
    weight: float = 1.0

    def feature_owners(self, columns: list[str]) -> np.ndarray | None:
        """Return the place in `columns` of each feature's source, or None if any has several."""
        origins = self.recipe.origins()
        if any(len(origin.columns) != 1 for origin in origins):
            return None
        return positions([origin.columns[0] for origin in origins], columns)

    def decision_function(
        self, matrix: Any, control: Control | None = None, precision: Precision = "auto"
    ) -> np.ndarray:
        """Return (rows, pairs) decision values for the recipe's matrix.

        In regression they are in the target's units. A row whose values overflow gets NaN.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            decision = self.scaling.inverse(
                self.svm.decision_function(matrix, control, None, precision)
            )
        decision[~np.isfinite(decision).all(axis=1)] = np.nan
        return decision


@dataclass(frozen=True, eq=False)
class ScoredRows(Saved):
    """Rows with their true targets and a model's output.

    rows: (n,) positions among the file's data rows, from 0.
    groups: (n,) codes, equal for rows that are not independent of each other.
    """

    rows: np.ndarray
    hashes: np.ndarray
    truth: np.ndarray
    output: ModelOutput
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "ScoredRows":
        """Return the rows with these indices, or those where this mask is true."""
        groups = None if self.groups is None else self.groups[rows]
        output = self.output.take(rows)
        return ScoredRows(self.rows[rows], self.hashes[rows], self.truth[rows], output, groups)


@dataclass(frozen=True, eq=False)
class FitMetadata(Saved):
    """How a model was made, and how it scored. Prediction needs none of this.

    config: the settings that differ from their defaults, as a config file holds them.
    figures: the summary's measured entries: rows, training error, holdout and fold scores.
    support_rows: the data row of each support vector, from 0, for one member after another.
    known_rows: hashes that recognise the training rows.
    prior: the training rows' class sizes, or their mean target, for the baseline.
    weights: with row weights, those of the "support" vectors and the totals of the "classes".
    holdout: as it was scored; after `refit_all`, by the model before the refit.
    tuning, search: the table of the search that chose the settings, and its other results.
    profile: summaries of the training columns, by which drift is measured.
    data_file: the training file, unless the data came from a DataFrame or a pipe.
    cells: the type of each column of the training table, and its missing and distinct cells.
    warnings: the decisions about that table that change it, or put a score in doubt.
    samples: snapshots of some "train" and "holdout" rows, in a model first saved in format 1.
    """

    config: dict[str, Any]
    figures: dict[str, Any]
    support_rows: np.ndarray
    known_rows: KnownRows
    prior: np.ndarray | float
    weights: dict[str, np.ndarray] | None = None
    holdout: ScoredRows | None = None
    tuning: dict[str, Any] | None = None
    search: dict[str, Any] = field(default_factory=dict)
    profile: dict[str, Any] | None = None
    data_file: DataFile | None = None
    cells: dict[str, Any] = field(default_factory=dict)
    warnings: list[Decision] = field(default_factory=list)
    samples: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """The data of a model. Its subclass `Model` adds the public calls that build on this.

    formats: how the predictors and the target were typed in training.
    table: the data, if there is no file to read it from again. It is neither saved nor pickled.
    path: the file that the model was loaded from.
    privacy: who may read the files that it was made from, and so those that are made from it.
    """

    roles: Roles
    formats: dict[str, Format]
    members: tuple[Member, ...]
    postprocessor: Postprocessor
    metadata: FitMetadata
    table: Table | None = None
    path: str | None = None
    privacy: Privacy = field(default_factory=current_privacy)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None}

    @property
    def target(self) -> Target:
        return self.postprocessor.target

    @property
    def converged(self) -> bool:
        """Whether the solver met its tolerance, in the calibration's folds too."""
        return bool(self.metadata.figures["converged"])

    @property
    def calibrated(self) -> bool:
        """Whether the model gives probabilities."""
        return self.postprocessor.calibration is not None

    @property
    def is_local(self) -> bool:
        """Whether some member is a local model."""
        return any(isinstance(member.svm, LocalSVM) for member in self.members)

    @property
    def recipe(self) -> Recipe:
        """The recipe of the first member, which is usually the only one."""
        return self.members[0].recipe

    @cached_property
    def inputs(self) -> dict[str, str]:
        """The kind of each column that some member needs."""
        needed = [member.recipe.needed_inputs for member in self.members]
        return {name: kind for inputs in needed for name, kind in inputs.items()}

    @cached_property
    def derived(self) -> dict[str, Node]:
        """The expression of each derived column on which some of the `inputs` depend."""
        trees = bind(self.roles.derived.items(), self.formats)
        needed = set(needed_for(trees, self.inputs))
        return {name: tree for name, tree in trees.items() if name in needed}

    @property
    def n_pairs(self) -> int:
        """The number of decision values of a row."""
        return self.target.pairs

    @property
    def n_support(self) -> int:
        """The number of support vectors, over all members."""
        return sum(len(member.svm.support) for member in self.members)

    @cached_property
    def settings(self) -> Settings:
        """The settings that the model was fitted with."""
        from svmcli.settings.config import configure

        return configure(self.metadata.config).settings

    def with_metadata(self, **fields: Any) -> Self:
        """Return the same model with these fields of its metadata replaced."""
        return replace(self, metadata=replace(self.metadata, **fields))

    def check_output(self, path: str | os.PathLike[str]) -> None:
        """Refuse an output path that holds the data that the model was trained on."""
        data_file = self.metadata.data_file
        if data_file is not None and data_file.is_at(os.fspath(path)):
            what = "writing here would overwrite an input: the data that the model was trained on"
            raise SvmError(what, os.fspath(path), "choose another name")

    def reading(
        self, data: Source, options: Mapping[str, Any], with_target: bool = False
    ) -> tuple[Settings, Hints]:
        """Return the settings and hints that read each column of `data` as it was in training."""
        if is_path(data) and self.metadata.config.get("no_header") and "no_header" not in options:
            log_info(
                "the data is read with --no-header, as in training: each column in the same place"
            )
            options = {**options, "no_header": True}
        target = self.target.name
        formats = {
            name: form for name, form in self.formats.items() if with_target or name != target
        }
        expected = [*self.roles.id, *([target] if target else [])]
        sparse = [name for name, kind in self.recipe.inputs.items() if kind == SPARSE]
        if len(sparse) <= ALWAYS_COLUMNS:  # few enough to come as a dense table too
            formats |= {name: {"kind": "number"} for name in sparse}
        precomputed = self.members[0].svm.params.kernel.name == "precomputed"
        # Training may have had a column 0 that is no input, and then new data may have one too.
        has_other_columns = target == "0" or any(map(self.metadata.config.get, _COLUMN_SETTINGS))
        counts_from_one = not (precomputed or has_other_columns or "0" in sparse)
        hints = Hints(
            expected,
            formats=formats,
            sparse=bool(sparse),
            precomputed=precomputed,
            counts_from_one=bool(sparse) and counts_from_one,
            encoding=self.metadata.config.get("encoding"),
            needed=needed_for(self.derived, self.inputs),
        )
        derived = self.roles.derived if with_target else self.derived
        derive = tuple((name, self.roles.derived[name]) for name in derived)
        return replace(read_options(options), derive=derive), hints

    def feature_matrices(self, table: Table | Columns, control: Control) -> list[FeatureMatrix]:
        """Return each member's matrix. Members that share a recipe share the work."""
        columns = Columns.of(table)
        recipes = dict.fromkeys(member.recipe for member in self.members)
        features = {recipe: recipe.apply(columns, control) for recipe in recipes}
        return [features[member.recipe] for member in self.members]

    def output(
        self,
        table: Table | Columns,
        control: Control | None = None,
        pairs: bool = False,
        precision: Precision = "auto",
    ) -> tuple[ModelOutput, list[str]]:
        """Return the output for every row of `table`, and the recipes' notes.

        pairs: keep the decision value of every class pair, however many classes there are.
        """
        control = control or Control()
        features = self.feature_matrices(table, control)
        return self.output_of(features, control, pairs, precision), recipe_notes(features)

    def output_of(
        self,
        features: Sequence[FeatureMatrix],
        control: Control,
        pairs: bool = False,
        precision: Precision = "auto",
    ) -> ModelOutput:
        """Return the output for what `feature_matrices` gave, computing it in blocks of rows.

        The precision "sign" is for a caller that reads no decision values or scores.
        """
        votes = self.target.task != "regression" and not self.calibrated and len(self.members) == 1
        if precision == "sign" and not votes:
            precision = "float64"
        usable = usable_rows(features)
        block_rows = max(1, MAX_BLOCK_DECISIONS // (self.n_pairs * len(self.members)))
        outputs = []
        for start in range(0, len(usable) or 1, block_rows):
            block = slice(start, start + block_rows)
            whole = len(usable) <= block_rows
            matrices = [each.matrix if whole else each.matrix[block] for each in features]
            output = self._block_output(matrices, usable[block], control, precision)
            outputs.append(output if pairs else output.compact())
        return ModelOutput.concatenate(outputs)

    def decision_function(
        self, table: Table | Columns, control: Control | None = None
    ) -> np.ndarray:
        """Return the members' mean decision values: (rows, pairs), NaN without a prediction."""
        decision = self.output(table, control, pairs=True)[0].decision
        assert decision is not None
        return decision

    def _block_output(
        self, matrices: list[Any], usable: np.ndarray, control: Control, precision: Precision
    ) -> ModelOutput:
        decisions = []
        for member, matrix in zip(self.members, matrices, strict=True):
            if len(usable) and usable.all():
                decision = member.decision_function(matrix, control, precision)
            else:
                decision = np.full((len(usable), self.n_pairs), np.nan)
                if usable.any():
                    decision[usable] = member.decision_function(matrix[usable], control, precision)
            decisions.append(decision)
        return self.combine(decisions)

    def combine(self, decisions: Sequence[np.ndarray]) -> ModelOutput:
        """Return the output for the decision values (rows, pairs) of each member."""
        if len(decisions) == 1:
            return self.postprocessor.apply(decisions[0])
        margins = [class_margins(decision, len(self.target.labels)) for decision in decisions]
        output = self.postprocessor.apply_margins(self._average(margins))
        return replace(output, decision=self._average(decisions))

    def _average(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        total = np.zeros_like(arrays[0])
        for member, values in zip(self.members, arrays, strict=True):
            total += member.weight * values
        return total


def matrix_rows(features: Sequence[FeatureMatrix], rows: slice | np.ndarray) -> list[FeatureMatrix]:
    """Return some rows of each member's matrix."""
    return [replace(each, matrix=each.matrix[rows], usable=each.usable[rows]) for each in features]


def usable_rows(features: Sequence[FeatureMatrix]) -> np.ndarray:
    """Return a mask of the rows that every member can predict."""
    return np.all([each.usable for each in features], axis=0)


def recipe_notes(features: Sequence[FeatureMatrix]) -> list[str]:
    """Return the notes of the members' recipes, each once."""
    return list(dict.fromkeys(note for each in features for note in each.notes))
