"""Runs kernels on cases, in processes that may crash."""
