"""The thresholds that decide which method runs, and for how long. They never change the optimum.

"Work" is counted in multiply-adds, and an "iteration" is one SMO step on a pair of variables.
"""

from svmcli.kernels.heuristics import SHAPE_WORK

# --- The whole kernel matrix

# Up to this many rows, the whole matrix is computed at once.
MAX_WHOLE_BLOCK_ROWS = 1024
# The same, if more than two solves share the matrix. SMO's argmax can name 4,096 variables.
MAX_REUSED_BLOCK_ROWS = 4096
# So is a matrix that takes at most this work, which the rounds of working sets would exceed.
MAX_WHOLE_BLOCK_WORK = 1e8
# The iterations that the compiled loop gives one problem, before subspace steps may help it.
SMALL_PATH_ITERATIONS = 25_000


def uses_whole_block(n_rows: int, work_per_value: int, n_solves: int) -> bool:
    """Whether to compute the whole kernel matrix, rather than work in working sets."""
    if n_rows**2 * (work_per_value + SHAPE_WORK) <= MAX_WHOLE_BLOCK_WORK:
        return True
    return n_rows <= (MAX_REUSED_BLOCK_ROWS if n_solves > 2 else MAX_WHOLE_BLOCK_ROWS)


# --- Working sets and shrinking

# No working set has more variables, and a shrunken problem of this size is one block.
MAX_WORKING_SET = 2048
# A working set has this many variables for each one that moved in the last round.
WORKING_SET_PER_MOVE = 3
# It has at least this many. Wide data, from this work for a value, can afford more rounds, and
# has less to spare for the kernel values of variables that do not move.
MIN_WORKING_SET = 768
MIN_WORKING_SET_IF_WIDE = 256
MIN_WIDE_WORK = 200
# A working set is solved until its gap is this share of the whole problem's.
WORKING_SET_GAP_SHARE = 1 / 6
# Shrink when fewer than this share of the variables violate the optimality conditions.
SHRINK_BELOW = 0.6
# A problem that fits in one block, and goes on after this many rounds, is ill-conditioned.
MAX_ROUNDS_BEFORE_WHOLE_BLOCK = 100
# The iterations in one compiled call, after which progress and the deadline are looked at.
ITERATIONS_PER_CALL = 100_000

# --- Ill-conditioned blocks

# A subspace step factorises a matrix of at most this order.
MAX_SUBSPACE = 2500


def iterations_worth_a_subspace_step(n_free: int) -> int:
    """Return about how many iterations take as long as minimising over the free variables."""
    return 1000 + n_free**2 // 80 + n_free**3 // 300_000


def iterations_worth_a_factorisation(n_rows: int) -> int:
    """Return about how many iterations take as long as Newton's method on a dense block."""
    return min(n_rows**2 * (n_rows + 200) // 300, 4_000_000)


# --- The linear kernel

# Newton's steps factorise a matrix with a row for each feature, of at most this order.
MAX_NEWTON_FEATURES = 2500
# Up to this many rows, SMO is often done before Newton's method would be, and is tried first.
MAX_SMO_FIRST_ROWS = 2560
# So is coordinate descent, from this many sparse columns.
MIN_COORDINATE_DESCENT_FEATURES = 200
# The nonzero values that coordinate descent reads in one compiled call: about half a second.
COORDINATE_VALUES_PER_CALL = 2e8
# A coordinate step costs as much as reading this many values, besides its row's own.
COORDINATE_STEP_VALUES = 20


def iterations_worth_newton(n_rows: int, work_per_value: int) -> int:
    """Return about how many iterations take as long as Newton's method on a linear problem."""
    return 10_000 + n_rows * work_per_value**2 // 50


def coordinate_descent_budget(n_rows: int, n_features: int, newton_is_next: bool) -> float:
    """Return about how many values coordinate descent reads in the next method's time."""
    if newton_is_next:
        return n_features**2 * (n_features + n_rows / 20)
    return 3 * n_rows**2


# --- Newton's method

# From this many rows, and this many for each feature, a solution on a sample gives the start.
MIN_ROWS_FOR_SAMPLE = 20_000
MIN_ROWS_PER_FEATURE_FOR_SAMPLE = 30
# The sample has this many rows for each feature, within a sixteenth to an eighth of all rows.
SAMPLED_ROWS_PER_FEATURE = 12
# Steps on the nearly free variables alone pay from this many values in the feature matrix, and
# this many rows for each feature.
MIN_VALUES_FOR_SHRINKING = 2_000_000
MIN_ROWS_PER_FEATURE_FOR_SHRINKING = 50
# From this order, LAPACK's Cholesky saves more than importing scipy costs.
MIN_CHOLESKY_ORDER = 200
# A product with the features is split into tasks of this many values, and this many tasks' sums
# are held at once.
FEATURE_VALUES_PER_TASK = 1 << 19
FEATURE_TASKS_AT_ONCE = 8
# Feature values that are held at once while the Hessian is updated.
MAX_HELD_FEATURE_VALUES = 1 << 21
# Triangular products go in strips of this many columns, which skip most of the zeros.
STRIP_COLUMNS = 192
# An update of the Hessian is shared among threads from this work.
MIN_THREADED_WORK = 2e7
