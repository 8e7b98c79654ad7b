"""The choice between the CPU's kernel operator and the GPU's.

For large work, "auto" computes one product on both devices. It takes the GPU only if the results
agree and the GPU is the faster.
"""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels.cpu.operator import CpuOperator
from svmcli.kernels.gpu.device import check_device, find_gpu
from svmcli.kernels.gpu.operator import GpuOperator
from svmcli.kernels.operator import KernelOperator
from svmcli.kernels.vectors import Bessel, ByFeature, Distance, Dot
from svmcli.runtime.control import Control
from svmcli.runtime.host import usable_cores
from svmcli.runtime.log import log_info, log_warning

# A job of fewer multiply-adds than this takes one core under 0.2 s, and stays on the CPU.
MIN_JOB_WORK = 1e10
# "auto" looks for a GPU once the larger jobs of this process add up to this much for each core.
# That takes the CPU about as long as importing CuPy and starting the card would.
MIN_TOTAL_WORK = 1e11
# The trial product has this much work, and as many rows as a typical working set.
TRIAL_WORK = 2e9
TRIAL_ROWS = 1024


def on_device(
    operator: KernelOperator, device: str, n_values: float, dtype: Any = np.float64
) -> KernelOperator:
    """Return an operator on the same data, for a job of about `n_values` values of this precision.

    Under "gpu", what the GPU cannot do is refused.
    """
    if device == "cpu" or isinstance(operator, GpuOperator):
        return operator
    check_device(device)
    has_formula = isinstance(operator.kernel.measure, Distance | Dot | Bessel | ByFeature)
    if not (has_formula and isinstance(operator.data, np.ndarray)):
        if device == "auto":
            return operator
        what = "sparse data" if has_formula else f"the {operator.kernel.name} kernel"
        raise SvmError(f"the GPU cannot take {what}", "--device", "use auto or cpu")
    if device == "auto" and not AUTO.takes_gpu(operator, n_values, dtype):
        return operator
    return GpuOperator(operator.kernel, operator.data, operator.control, device)


class AutoDevice:
    """The work that "auto" has been given in this process, and the results of its trials.

    Counting for the whole process adds up the fits of a search, on a cluster's workers too, and the
    blocks of a streamed prediction.
    """

    def __init__(self) -> None:
        self._total_work = 0.0
        self._verdicts: dict[tuple[str, int, Any], bool] = {}
        self._lock = threading.Lock()

    def takes_gpu(self, operator: KernelOperator, n_values: float, dtype: Any) -> bool:
        work = operator.work(n_values)
        if work < MIN_JOB_WORK:
            return False
        with self._lock:
            self._total_work += work
            if self._total_work < MIN_TOTAL_WORK * usable_cores() or find_gpu()[0] is None:
                return False
            key = operator.kernel.name, operator.data.shape[1], dtype
            if key not in self._verdicts:
                self._verdicts[key] = _gpu_wins_trial(operator, dtype)
            return self._verdicts[key]


AUTO = AutoDevice()


def _gpu_wins_trial(operator: KernelOperator, dtype: Any) -> bool:
    """Compute a product on a sample of the rows on both devices, and note which is taken."""
    random = np.random.default_rng(0)
    sample = operator.data[random.integers(len(operator.data), size=TRIAL_ROWS)]
    columns = np.arange(max(TRIAL_ROWS, int(TRIAL_WORK / operator.work(TRIAL_ROWS)))) % TRIAL_ROWS
    on_cpu = CpuOperator(operator.kernel, sample, Control(jobs=1)).take(columns)
    on_gpu = GpuOperator(operator.kernel, sample, Control(jobs=1), "auto").take(columns)
    bound = on_gpu.error_bound()
    if bound.needs_float64:
        dtype = np.float64
    weights = random.normal(size=(1, TRIAL_ROWS))
    # The CPU is timed at its best: in float32 if it can, and as if it had every core to itself.
    cpu_dtype = np.float64 if on_cpu.error_bound().needs_float64 else np.float32
    expected, cpu_seconds = _timed_product(on_cpu, weights, cpu_dtype, time.thread_time)
    found, gpu_seconds = _timed_product(on_gpu, weights, dtype, time.perf_counter)
    if on_gpu.matrix.has_failed:
        return False
    rounding = np.finfo(np.float32).eps * np.linalg.norm(weights * bound.norms[:TRIAL_ROWS])
    if not np.all(np.abs(found - expected) <= 10 * rounding * bound.error_scale.max()):
        log_warning("the GPU and the CPU disagree on a trial product, so the CPU does the work")
        return False
    if gpu_seconds >= cpu_seconds / usable_cores():
        log_info("computing on the CPU, which was faster than the GPU in a trial")
        return False
    log_info("computing on the GPU, which was faster in a trial (--device cpu changes it)")
    return True


def _timed_product(
    operator: KernelOperator, weights: np.ndarray, dtype: Any, clock: Callable[[], float]
) -> tuple[np.ndarray, float]:
    """Return a product, and its seconds at the second call, since the first may compile code."""
    rows = np.arange(TRIAL_ROWS)
    operator.matvec(rows, None, weights, dtype)
    start = clock()
    sums = operator.matvec(rows, None, weights, dtype)
    return sums, clock() - start
