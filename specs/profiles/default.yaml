format: 1
summary: Each spec's own bounds, which are OpenCL's full-profile limits where it has them.
