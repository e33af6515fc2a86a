#include <math.h>
#include <stddef.h>

#define LOOP(function) \
    void loop_##function(const float *x, float *y, size_t n) { for (size_t i = 0; i < n; i++) y[i] = function(x[i]); }

LOOP(expf) LOOP(logf) LOOP(log10f) LOOP(sinf) LOOP(tanhf) LOOP(atanf) LOOP(erff)
