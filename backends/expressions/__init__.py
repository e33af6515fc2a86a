"""Each op as an expression over traced values. The Numba set compiles it to SIMD lanes, and OpenCL's to C."""
