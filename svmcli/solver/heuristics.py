"""The thresholds that decide which method runs, and for how long. They never change the optimum.

"Work" is counted in multiply-adds, and an "iteration" is one SMO step on a pair of variables.
"""

from typing import NamedTuple

from svmcli.kernels.heuristics import SHAPE_WORK

# float32 is not tried for a tolerance below this.
MIN_FLOAT32_TOLERANCE = 1e-5

# Copies of a row are solved as one from this many rows, if that leaves at most this share of them.
MIN_ROWS_FOR_MERGING = 1000
MAX_DISTINCT_SHARE_FOR_MERGING = 0.9

# --- The whole kernel matrix

# Up to this many rows, the whole matrix is computed at once.
MAX_WHOLE_BLOCK_ROWS = 1024
# The same, if more than two solves share the matrix. SMO's argmax can name 4,096 variables.
MAX_REUSED_BLOCK_ROWS = 4096
# A matrix that takes at most this work is computed at once too: working sets would take longer.
MAX_WHOLE_BLOCK_WORK = 1e8
# The iterations that the compiled loop gives one problem, before subspace steps may help it.
SMALL_PATH_ITERATIONS = 25_000


def uses_whole_block(n_rows: int, work_per_value: int, n_solves: int) -> bool:
    """Whether to compute the whole kernel matrix, rather than work in working sets."""
    if n_rows**2 * (work_per_value + SHAPE_WORK) <= MAX_WHOLE_BLOCK_WORK:
        return True
    return n_rows <= (MAX_REUSED_BLOCK_ROWS if n_solves > 2 else MAX_WHOLE_BLOCK_ROWS)


# --- Many problems on one matrix, such as pairs of classes

# Such problems mostly have few support vectors, so SMO computes each row when it first needs it.
# A problem may have this many rows, so that its block takes 38 MB in float32.
MAX_LAZY_ROWS = 3072
# Memory bandwidth limits a single row's speed, so a value may take at most this work.
MAX_LAZY_WORK = 128
# A linear problem gets this many such iterations, since working sets and Newton suit it better.
LAZY_LINEAR_ITERATIONS = 5000


def uses_lazy_rows(n_rows: int, n_problems: int, work_per_value: int) -> bool:
    """Whether a batch's problems should compute their own rows, rather than share one block."""
    return n_problems > 1 and n_rows > MAX_WHOLE_BLOCK_ROWS and work_per_value <= MAX_LAZY_WORK


