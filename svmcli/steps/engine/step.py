"""The base classes of recipe steps. A step is a frozen dataclass of what it learned."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from svmcli.errors import SvmError, listed
from svmcli.files.saved import Saved
from svmcli.resampling import Design
from svmcli.runtime.control import Control
from svmcli.steps.engine.columns import Columns
from svmcli.steps.engine.setting import Setting

Item = TypeVar("Item")
TidyRow = tuple[str, str, Any]
"""A line of `tidy`: the column, what was learned about it, and the value."""

# Reading the clock this rarely costs nothing beside the work on a text or a molecule.
_ITEMS_BETWEEN_CHECKS = 32

COLUMNS = Setting(
    list,
    None,
    "Names, globs, ranges, kinds or exclusions; without it, every column that suits the step",
)


class OutOfTime(SvmError):
    """The deadline passed during a step, which has no partial result to return."""


def require_time(control: Control) -> None:
    """Raise `OutOfTime` if the deadline has passed. Slow steps call this between blocks of work."""
    if control.expired():
        raise OutOfTime("time ran out in the recipe", "--time-limit", "allow more time")


def in_time(items: Iterable[Item], control: Control) -> Iterator[Item]:
    """Yield the items of a long loop, and raise `OutOfTime` once the deadline has passed."""
    for number, item in enumerate(items):
        if number % _ITEMS_BETWEEN_CHECKS == 0:
            require_time(control)
        yield item


@dataclass(frozen=True)
class FeatureOrigin:
    """Where a feature comes from, so that weights can be reported in the input's own units.

    columns: the input columns that it depends on, its own first.
    center, scale: the feature is (base - center) / scale, apart from filled gaps and clipping.
    raw: whether that base is the numeric input `columns[0]` itself, and not something derived
        such as an indicator, a logarithm or a component.
    """

    columns: tuple[str, ...]
    center: float = 0.0
    scale: float = 1.0
    raw: bool = False


def joint_columns(origins: Iterable[FeatureOrigin]) -> tuple[str, ...]:
    """Return the input columns of all these origins, in order and each once."""
    return tuple(dict.fromkeys(column for origin in origins for column in origin.columns))


@dataclass(frozen=True, eq=False)
class Supervision:
    """The target of the training rows, for the steps that learn from it.

    task: "classification" or "regression".
    y: (rows,) class codes, or the numbers to predict.
    weights: (rows,) or None.
    design: the copies and groups among the rows, or None if they are independent.
    seed: the seed of a step's random choices.
    origins: where each current column comes from. `learn_steps` fills it in for each step.
    """

    task: str
    y: np.ndarray
    weights: np.ndarray | None = None
    design: Design | None = None
    seed: int = 0
    origins: Mapping[str, FeatureOrigin] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "Supervision":
        """Return the target of the rows with these indices, or of those where a mask is true."""
        weights = None if self.weights is None else self.weights[rows]
        design = self.design and self.design.take(np.arange(len(self.y))[rows])
        return replace(self, y=self.y[rows], weights=weights, design=design)


@dataclass(frozen=True, eq=False)
class Step(Saved, ABC):
    """A learned step. Its fields are its whole state, and hold only JSON values and arrays.

    The first line of the docstring goes into the reference.

    name: what a config calls the step.
    takes: the kinds of column that it works on.
    settings: what a config may set, besides `columns`.
    rescales: whether it passes over the `scaled_outputs` of earlier steps.
    """

    name: ClassVar[str]
    takes: ClassVar[tuple[str, ...]]
    settings: ClassVar[dict[str, Setting]] = {}
    rescales: ClassVar[bool] = False

    columns: list[str]

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        """Return all the step's settings, `columns` included."""
        return {"columns": COLUMNS, **cls.settings}

    @classmethod
    def summary(cls) -> str:
        return str(cls.__doc__).splitlines()[0]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        """Learn from training rows. `columns` is never empty, and each setting is an attribute.

        This default suits a step that learns nothing and has a field for each setting.
        """
        return cls(columns, **vars(settings))

    @abstractmethod
    def apply(self, data: Columns, control: Control) -> Columns:
        """Return the transformed columns. `data` is not changed, and no row depends on another."""

    @abstractmethod
    def tidy(self) -> list[TidyRow]:
        """Return what the step learned, as rows of a table."""

    def rows_by_column(self, learned: Mapping[str, Any]) -> list[TidyRow]:
        """Return rows for `tidy`, from arrays that have a value for each of the `columns`."""
        lists = {what: np.asarray(values, object).tolist() for what, values in learned.items()}
        places = enumerate(self.columns)
        return [(name, what, own[place]) for place, name in places for what, own in lists.items()]

    def remarks(self) -> list[str]:
        """Return the notes that a user should see when the step is learned."""
        return []

    def warnings(self) -> dict[str, str]:
        """Return, by column, how the step changes values in a way that the user may not expect."""
        return {}

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        """Return the origins of the columns that this step adds or changes, given earlier ones."""
        return {}

    def known_levels(self, column: str) -> list[str]:
        """Return the levels of a category that the step saw in training and looks for."""
        return []

    def scaled_outputs(self) -> list[str]:
        """Return the new columns that are on a suitable scale already, such as word weights."""
        return []


