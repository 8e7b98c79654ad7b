"""Kernel values on an NVIDIA GPU, through CuPy. `operator` is the entry."""
