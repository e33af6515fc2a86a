format: 2
name: conv2d
family: convolution
summary: A direct two-dimensional convolution, with zero padding and no flip of the weight.
aliases: [conv]
inputs:
  x: batch input_channels height width if layout == 'NCHW' else batch height width input_channels
  weight: filters input_channels down across if layout == 'NCHW' else filters down across input_channels
  bias: {axes: filters, optional: true, default: 0}
params:
  stride: {type: ints, length: 2, default: 1, minimum: 1, maximum: 32768, tries: [2, [1, 3], [5, 2]], note: "One number, or (H, W)."}
  padding: {type: ints, length: 4, default: 0, minimum: 0, maximum: 32768, tries: [1, [4, 3], [1, 0, 2, 3]], note: "One number, (H, W), or (top, bottom, left, right)."}
  layout: {type: choice, default: NCHW, choices: [NCHW, NHWC], note: The weight is OIHW or OHWI to match.}
dtypes: [float]
sizes:
  rows: (height + padding[0] + padding[1] - down) // stride[0] + 1
  columns: (width + padding[2] + padding[3] - across) // stride[1] + 1
requires:
  batch * input_channels * height * width > 0: x is empty
  filters * down * across > 0: weight is empty
  rows > 0 and columns > 0: "the output would be empty: weight is {down}×{across}, which is larger than x ({height}×{width}) with its padding"
let:
  windows: at(x, height=rows * stride[0] + down - padding[0], width=columns * stride[1] + across - padding[2], outside=0)
outputs:
  y:
    axes: batch filters rows columns if layout == 'NCHW' else batch rows columns filters
    reference: sum(windows * weight, input_channels, down, across) + bias
bound: exact
bound_source: One final rounding, plus the errors of the products and of any order of accumulation, computed from the input.
examples:
  - {inputs: [[[[[1, 2, 3]]]], [[[[10, 1]]]], [100]], params: {padding: [0, 0, 1, 0]}, gives: [[[[101, 112, 123]]]], dtypes: float}
benchmarks:
  ResNet-50 conv1 7×7 3→64/2: {shapes: {x: [1, 3, 224, 224], weight: [64, 3, 7, 7]}, params: {stride: 2, padding: 3}}
  ResNet-50 conv2 3×3 64→64: {shapes: {x: [1, 64, 56, 56], weight: [64, 64, 3, 3]}, params: {stride: 1, padding: 1}}
  ResNet-50 conv2 1×1 64→256: {shapes: {x: [1, 64, 56, 56], weight: [256, 64, 1, 1]}, params: {stride: 1, padding: 0}}
  ResNet-50 conv3 3×3 128→128/2: {shapes: {x: [1, 128, 56, 56], weight: [128, 128, 3, 3]}, params: {stride: 2, padding: 1}}
  ResNet-50 conv3 1×1 512→128: {shapes: {x: [1, 512, 28, 28], weight: [128, 512, 1, 1]}, params: {stride: 1, padding: 0}}
  ResNet-50 conv4 3×3 256→256: {shapes: {x: [1, 256, 14, 14], weight: [256, 256, 3, 3]}, params: {stride: 1, padding: 1}}
  ResNet-50 conv4 1×1 256→1024: {shapes: {x: [1, 256, 14, 14], weight: [1024, 256, 1, 1]}, params: {stride: 1, padding: 0}}
  ResNet-50 conv5 3×3 512→512: {shapes: {x: [1, 512, 7, 7], weight: [512, 512, 3, 3]}, params: {stride: 1, padding: 1}}
  ResNet-50 conv5 1×1 2048→512: {shapes: {x: [1, 2048, 7, 7], weight: [512, 2048, 1, 1]}, params: {stride: 1, padding: 0}}