class SupervisedStep(Step):
    """A step that learns from the target as well as from the predictors."""

    @classmethod
    @abstractmethod
    def learn_with_target(
        cls, data: Columns, columns: list[str], control: Control, settings: Any, target: Supervision
    ) -> Self:
        """Learn as `Step.learn` does, from training rows and their target."""

    def apply_to_training(self, data: Columns, control: Control, target: Supervision) -> Columns:
        """Return the transformed training rows. A step that cross-fits overrides this."""
        return self.apply(data, control)


@dataclass(frozen=True, eq=False)
class Expansion(Step):
    """A step that makes several new columns, its `outputs`, from each of its columns."""

    outputs: list[list[str]]

    @staticmethod
    def output_names(
        data: Columns, columns: list[str], labels: Sequence[Sequence[str]]
    ) -> list[list[str]]:
        """Return `column_label` for each column's labels, made distinct from all other names."""
        pairs = zip(columns, labels, strict=True)
        wanted = [f"{name}_{label}" for name, own in pairs for label in own]
        names = iter(data.fresh_names(wanted))
        return [list(islice(names, len(own))) for own in labels]

    def all_outputs(self) -> list[str]:
        return [name for outputs in self.outputs for name in outputs]

    def tidy(self) -> list[TidyRow]:
        pairs = zip(self.columns, self.outputs, strict=True)
        return [(name, "gives", output) for name, outputs in pairs for output in outputs]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        traced: dict[str, FeatureOrigin] = {}
        for name, outputs in zip(self.columns, self.outputs, strict=True):
            traced |= dict.fromkeys(outputs, FeatureOrigin(origins[name].columns))
        return traced


@dataclass(frozen=True, eq=False)
class Filter(Step):
    """A step that drops its `columns`, each for the reason at the same place in `reasons`.

    drops: a phrase for what it drops, such as "constant columns".
    """

    drops: ClassVar[str]

    reasons: list[str]

    @classmethod
    def dropping(cls, reasons: dict[str, str]) -> Self:
        """Return the step that drops these columns for these reasons."""
        return cls(list(reasons), list(reasons.values()))

    def apply(self, data: Columns, control: Control) -> Columns:
        return data.without(self.columns)

    def tidy(self) -> list[TidyRow]:
        return self.rows_by_column({"dropped": self.reasons})

    def remarks(self) -> list[str]:
        if not self.columns:
            return []
        return [f"the step {self.name} dropped {self.drops}: {listed(self.columns)}"]


class InputFilter(Filter, SupervisedStep):
    """A filter that judges the features of the earlier steps, and drops whole input columns.

    It then takes first place in the recipe, and the other steps are learned again without those
    columns, which new data therefore need not have.
    """
