"""Threads, memory, time limits, compilation and logging."""
