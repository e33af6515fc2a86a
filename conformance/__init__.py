"""An exact-oracle test harness for array kernels."""
