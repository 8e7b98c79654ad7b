"""The memory that training needs beyond the data and the row cache, which takes what is left."""

from dataclasses import replace

from svmcli.control import Control
from svmcli.errors import SvmError
from svmcli.host import available_memory
from svmcli.kernels.blocks import Points
from svmcli.solver.decomposition import LARGEST_SET
from svmcli.solver.gram import WHOLE_BLOCK_IF_REPEATED
from svmcli.svm.approximation import BYTES_A_SQUARE
from svmcli.svm.batches import PairBatch

# The solver's vectors, of the problem and of its shrunken forms, and those of each cost.
_BYTES_A_ROW = 300
_BYTES_A_ROW_AND_COST = 48
# Below this, a task runs whatever the budget is.
MIN_BUDGET = 200_000_000


def task_bytes(rows: int, width: int, specs: int, rank: int | None = None) -> int:
    """For one binary problem; `width` is that of dense rows, of which it holds two copies."""
    whole = specs > 2 and rows <= WHOLE_BLOCK_IF_REPEATED
    blocks = 7 * (rows if whole else min(rows, LARGEST_SET)) ** 2
    fixed = BYTES_A_SQUARE * rank**2 if rank else blocks
    return fixed + rows * (_BYTES_A_ROW + _BYTES_A_ROW_AND_COST * min(specs, 30) + 12 * width)


def within_memory(
    control: Control, points: Points, batches: list[PairBatch], rank: int | None, specs: int
) -> Control:
    """With no more batches at once than the memory holds. Refuses if one is too many."""
    rows = max((len(batch.rows) for batch in batches), default=0)
    need = task_bytes(rows, points.width if points.tiled else 0, specs, rank)
    if need > MIN_BUDGET and need > max(
        control.whole_budget, 0 if control.memory else available_memory()
    ):
        raise SvmError(
            f"training on {rows:,} rows needs about {need / 1e9:.2g} GB of working memory, "
            f"and the limit is {control.whole_budget / 1e9:.2g} GB",
            cure="raise --memory, or use fewer rows or columns",
        )
    return control if len(batches) == 1 else replace(control, task_bytes=need)
