"""Runs a kernel on every input, or searches for its worst one where there are too many."""
