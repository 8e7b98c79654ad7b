"""The thresholds that decide how kernel values are computed. They trade time, never accuracy.

"Work" is counted in float32 multiply-adds, of which a core does about 5e10 a second.
"""

# --- The cost of one kernel value, in work

# Of the element-wise function, such as exp.
SHAPE_WORK = 16
# Of comparing 32 indicator columns by counting bits.
WORD_WORK = 2
# Assumed for sparse, string and other measures that the tiles do not compute themselves.
UNTILED_WORK = 1024
# Of reading a value from the row cache.
CACHE_READ_WORK = 12
# Rows are cached from this work for a value. Below it, computing is as quick as reading.
MIN_CACHED_WORK = 150
# And only from this work times the uses of a row, since memory is slow when it is first touched.
MIN_CACHED_WORK_OF_ALL_USES = 600
# The share of the memory budget that the row cache may take.
CACHE_SHARE = 0.75

# --- Indicator columns

# From this many 0/1 columns, counting bits is quicker than taking their differences.
MIN_INDICATORS = 8
# Below this many rows, looking for such columns takes longer than it saves.
MIN_ROWS_FOR_INDICATORS = 256
# These first rows rule most columns out, so that other tables are not scanned in full.
INDICATOR_SAMPLE_ROWS = 16

# --- Threads

# A task is worth a thread from about 0.1 ms of work.
MIN_TASK_WORK = 8e6
# A task lasts 0.1 s at most, so that interrupts and deadlines are prompt.
MAX_TASK_WORK = 5e9
# Each thread gets this many tasks, so that a slow thread can do fewer.
TASKS_PER_THREAD = 4
# The work of moving one number into a panel, which is bound by memory.
PACKING_WORK = 50

# --- Pieces

# float64 values in a temporary array that should stay in the processor's cache.
VALUES_IN_CACHE = 1 << 17
# Values of an untiled measure that are held before the tiles use them.
MAX_RAW_VALUES = 1 << 21
# Vector steps of a string kernel between two looks at the deadline: about 0.1 s.
STRING_STEPS_PER_CALL = 20_000_000
# Elements added to each row of a block. Rows that lay a power of two apart would all compete for
# a few sets of the processor's cache.
ROW_SKEW = 16
# The system's allocator reuses the memory of arrays below this many bytes by itself.
MIN_RECYCLED_BYTES = 1 << 17
# Bytes of scratch that are kept for the next problem: two threads' largest blocks.
MAX_IDLE_BYTES = 3 << 26

# --- Predictions

# numpy does this many multiply-adds in less time than numba takes to load.
MAX_NUMPY_WORK = 5e7
# What numpy spends on a value between two sparse rows or strings, in the same unit.
NUMPY_UNTILED_WORK = 32
# From this work for a value, 16-bit integers save more than rounding the rows costs.
MIN_FIXED_POINT_WORK = 32
