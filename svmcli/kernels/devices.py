"""The choice between the CPU's kernel operator and the GPU's."""

import numpy as np

from svmcli.errors import SvmError
from svmcli.kernels.gpu import device as card
from svmcli.kernels.gpu.operator import GpuOperator
from svmcli.kernels.operator import KernelOperator
from svmcli.kernels.vectors import Bessel, ByFeature, Distance, Dot

# Jobs of a search count together only from this share of the work that takes a GPU. Smaller ones
# would spend more time in waiting for the card than in using it.
_MIN_SHARE_TO_COUNT_TOGETHER = 0.1


def on_device(
    operator: KernelOperator,
    device: str,
    n_values: float,
    n_jobs: int = 1,
) -> KernelOperator:
    """Return an operator on the same data for `n_jobs` jobs of about `n_values` kernel values each.

    Under "auto" it is on the GPU if the work is large and the GPU can do it. Under "gpu", what the
    GPU cannot do is refused.
    """
    if device == "cpu" or isinstance(operator, GpuOperator):
        return operator
    has_formula = isinstance(operator.kernel.measure, Distance | Dot | Bessel | ByFeature)
    if not (has_formula and isinstance(operator.data, np.ndarray)):
        if device == "auto":
            return operator
        card.check_device(device)
        what = "sparse data" if has_formula else f"the {operator.kernel.name} kernel"
        raise SvmError(f"the GPU cannot take {what}", "--device", "use auto or cpu")
    work = operator.work(n_values)
    if work >= _MIN_SHARE_TO_COUNT_TOGETHER * card.MIN_JOB_WORK:
        work *= n_jobs
    if not card.takes_gpu(device, work):
        return operator
    return GpuOperator(operator.kernel, operator.data, operator.control, device)


class DeviceChoice:
    """Chooses the device for a series of small jobs on the same rows, such as streamed predictions.

    They count as one job, so "auto" moves to the GPU once they add up to enough work.
    """

    def __init__(self, operator: KernelOperator) -> None:
        self._first = operator
        self._chosen: dict[str, KernelOperator] = {}
        self._n_values = 0.0

    def operator(self, device: str, n_values: float) -> KernelOperator:
        """Return the operator for the next job, of about `n_values` kernel values."""
        self._n_values += n_values
        current = self._chosen.get(device, self._first)
        self._chosen[device] = on_device(current, device, self._n_values)
        return self._chosen[device]
