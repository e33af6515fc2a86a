format: 1
name: clip
summary: x limited to the range from min to max.
aliases: [clamp]
inputs:
  - x
  - {name: min, domain: [-8, 1]}
  - {name: max, domain: [1, 8]}
dtypes: [real]
reference: minimum(maximum(x, min), max)
bound: exact
bound_source: The result is exact, or correctly rounded as IEEE 754 requires.
edge_cases:
  - {at: [nan, 0, 1], gives: nan, dtypes: float}
  - {at: [0, nan, 1], gives: nan, dtypes: float}
  - {at: [0, 0, nan], gives: nan, dtypes: float}
  - {at: [inf, 0, 1], gives: 1, dtypes: float}
  - {when: "min > max", undefined: true, note: the Array API leaves this open}
  - {when: "min == 0 or max == 0", any_sign: real, dtypes: float}
