"""The step for numbers that are really labels."""

from svmcli.runtime.control import Control
from svmcli.steps.engine.category import Category
from svmcli.steps.engine.columns import CATEGORY, NUMBER, SPARSE, Columns
from svmcli.steps.engine.step import FeatureOrigin, Step, TidyRow


class Categorical(Step):
    """Treat numbers as categories, with a level for each value."""

    name = "categorical"
    takes = (NUMBER, SPARSE, CATEGORY)

    def apply(self, data: Columns, control: Control) -> Columns:
        numbers = [name for name in self.columns if name not in data.categories]
        labels = map(Category.from_numbers, data.values(numbers))
        return data.with_categories(dict(zip(numbers, labels, strict=True)))

    def tidy(self) -> list[TidyRow]:
        return [(name, "kind", CATEGORY) for name in self.columns]

    def trace(self, origins: dict[str, FeatureOrigin]) -> dict[str, FeatureOrigin]:
        return {name: FeatureOrigin(origins[name].columns) for name in self.columns}
