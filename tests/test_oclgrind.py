"""The OpenCL kernels on Oclgrind's simulated device, which reports races and stray accesses."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.oclgrind

# The arrays have no guard bands, so that any stray access leaves its buffer.
WORK = """
import numpy as np
import backends
from conformance.spec.catalogue import catalogue

cl, numpy = backends.load("opencl"), backends.load("numpy")
assert "Oclgrind" in cl.describe()["device"]
cl.device.allocate = lambda size: __import__("pyopencl").Buffer(cl.queue.context, 1, size)
random = np.random.default_rng(0)


def check(op, *arrays, **params):
    got, wanted = (np.array(getattr(own, op)(*arrays, **params), complex) for own in (cl, numpy))
    np.testing.assert_allclose(got, wanted, rtol=1e-2, err_msg=op)


def values(dtype, *shape):
    return random.integers(1, 4, shape).astype(dtype)


for spec in catalogue():
    if spec.elementwise and len(spec.defaults) == len(spec.parameters):
        dtype = np.float32 if np.dtype("float32") in spec.supported else spec.supported[-1]
        getattr(cl, spec.name)(*(values(x.dtype or dtype, 19) for x in spec.inputs))
for dtype in ("int8", "float16", "float32", "complex128"):
    x = values(dtype, 37, 48)
    for other in (x, x[::-1, ::-1], values(dtype, 48, 37).T, x[0], x[:, :1], x[0, 0]):
        check("add", x, other)
    check("add", x.ravel()[1:], x.ravel()[:-1])
    check("negative", values(dtype, 2, 3, 2, 5).transpose(2, 0, 3, 1)[:, :, ::2])
for op in ("sum", "argmax", "var", "cumsum", "cummin", "softmax"):
    for shape, axis in (((4099,), 0), ((3, 301), 1), ((130, 33), 0), ((5, 3), 1), ((2, 70, 3), 1)):
        check(op, values("float32", *shape), axis=axis)
check("cumsum", values("int8", 33_001)[::-1], reverse=True, inclusive=False)
check("sum", values("float32", 0, 3), axis=0)
check("quantized_add", *[values("uint8", 5, 7)] * 2, x1_scale=1, x2_scale=2, out_scale=1)
for taps, stride in ((1, 1), (3, 1), (2, 2)):
    for layout, order in (("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1))):
        x, weight = (values("float32", *shape).transpose(order).copy() for shape in ((2, 5, 6, 7), (9, 5, taps, taps)))
        check("conv2d", x, weight, values("float32", 9), stride=stride, padding=taps // 2, layout=layout)
check("layer_norm", values("float32", 3, 70), values("float32", 70))
check("batch_norm", values("float32", 2, 3, 5), values("float32", 3), values("float32", 3))
check("local_response_norm", values("float32", 2, 3, 4, 5), region="in_map_2d")
check("convolve_rectangle", values("uint8", 4, 19), values("int16", 5, 3), scale=2)
"""
RACY = """
import numpy as np, pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(False))
program = cl.Program(queue.context, "kernel void k(global int *x) { x[0] = get_global_id(0); x[9] = 1; }").build()
program.k(queue, (4,), None, cl.Buffer(queue.context, 1, 4)).wait()
"""


def complaints(project, code, **environment):
    project.write("vendors/oclgrind.icd", str(next(Path("/usr/lib").rglob("liboclgrind-rt-icd.so"))))
    log = project.folder / "oclgrind.log"
    environment |= {
        "OCL_ICD_VENDORS": str(project.folder / "vendors"),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_LOG": str(log),
        # Inlining a function that returns a struct leaves an LLVM intrinsic that Oclgrind lacks.
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable -Dalways_inline=noinline",
    }
    environment["CONFORMANCE_CACHE_DIR"] = str(project.folder)
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True)
    return log.read_text()


def test_oclgrind_sees_a_planted_race_and_overrun(project):
    log = complaints(project, RACY)
    assert "data race" in log
    assert "Invalid write" in log


@pytest.mark.parametrize("style", ["gpu", "cpu"])
def test_our_kernels_have_neither(project, style):
    assert complaints(project, WORK, CONFORMANCE_OPENCL_STYLE=style) == ""