def rows_per_batch(n_rows: int, largest_class: int, work_per_value: int) -> int:
    """Return how many rows the classes of one batch of pairs should have together, at most."""
    if work_per_value > MAX_LAZY_WORK or largest_class > 2 * MAX_LAZY_ROWS // 3:
        return MAX_WHOLE_BLOCK_ROWS
    # About ten batches keep several threads busy, and each has room for a few classes.
    return max(MAX_WHOLE_BLOCK_ROWS, min(n_rows // 2, 4 * MAX_LAZY_ROWS), 4 * largest_class)


# --- Working sets and shrinking

# A working set has at most about this many variables.
MAX_WORKING_SET = 2048
# A shrunken problem of up to this many is solved as one block, since nearly all of them move.
MAX_SHRUNKEN_BLOCK = 3072
# SMO computes the rows of these blocks as it needs them, up to this work for a value and this share
# of free variables. Beyond either, all threads together compute the whole block sooner.
MAX_LAZY_BLOCK_WORK = 32
MAX_LAZY_FREE_SHARE = 0.25
# A working set has this many variables for each one that moved in the last round.
WORKING_SET_PER_MOVE = 3
# The least size of a working set. Wide data, from MIN_WIDE_WORK for a value, gets a smaller one,
# since its kernel values for variables that do not move cost more than further rounds do.
MIN_WORKING_SET = 768
MIN_WORKING_SET_IF_WIDE = 256
MIN_WIDE_WORK = 200
# A working set is solved until its gap is this share of the whole problem's.
WORKING_SET_GAP_SHARE = 1 / 6
# From this many variables, each round takes a pool of likely violators, and solves it in working
# sets of its own. Then most rounds need no pass over all rows, which only one thread would make.
MIN_ROWS_FOR_POOL = 28_000
# The pool's share of the variables, and the share of the gap to which it is solved.
POOL_SHARE = 1 / 4
POOL_GAP_SHARE = 1 / 3
# Shrink when fewer than this share of the variables violate the optimality conditions.
SHRINK_BELOW = 0.6
# A variable that reaches a bound mostly stays there, whereas a free one moves about this often.
USES_OF_A_FREE_ROW = 4
# The first rounds show which kind is commoner. The last ones would always find free variables.
ROUNDS_TO_DECIDE_ON_CACHE = 4
# A problem that fits in one block, and goes on after this many rounds, is ill-conditioned.
MAX_ROUNDS_BEFORE_WHOLE_BLOCK = 100
# The iterations in one compiled call, after which progress and the deadline are looked at.
ITERATIONS_PER_CALL = 100_000


def uses_lazy_block(work_per_value: int, free_share: float) -> bool:
    """Whether SMO should compute the rows of a working set's block as it needs them."""
    return work_per_value <= MAX_LAZY_BLOCK_WORK and free_share <= MAX_LAZY_FREE_SHARE


def working_set_size(n_variables: int, n_moved: int, work_per_value: int) -> int:
    """Return the size of the next working set or pool, after a round that moved `n_moved`."""
    if n_variables >= MIN_ROWS_FOR_POOL:
        return int(POOL_SHARE * n_variables)
    least = MIN_WORKING_SET_IF_WIDE if work_per_value >= MIN_WIDE_WORK else MIN_WORKING_SET
    wanted = max(WORKING_SET_PER_MOVE * n_moved, min(least, n_variables // 4))
    return min(wanted, MAX_WORKING_SET, n_variables // 2)


# --- Ill-conditioned blocks

# A subspace step factorises a matrix of at most this order.
MAX_SUBSPACE = 2500


def iterations_worth_a_subspace_step(n_free: int) -> int:
    """Return about how many iterations take as long as minimising over the free variables."""
    return 1000 + n_free**2 // 80 + n_free**3 // 30_000


# --- The linear kernel

# Newton's steps factorise a matrix with a row for each feature, of at most this order.
MAX_NEWTON_FEATURES = 2500
# Up to this many rows, SMO is often done before Newton's method would be, and is tried first.
MAX_SMO_FIRST_ROWS = 2560
# From this many sparse columns, coordinate descent is tried first.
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
# From this many rows for each feature, free variables are plentiful, and coarse stages are quicker.
MIN_ROWS_PER_FEATURE_FOR_COARSE_STAGES = 200
# Coarse stages are also quicker below this many features, where few free variables are needed.
MIN_FEATURES_FOR_FINE_STAGES = 32
# From this order, LAPACK's Cholesky saves more than importing scipy costs.
MIN_CHOLESKY_ORDER = 200
# A product with the features is split into tasks of this many values, and this many tasks' sums
# are held at once.
FEATURE_VALUES_PER_TASK = 1 << 19
FEATURE_TASKS_AT_ONCE = 8
# Feature values that are held at once while the Hessian is updated.
MAX_HELD_FEATURE_VALUES = 1 << 21
# The Hessian's lower triangle is updated in strips of this many rows, one for each task.
HESSIAN_STRIP_ROWS = 192
# An update of the Hessian is shared among threads from this work.
MIN_THREADED_WORK = 2e7


def newton_shrinks(n_rows: int, n_features: int) -> bool:
    """Whether Newton's method should take steps on the nearly free variables alone."""
    is_large = n_rows * n_features >= MIN_VALUES_FOR_SHRINKING
    return is_large and n_rows >= MIN_ROWS_PER_FEATURE_FOR_SHRINKING * n_features


class Stages(NamedTuple):
    """How Newton's method narrows the smoothing.

    narrowing: what each stage divides the smoothing by.
    accuracy: a stage ends when a step would move most free residuals by less than this share of
        the smoothing.
    follows_path: whether a stage begins with a predictor step, and is solved exactly only when the
        one before it has reached the tolerance.
    """

    narrowing: float
    accuracy: float
    follows_path: bool


def newton_stages(n_rows: int, n_features: int) -> Stages:
    """Return coarse stages for a long problem, and fine ones for a wide problem.

    There, a coarse stage loses so many free variables that the next takes many steps to find them.
    """
    is_long = n_rows >= MIN_ROWS_PER_FEATURE_FOR_COARSE_STAGES * n_features
    if is_long or n_features < MIN_FEATURES_FOR_FINE_STAGES or newton_shrinks(n_rows, n_features):
        return Stages(narrowing=4, accuracy=0.3, follows_path=False)
    return Stages(narrowing=2, accuracy=0.05, follows_path=True)


# --- The squared loss

# Rows up to which the kernel matrix is kept and factorised: 200 MB for the two in float32.
MAX_CHOLESKY_ROWS = 5000
# Values in the Nystrom features of a preconditioner (80 MB of float64, and as much to make them).
MAX_PRECONDITIONER_VALUES = 10_000_000


def preconditioner_rank(n_rows: int) -> int:
    """Return a rank that costs about as much to set up, rows x rank^2, as some tens of products."""
    return min(n_rows, int(8 * n_rows**0.5), max(MAX_PRECONDITIONER_VALUES // n_rows, 20))
