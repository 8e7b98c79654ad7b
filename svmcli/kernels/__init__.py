"""Kernels, and blocks of their values. Importing this loads neither numba nor scipy."""

from svmcli.kernels.gamma import GAMMA_RULES
from svmcli.kernels.kernel import Kernel, KernelType, Rows
from svmcli.kernels.table import ALIASES, KERNELS, kernel_name, make_kernel

__all__ = [
    "ALIASES",
    "GAMMA_RULES",
    "KERNELS",
    "Kernel",
    "KernelType",
    "Rows",
    "kernel_name",
    "make_kernel",
]
