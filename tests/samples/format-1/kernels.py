import numpy as np

CONFORMANCE = {"dtypes": ["float32"]}


def expm1(x):
    return np.exp(x) - 1


def sqrt(x):
    return np.sqrt(x)
