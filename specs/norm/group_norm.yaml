format: 2
name: group_norm
family: norm
summary: layer_norm over each group of neighbouring channels of an image, with a gamma and a beta for each channel.
aliases: [GroupNormalization]
inputs:
  x: batch channels height? width? if layout == 'NCHW' else batch height? width? channels
  gamma: {axes: channels, optional: true, default: 1, domain: [-2, 2]}
  beta: {axes: channels, optional: true, default: 0, domain: [-2, 2]}
params:
  groups: {type: int, minimum: 1, maximum: 2147483647, tries: [2, 1, 3, 32]}
  epsilon: {default: 1e-5, minimum: 0, tries: [1e-3, 0.25, 1e-12, 0]}
  layout: {type: choice, default: NCHW, choices: [NCHW, NHWC]}
dtypes: [float]
notes: x has two to four axes. The variance divides by the size of the group.
sizes:
  group: groups
  member: channels // groups
requires:
  channels > 0 and channels % groups == 0: x has {channels} channels, which is not a positive multiple of groups
empty: defined
let:
  grouped: at(x, channels=group * size(member) + member)
  group_of_channel: channels // size(member)
  centre: at(mean(grouped, member, height, width), group=group_of_channel)
  factor: at(rsqrt(var(grouped, member, height, width) + epsilon), group=group_of_channel)
outputs:
  y:
    axes: batch channels height? width? if layout == 'NCHW' else batch height? width? channels
    reference: (x - centre) * factor * gamma + beta
bound: 1
bound_source: The last rounding, plus the errors of the root, the products and any order of summation, computed from the input.
examples:
  - {inputs: [[[1, 3, 9, 9]], [2, 4, 1, 1], [0, 0, 5, 6]], params: {groups: 2, epsilon: 3}, gives: [[-1, 2, 5, 6]]}
benchmarks:
  Stable Diffusion U-Net: {shapes: {x: [2, 320, 64, 64]}, params: {groups: 32}}
