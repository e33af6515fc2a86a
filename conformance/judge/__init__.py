"""Compares what a kernel did with what the oracle expects."""
