"""How NumPy spells each op. It is source, so that a finding's script can call NumPy just as the set does.

An op that is not here is the helper of its name, or else NumPy's function of its name.
"""

_SCANS = {"cumsum": "add", "cumprod": "multiply", "cummin": "minimum", "cummax": "maximum", "logcumsumexp": "logaddexp"}
_QUANTIZED = {
    **{op: f"np.{op}" for op in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "pow")},
    **{op: f"np.{op}" for op in ("abs", "negative", "exp", "log", "sqrt", "sin", "ceil")},
    "squared_difference": "lambda x1, x2: np.square(x1 - x2)",
    "prelu": "lambda x1, x2: np.where(x1 < 0, x1 * x2, x1)",
    "rsqrt": "lambda x: 1 / np.sqrt(x)",
    "log_softmax": "lambda x: scipy.special.log_softmax(x * q.get('beta', 1), q.get('axis', -1))",
}
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
ACTIVATIONS = {
    "identity": "lambda x: x",
    "relu": "lambda x: np.maximum(x, 0)",
    "bounded_relu": "lambda x, upper=6: np.clip(x, 0, upper)",
    "lu_bounded_relu": "lambda x, upper=6, lower=0: np.clip(x, lower, upper)",
    "leaky_relu": "lambda x, alpha=0.01: np.where(x < 0, alpha * x, x)",
    "prelu": "lambda x, slope: np.where(x < 0, x * slope, x)",
    "scaled_tanh": "lambda x, a=1, b=1: a * np.tanh(b * x)",
    "soft_relu": "lambda x: np.logaddexp(x, 0)",
    "elu": "lambda x, alpha=1: np.where(x < 0, alpha * np.expm1(x), x)",
    "linear": "lambda x, a=1, b=0: a * x + b",
    "hard_swish": "lambda x: x * (np.clip(x + 3, 0, 6) / 6)",
    "gelu": "lambda x: x * normal_tail(-x.astype(np.float64))",
    "gelu_tanh": "lambda x: x * logistic((8 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x))",
    "silu": "lambda x: x * logistic(x)",
}
_BEFORE_ACTIVATION = {
    **{op: f"np.{op}" for op in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "pow")},
    "squared_difference": "lambda x1, x2: np.square(x1 - x2)",
    "prelu": ACTIVATIONS["prelu"],
}
_AFTER_OP = {
    **{name: call for name, call in ACTIVATIONS.items() if name not in ("prelu", "gelu_tanh")},
    **{name: f"lambda x: np.{name}(x)" for name in ("abs", "square", "sqrt")},
    "sigmoid": "lambda x: logistic(x)",
}


def _table(calls: dict[str, str]) -> str:
    return "{\n" + "".join(f"    {name!r}: {call},\n" for name, call in calls.items()) + "}"


CALLS = {
    "astype": "lambda x, dtype: "
    "(x.real if x.dtype.kind == 'c' and np.dtype(dtype).kind not in 'bc' else x).astype(dtype)",
    "round": "lambda x: x if x.dtype.kind in 'biu' else np.rint(x)",
    # NumPy takes bools as int8 in these two.
    "conj": "lambda x: x if x.dtype == bool else np.conj(x)",
    "divmod": "lambda x1, x2: (x1 & x2, x1 & x2 & False) if x1.dtype == bool else np.divmod(x1, x2)",
    "rsqrt": "lambda x: np.reciprocal(np.sqrt(x))",
    # NumPy gives 1 for an infinity beside a NaN.
    "sign": "lambda x: x if x.dtype == bool else "
    "np.where(np.isnan(x), complex(np.nan, np.nan), np.sign(x)) if x.dtype.kind == 'c' else np.sign(x)",
    "square": "lambda x: x if x.dtype == bool else np.square(x)",
    "squared_difference": "lambda x1, x2: np.square(np.subtract(x1, x2))",
    "sigmoid": "scipy.special.expit",
    **{op: f"scipy.special.{op}" for op in ("erf", "erfc", "erfinv", "logsumexp")},
    **{op: f"lambda x, axis=-1, beta=1.0: scipy.special.{op}(x * beta, axis)" for op in ("softmax", "log_softmax")},
    **{op: f"lambda x, **params: scan(np.{step}, x, **params)" for op, step in _SCANS.items()},
    **ACTIVATIONS,
    "binary_activation": "lambda x1, x2, operation='add', activation='relu', **numbers: "
    f"with_numbers({_table(_AFTER_OP)}[activation], {_table(_BEFORE_ACTIVATION)}[operation](x1, x2), numbers)",
    "dequantize": "lambda x, scale, zero_point=0: (x.astype(np.float32) - zero_point) * scale",
    **{f"quantized_{op}": f"lambda *arrays, **q: np.{op}(*real_values(arrays, q))" for op in _COMPARISONS},
    **{f"quantized_{op}": f"lambda *arrays, **q: on_real_values({call}, arrays, q)" for op, call in _QUANTIZED.items()},
    "gradient_magnitude_phase": "lambda gx, gy, norm='l2', angles='signed': "
    "(gradient_magnitude(gx, gy, norm), gradient_phase(gx, gy, angles))",
}
