"""Small floats, scales for each channel and the block formats, where the conformance check does not reach."""

import numpy as np
import pytest

import backends
from conformance import assert_conforms, reference
from conformance.cases.generate import generate
from conformance.oracle import oracle_for
from conformance.protocol import Support
from conformance.spec.catalogue import catalogue
from conformance.spec.dtypes import BFLOAT16, DTYPES, E2M1, E4M3, E5M2, FLOAT32, SMALL_FLOATS, bits_of, dtypes_named
from conformance.spec.overrides import rules_for

SETS = ("numpy", "numba", "opencl")


def ones(dtype, *shape):
    return np.ones(shape, dtype)


def quick_cases(op, dtype):
    rules = rules_for(catalogue()[op], DTYPES[dtype])
    return rules, generate(rules, Support(frozenset([rules.dtype]), frozenset(rules.spec.parameters)), 0, True)


@pytest.mark.parametrize("group", ["float", "real", "all", "half"])
def test_the_released_groups_have_no_small_floats(group):
    assert not set(dtypes_named(group)) & set(SMALL_FLOATS)


def test_an_astype_that_knows_no_small_floats_still_passes():
    def astype(x, dtype):
        assert x.dtype not in SMALL_FLOATS
        assert dtype not in SMALL_FLOATS
        return x.astype(dtype)

    assert_conforms(astype, "astype", "float16", quick=True)


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_every_code_is_tried_and_no_other_byte(dtype):
    _, cases = quick_cases("to_small_float", dtype.name)
    tried = np.concatenate([bits_of(case.operands[0].drawn).ravel() for case in cases])
    assert np.unique(tried).tolist() == list(range(16 if dtype == E2M1 else 256))


@pytest.mark.parametrize("name", SETS[1:])
@pytest.mark.parametrize("dtype", [E4M3, *(pytest.param(x, marks=pytest.mark.slow) for x in (E5M2, E2M1))], ids=str)
def test_astype_rounds_a_float64_once_and_does_not_saturate(name, dtype):
    ties = np.array([1.0625, 1.125, 1.25, 2.0**-10, 2.0**-17, 0.25, 464, 61440, 7])
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [np.inf, -0.0]])
    wanted = reference("to_small_float", x, dtype, saturate=False)
    assert bits_of(backends.load(name).astype(x, dtype)).tolist() == bits_of(wanted).tolist()


@pytest.mark.parametrize("name", [SETS[0], *(pytest.param(x, marks=pytest.mark.slow) for x in SETS[1:])])
def test_other_ops_read_small_floats_as_wider_ones(name):
    kernels, x = backends.load(name), np.array([[448, 2.0**-9]], E4M3)
    product = kernels.matmul(x, x.T)
    assert (product.dtype, product.item()) == (FLOAT32, 448 * 448)
    assert kernels.matmul(ones(BFLOAT16, 3, 2), x.T).dtype == BFLOAT16
    assert kernels.scaled_matmul(x, ones(E5M2, 2, 1), 0.5, [2]).tolist() == [[448 + 2.0**-9]]
    assert kernels.add(x, 0.25).tolist() == [[448.25, 0.25 + 2.0**-9]]
    assert kernels.negative(x, out=ones(E4M3, 1, 2)).tolist() == [[-448, -(2.0**-9)]]


BAD_CALLS = {
    "x has 40 elements": ("ggml_quantize", ones("f4", 2, 40), "q8_0"),
    "x has 31 elements": ("mx_quantize", ones("f4", 31), "e2m1"),
    "x has 96 elements .* groups of 64": ("affine_quantize", ones("f4", 96)),
    "packed has 34 bytes .* blocks of 18": ("ggml_dequantize", ones("u1", 34), "q4_0"),
    "packed has 48 elements": ("mx_dequantize", ones("u1", 24), ones("u1", 1), "e2m1"),
    "scales has 1 in a row": ("mx_dequantize", ones("u1", 32), ones("u1", 1), "e2m1"),
    "packed has 9 words": ("affine_dequantize", ones("u4", 9), ones("f4", 1), ones("f4", 1)),
    "packed has 18 bytes .* 64 elements of x": ("ggml_matmul", ones("f4", 64), ones("u1", 3, 18), "q4_0"),
    "scales has 2 in a row": ("mx_matmul", ones("f4", 32), ones("u1", 3, 32), ones("u1", 3, 2), "e4m3"),
    "packed has 4 words": ("affine_matmul", ones("f4", 64), ones("u4", 1, 4), ones("f4", 1, 1), ones("f4", 1, 1)),
    "format must be one of": ("ggml_quantize", ones("f4", 32), "q5_0"),
    "x1_scale has one scale for each row": ("scaled_matmul", ones(E4M3, 2, 2), ones(E4M3, 2, 2), ones("f4", 2)),
    "scale must have shape": ("quantize_per_channel", ones("f4", 2, 3), ones("f4", 2)),
}


@pytest.mark.parametrize("name", SETS)
def test_a_bad_call_names_its_argument(name):
    kernels = backends.load(name)
    for message, (op, *arguments) in BAD_CALLS.items():
        with pytest.raises(ValueError, match=message):
            getattr(kernels, op)(*arguments)
    with pytest.raises(ValueError, match="bits must be one of"):
        kernels.affine_quantize(ones("f4", 64), bits=7)
    with pytest.raises(TypeError, match="packed must be uint8"):
        kernels.mx_matmul(ones("f4", 32), ones(E4M3, 1, 32), ones("u1", 1, 1), "e4m3")


@pytest.mark.slow
@pytest.mark.parametrize(
    "op", [*(spec.name for spec in catalogue().select(["blocks"])), "quantize_per_channel", "scaled_matmul"]
)
def test_most_results_are_finite_and_judged(op):
    """Random bytes would make scales that are NaN or overflow, and a pass would then say little."""
    rules, cases = quick_cases(op, catalogue()[op].supported[0].name)
    oracle, shares = oracle_for(rules), []
    with np.errstate(all="ignore"):
        for case in cases:
            if (signature := case.signature(rules.spec)) and 0 not in signature.shape:
                first = oracle.expect(case.inputs(signature), signature)[0]
                shares.append(np.mean(~first.undefined & np.isfinite(first.wanted.astype(np.float64))))
    assert np.mean(shares) > 0.75


def test_a_mistake_in_the_usual_values_is_named(project):
    project.write(
        "ops/twice.yaml",
        "format: 2\nname: twice\ndtypes: [uint8]\ninputs: {x: {axes: n, usually: 9 * randon}}\n"
        "outputs: {y: {axes: n, reference: 2 * x}}\n",
    )
    with pytest.raises(Exception, match=r"usually.*randon"):
        assert_conforms(lambda x: 2 * x, "twice", "uint8", specs=project.folder / "ops")
