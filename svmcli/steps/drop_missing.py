"""Leaving out incomplete rows."""

from svmcli.control import Control
from svmcli.steps.columns import CATEGORY, DATE, NUMBER, SPARSE, TEXT, Columns
from svmcli.steps.step import Finding, Step


class DropMissing(Step):
    """Leave rows with a gap out of training, and give them an empty prediction."""

    name = "drop_missing"
    takes = (NUMBER, SPARSE, CATEGORY, TEXT, DATE)

    def apply(self, data: Columns, control: Control) -> Columns:
        gaps = data.usable & ~data.complete(self.columns)
        notes = [f"rows with a missing value, left out by drop_missing: {gaps.sum()}"]
        return data.noting(notes, gaps) if gaps.any() else data

    def tidy(self) -> list[Finding]:
        return [(name, "gaps", "the row is left out") for name in self.columns]
