"""The calls that a kernel is tried on."""
