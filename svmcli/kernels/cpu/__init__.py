"""Kernel values on the CPU, in compiled SIMD code. `operator` is the entry."""
