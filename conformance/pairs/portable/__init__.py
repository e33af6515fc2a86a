"""Builds and runs one case. A finding's script is made of these modules, so they need only PyTorch."""
