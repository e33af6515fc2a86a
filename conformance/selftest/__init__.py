"""Measures the harness itself, on kernels with planted faults and on correct ones."""
