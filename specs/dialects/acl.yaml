# Arm Compute Library's OpenCL kernels. Paths are in ARM-software/ComputeLibrary.
format: 1
differences:
  - ops: [quantized_conv2d]
    says: int32 sums are rescaled in fixed point, by a Q0.31 multiplier and a shift
    source: &stage ASYMM_MULT_BY_QUANT_MULTIPLIER in src/core/CL/cl_kernels/helpers_asymm.h, and src/core/utils/quantization/AsymmHelpers.cpp
    spec:
      params:
        rounding: &fixed_point {type: choice, default: fixed_point, choices: [fixed_point]}
  - ops: [requantize]
    says: requantize stands for the output stage, which is in fixed point
    source: *stage
    spec:
      params:
        dtype: {type: dtype, default: null, choices: [uint8, int8, int16]}
        rounding: *fixed_point
  - ops: [quantized_softmax]
    dtypes: [uint8, int8]
    says: a quantised softmax is computed in fixed point, with a positive beta and an output scale of 1/256
    source: src/core/CL/cl_kernels/softmax_layer_quantized.cl; the ClSoftmaxKernel.cpp of 2023 uses float32 instead
    spec:
      params:
        beta: {default: 1, positive: true, tries: [0.5, 2, 0.3]}
        rounding: *fixed_point
  - ops:
      - quantized_add
      - quantized_subtract
      - quantized_multiply
      - quantized_divide
      - quantized_maximum
      - quantized_minimum
      - quantized_squared_difference
      - quantized_prelu
    says: quantised elementwise ops add the zero point first, and then round ties to even
    source: src/core/CL/cl_kernels/common/elementwise_operation_quantized.cl, and the quantised kernel of the pixel-wise product
    spec:
      params:
        rounding: {type: choice, default: even_after_offset, choices: [even_after_offset]}
  - ops: [maximum, minimum]
    dtypes: float
    says: the maximum and the minimum of a NaN have no set result
    source: src/core/CL/cl_kernels/common/elementwise_operation.cl, which calls OpenCL's max and min
    spec:
      edge_cases:
        - {at: [nan, 1], undefined: true}
        - {at: [1, nan], undefined: true}
        - {at: [inf, nan], undefined: true}
        - {at: [nan, -inf], undefined: true}
        - {when: isnan(x1) or isnan(x2), undefined: true}
  - ops: [relu, bounded_relu, lu_bounded_relu, leaky_relu]
    says: the rectifiers of a NaN have no set result
    source: src/core/CL/cl_kernels/activation_float_helpers.h, which calls OpenCL's max and min
    spec:
      edge_cases:
        - {at: nan, undefined: true}
