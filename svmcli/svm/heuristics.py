"""The thresholds that trade speed against memory in this package, with their units and reasons.

Work is counted in multiply-adds. None of these changes the optimum that a fit reaches, except
those of the approximation.
"""

from svmcli.kernels.padding import PAD, padded
from svmcli.solver.heuristics import (
    MAX_CHOLESKY_ROWS,
    MAX_LAZY_ROWS,
    MAX_REUSED_BLOCK_ROWS,
    MAX_SHRUNKEN_BLOCK,
    preconditioner_rank,
)

# --- Class pairs ---

# Classes in one group of `plan_batches`. Two groups then make at most 256 problems, so that a
# batch ends soon enough for progress and time limits.
MAX_CLASSES_IN_GROUP = 16

# --- Prediction ---

# A block of new rows has at most this many input or decision values, rows, and multiply-adds.
MAX_BLOCK_VALUES = 2**20
MAX_BLOCK_ROWS = 4096
MAX_BLOCK_WORK = 2e9
# Bytes for each value of a block, counting the copies that the product and the reduction make.
BYTES_PER_BLOCK_VALUE = 32
# SVMs x pairs that one product scores, so that the smallest block stays within the limit above.
MAX_OUTPUTS_IN_PRODUCT = MAX_BLOCK_VALUES // PAD
# Work from which a float32 pass, with a float64 pass over the close calls, beats float64 alone.
MIN_TWO_PASS_WORK = 2e7
# From this work for each new row, float32 saves more than finding its error bound costs.
MIN_FLOAT32_WORK_PER_ROW = 20_000
# The precision "float32" applies up to this error bound, which is ten times the real error or more.
MAX_FLOAT32_ERROR = 0.01
# With a larger error, a pass in 16-bit integers leaves too many close calls to beat float32.
MAX_FIXED_POINT_ERROR = 0.25
# Linear weights that are computed only to score some rows (128 MB of float64).
MAX_TEMPORARY_WEIGHTS = 2**24
# Bytes that sparse storage must save a model, since loading it costs the import of scipy.
MIN_SPARSE_SAVING_BYTES = 2**20


def block_rows(n_rows: int, values_per_row: int, work_per_row: float) -> int:
    """Return the rows in one block of a prediction, as a whole number of SIMD vectors.

    The blocks are equal and their number is a power of two, so that threads finish together.
    """
    most = min(MAX_BLOCK_VALUES / values_per_row, MAX_BLOCK_WORK / (work_per_row + 1))
    n_blocks = 1 << int(n_rows / min(most, MAX_BLOCK_ROWS)).bit_length()
    return padded(n_rows // n_blocks + 1)


def weights_are_cheaper(n_weights: int, n_kernel_values: int) -> bool:
    """Return whether linear SVMs are scored sooner by their weights than by kernel values."""
    return n_weights < min(n_kernel_values / 4, MAX_TEMPORARY_WEIGHTS)


# --- Memory for training, beyond the data and the row cache, which takes what is left ---

# Bytes below which a task runs whatever the budget is.
MIN_BUDGET = 200_000_000
# Bytes for each row: the solver's vectors, for the problem and for its shrunken forms.
BYTES_PER_ROW = 300
# Bytes for each row and each cost of a path, of which at most MAX_COSTS_COUNTED are held at once.
BYTES_PER_ROW_AND_COST = 48
MAX_COSTS_COUNTED = 30
# Bytes for each cell of a dense matrix: a float32 copy, and a packed copy in float32 or float64.
BYTES_PER_CELL = 12
# Bytes for each value of the working set's kernel block, with SMO's scratch copy.
BYTES_PER_BLOCK_ENTRY = 7
# Bytes for each entry of a rank x rank matrix, of which Newton's method holds many at its peak.
BYTES_PER_RANK_SQUARED = 128


def lazy_block_bytes(n_rows: int) -> int:
    """Return the memory of the float32 block whose rows SMO computes as it needs them."""
    return 5 * min(n_rows, MAX_LAZY_ROWS) ** 2


def task_bytes(
    n_rows: int, width: int, n_candidates: int, rank: int | None = None, matrix_bytes: int = 0
) -> int:
    """Return the working memory of one binary problem. `width` is 0 unless the rows are dense.

    `matrix_bytes` is what the formulation needs for a whole kernel matrix.
    """
    is_whole = n_candidates > 2 and n_rows <= MAX_REUSED_BLOCK_ROWS
    block_rows = n_rows if is_whole else min(n_rows, MAX_SHRUNKEN_BLOCK)
    exact = max(BYTES_PER_BLOCK_ENTRY * block_rows**2, matrix_bytes)
    fixed = BYTES_PER_RANK_SQUARED * rank**2 if rank else exact
    n_costs = min(n_candidates, MAX_COSTS_COUNTED)
    per_row = BYTES_PER_ROW + BYTES_PER_ROW_AND_COST * n_costs + BYTES_PER_CELL * width
    return fixed + n_rows * per_row


# --- The squared loss ---


def least_squares_bytes(n_rows: int) -> int:
    """Return the memory of the kernel matrix and its factor, or of the preconditioner."""
    if n_rows <= MAX_CHOLESKY_ROWS:
        return 8 * n_rows**2
    return 16 * n_rows * preconditioner_rank(n_rows)


# --- Novelty detection ---

# Work, support vectors x (free ones)^2, up to which their spans are computed. Beyond it there are
# so many that the kernel's diagonal serves as well.
MAX_SPAN_WORK = 2e9


# --- The Nystrom approximation ---

# Landmarks, at most: a Newton step takes rank^3 work.
MAX_RANK = 5000
# About how often a fit computes the kernel values between the rows and the landmarks.
NYSTROM_PASSES = 30
# Rows for each landmark among which the landmarks are chosen.
CANDIDATES_PER_LANDMARK = 4
# Landmarks that are chosen in one go, and the best candidates for each that are looked at.
MAX_PIVOTS_AT_ONCE = 32
SHORTLISTED_PER_PIVOT = 8
# The pilot's decision functions that the choice follows. More are projected onto this many.
MAX_PILOT_OUTPUTS = 32
# Columns up to which the pilot's gradients are taken by finite differences, and at how many rows.
MAX_GRADIENT_COLUMNS = 128
GRADIENT_ROWS = 200


def default_rank(n_rows: int) -> int:
    """Return the number of landmarks for a training set, if the memory allows it.

    Time grows with the square of the rank. From 500 landmarks on, the rank grows only as fast as
    keeps the fit several times quicker than an exact one.
    """
    root = n_rows**0.5
    return int(min(200 + 2 * root, max(500, 0.9 * root), 1500))


def pilot_size(n_rows: int, rank: int) -> int:
    """Return the rows of the pilot model, which then takes a small part of the fit's time."""
    return max(int(1.5 * (n_rows * rank) ** 0.5), CANDIDATES_PER_LANDMARK * rank)
