"""What every step is: a dataclass of what it learned, with its settings declared on the class."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar, Self

from svmcli.control import Control
from svmcli.errors import listed
from svmcli.steps.columns import Columns
from svmcli.steps.setting import Setting

Finding = tuple[str, str, Any]
"""A line of `tidy`: the column, what was learned about it, and the value."""

COLUMNS = Setting(
    list,
    None,
    "Names, globs, ranges, kinds or exclusions; without it, every column that suits the step",
)


@dataclass(frozen=True)
class FeatureOrigin:
    """Where a feature comes from.

    columns: the input columns that it depends on, its own first.
    centre, scale: the feature is (base - centre) / scale, filled gaps and clipping aside.
    raw: whether that base is the numeric input `columns[0]` itself, and not something derived
        such as an indicator, a logarithm or a component.
    """

    columns: tuple[str, ...]
    centre: float = 0.0
    scale: float = 1.0
    raw: bool = False


def joint_columns(origins: Iterable[FeatureOrigin]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column for origin in origins for column in origin.columns))


@dataclass(frozen=True, eq=False)
class Step(ABC):
    """A learned step. Its fields are its whole state: JSON values and arrays, saved as they are.

    The first line of a step's docstring is its summary in the reference.
    """

    name: ClassVar[str]
    takes: ClassVar[tuple[str, ...]]
    settings: ClassVar[dict[str, Setting]] = {}

    columns: list[str]

    @classmethod
    def declared(cls) -> dict[str, Setting]:
        return {"columns": COLUMNS, **cls.settings}

    @classmethod
    def summary(cls) -> str:
        return str(cls.__doc__).splitlines()[0]

    @classmethod
    def learn(cls, data: Columns, columns: list[str], control: Control, settings: Any) -> Self:
        """Learn from training rows. `columns` is never empty; each setting is an attribute.

        A step that learns nothing has a field for each setting, and needs no more than this.
        """
        return cls(columns, **vars(settings))

    @abstractmethod
    def apply(self, data: Columns, control: Control) -> Columns:
        """New columns from the old ones, which stay untouched. No row depends on another."""

    @abstractmethod
    def tidy(self) -> list[Finding]:
        """What was learned."""

    def remarks(self) -> list[str]:
        """What a user should hear of when the step is learned."""
        return []

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        """The origins of the columns that this step adds or changes, given those before it."""
        return {}


@dataclass(frozen=True, eq=False)
class Expansion(Step):
    """A step that replaces each of its columns by several new ones, its `outputs`."""

    outputs: list[list[str]]

    @staticmethod
    def output_names(
        data: Columns, columns: list[str], labels: Sequence[Sequence[str]]
    ) -> list[list[str]]:
        """`column_label` for each column's labels, made distinct from all other names."""
        pairs = zip(columns, labels, strict=True)
        names = iter(data.fresh_names([f"{name}_{label}" for name, own in pairs for label in own]))
        return [list(islice(names, len(own))) for own in labels]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        pairs = zip(self.columns, self.outputs, strict=True)
        return {
            new: FeatureOrigin(origins[name].columns) for name, outputs in pairs for new in outputs
        }


@dataclass(frozen=True, eq=False)
class Filter(Step):
    """A step that drops its `columns`, each for the reason beside it."""

    drops: ClassVar[str]

    reasons: list[str]

    @classmethod
    def dropping(cls, reasons: dict[str, str]) -> Self:
        return cls(list(reasons), list(reasons.values()))

    def apply(self, data: Columns, control: Control) -> Columns:
        return data.without(self.columns)

    def tidy(self) -> list[Finding]:
        return [(n, "dropped", why) for n, why in zip(self.columns, self.reasons, strict=True)]

    def remarks(self) -> list[str]:
        dropped = f"the step {self.name} dropped {self.drops}: {listed(self.columns)}"
        return [dropped] if self.columns else []
