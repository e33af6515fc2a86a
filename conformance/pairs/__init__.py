"""Checks a kernel against the PyTorch function or module that is its spec. docs/references.md describes it."""
