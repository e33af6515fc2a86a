"""The quantised ops and the layers, as a program calls them."""

import math
from fractions import Fraction

import numpy as np
import pytest

import backends
from conformance import reference
from conformance.cases.case import plain_case
from conformance.judge.verdict import Trial
from conformance.oracle import oracle_for
from conformance.run.call import Outcome
from conformance.spec.catalogue import catalogue
from conformance.spec.overrides import rules_for

U8, F32 = np.uint8, np.float32
BYTES, IMAGE, WEIGHT = np.arange(6, dtype=U8), np.ones((1, 3, 4, 4), F32), np.ones((2, 3, 3, 3), F32)
SCALES = {"x1_scale": 1, "x2_scale": 1, "out_scale": 1}
SETS = ["numpy", "numba", "opencl"]


@pytest.mark.parametrize(
    ("op", "arrays", "params", "message"),
    [
        *(
            ("quantize", [IMAGE], {"scale": bad}, "scale must be positive and finite")
            for bad in (0, -1, math.nan, 1e39, 1e-50)
        ),
        ("quantize", [IMAGE], {"scale": 1, "zero_point": -1}, "zero_point must be from 0 to 255"),
        ("quantize", [IMAGE], {"scale": 1, "zero_point": 1, "dtype": "int16"}, "zero_point must be 0"),
        ("quantize", [IMAGE], {"scale": 1, "dtype": "int32"}, "dtype must be one of"),
        ("quantize", [IMAGE], {"scale": 1, "rounding": "up"}, "rounding must be one of even, away"),
        ("quantized_add", [BYTES, BYTES], SCALES | {"x2_zero_point": 256}, "x2_zero_point must be from"),
        ("quantized_add", [BYTES, BYTES], SCALES | {"out_scale": math.inf}, "out_scale must be positive"),
        ("quantized_add", [BYTES, BYTES.view(np.int8)], SCALES, "x1 is uint8, but .* must have one dtype"),
        ("conv2d", [IMAGE, WEIGHT[:, :2]], {}, "weight has 2 input channels, but x has 3"),
        ("conv2d", [IMAGE, WEIGHT, np.ones(3, F32)], {}, r"bias must have shape \(2,\)"),
        ("conv2d", [IMAGE[..., :2], WEIGHT], {}, "output would be empty: weight is 3×3"),
        ("conv2d", [IMAGE[:0], WEIGHT], {}, "x is empty"),
        ("conv2d", [IMAGE[0], WEIGHT], {}, "x must have 4 axes"),
        ("conv2d", [IMAGE, WEIGHT], {"stride": 0}, "stride must be at least 1"),
        ("conv2d", [IMAGE, WEIGHT], {"padding": (1, 1, 1)}, "padding must have"),
        ("batch_norm", [IMAGE, np.ones(3, F32), np.ones(4, F32)], {}, r"var must have shape \(3,\)"),
        ("local_response_norm", [IMAGE], {"size": 4}, "size must be odd"),
        ("convolve_rectangle", [BYTES[None], np.ones((3, 4), np.int16)], {}, "matrix must have 3, 5, 7 or 9"),
        ("convolve_rectangle", [BYTES[None], np.ones((3, 3), F32)], {}, "matrix must be int16"),
    ],
)
def test_bad_input_gets_the_same_message_from_each_set(op, arrays, params, message):
    errors = set()
    for name in SETS:
        with pytest.raises((ValueError, TypeError), match=message) as raised:
            getattr(backends.load(name), op)(*arrays, **params)
        errors.add(repr(raised.value))
    assert len(errors) == 1


def passes(op, got, *arrays, **params):
    trial = Trial(plain_case(*arrays, **params), oracle_for(rules_for(catalogue()[op], arrays[0].dtype)))
    verdict = trial.judge(Outcome([np.array(got, trial.signature.result_dtype)]))
    return verdict.judged and not verdict.faults


@pytest.mark.parametrize(
    ("x", "scale", "accepted"),
    [(2.5, 1, {2}), (2.5000002, 1, {3}), (0.25, 0.1, {2, 3}), (0.251, 0.1, {3}), (0.29, 0.1, {3}), (99, 0.1, {255})],
)
def test_a_step_is_allowed_only_near_a_boundary_of_an_inexact_definition(x, scale, accepted):
    assert {got for got in (1, 2, 3, 4, 254, 255) if passes("quantize", [got], F32([x]), scale=scale)} == accepted


def test_the_reference_rounds_a_quantised_sum_as_fractions_do():
    x1, x2 = np.meshgrid(np.arange(0, 256, 3, U8), np.arange(0, 256, 5, U8))
    scales = {"x1_scale": 0.1, "x2_scale": 0.3, "out_scale": 0.8}
    first, second, out = (Fraction(float(F32(scale))) for scale in scales.values())
    wanted = [round((int(a) * first + int(b) * second) / out) for a, b in zip(x1.flat, x2.flat, strict=True)]
    assert reference("quantized_add", x1, x2, **scales).ravel().tolist() == wanted


def test_the_reference_of_a_convolution_survives_cancellation():
    x = F32([2.0**100, 1, -(2.0**100), 2.0**-24, 2.0**-90]).reshape(1, 5, 1, 1)
    assert reference("conv2d", x, np.ones_like(x)).item() == 1 + 2.0**-23


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("scale", [1e-45, 3e38])
def test_any_float32_scale_works(name, scale):
    x, scales = np.arange(250, 256, dtype=U8), dict.fromkeys(SCALES, scale)
    assert backends.load(name).quantized_subtract(x, U8(250), **scales).tolist() == list(range(6))


@pytest.mark.parametrize("name", SETS)
def test_optional_operands_go_by_name_and_mixed_dtypes_promote(name):
    kernels, x = backends.load(name), F32([[1, 3], [5, 9]])
    assert kernels.layer_norm(x, beta=np.float16([10, 20]), epsilon=0).tolist() == [[9, 21], [9, 21]]
    assert kernels.conv2d(IMAGE, WEIGHT.astype(np.float16), bias=np.int8([1, 2]))[0, :, 0, 0].tolist() == [28, 29]
    large = np.ones((1 << 18) + 1, np.int8)
    assert kernels.sum(kernels.add(large, F32(0.5))) == 1.5 * large.size


@pytest.mark.slow
def test_a_finding_in_a_layer_is_shrunk_and_has_a_script(project):
    project.kernels(
        """
        import backends

        def conv2d(x, weight, bias=None, padding=0):
            return backends.load("numpy").conv2d(x, weight[:, :, ::-1], bias, padding=padding)
        """
    )
    (result,) = project.results("check", "--backend", "kernels.py", "--quick", status=1)
    finding = result["findings"][0]
    assert finding["size"] == 2
    assert "AssertionError" in project.python(project.write("finding.py", finding["script"])).stderr
    project.run("replay", "results.json", status=1)


def test_bench_times_the_layers_of_a_network(project):
    project.run("bench", "-b", "numba", "--op", "local_response_norm", "--layout", "nhwc", "--json", "speed.json")
    timings = project.read("speed.json")["timings"]
    assert [timing["case"] for timing in timings] == ["AlexNet 1 NHWC 1×55×55×96", "AlexNet 2 NHWC 1×27×27×256"]
    assert all(timing["seconds"] and not timing["note"] for timing in timings)
