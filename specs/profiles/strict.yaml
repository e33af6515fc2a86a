format: 1
summary: Real elementwise functions are within 1 ULP.
max_bound: 1
