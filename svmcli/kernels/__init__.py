"""Kernels, and the operators that compute their values.

`table` lists the kernels, `operator` is what a solver sees, and `cpu` and `gpu` implement it.
Importing the package loads neither numba nor scipy.
"""

from svmcli.kernels.gamma import GAMMA_RULES
from svmcli.kernels.kernel import Kernel, KernelType, Rows
from svmcli.kernels.ranges import OutOfRange
from svmcli.kernels.table import ALIASES, KERNELS, kernel_name, make_kernel

__all__ = [
    "ALIASES",
    "GAMMA_RULES",
    "KERNELS",
    "Kernel",
    "KernelType",
    "OutOfRange",
    "Rows",
    "kernel_name",
    "make_kernel",
]
