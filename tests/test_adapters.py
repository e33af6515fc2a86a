"""Each adapter against its real library."""

import importlib.util

import numpy as np
import pytest

from conformance.protocol import load_backend

PEERS = [pytest.param(name, marks=pytest.mark.peers) for name in ("torch", "jax", "mlx", "onnxruntime")]
ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("torch:cuda", "cupy")]
ADAPTERS = ["array-api:array_api_strict", *PEERS, *ON_GPU]


@pytest.mark.parametrize("name", ADAPTERS)
def test_ops_that_every_library_gets_right_pass(project, name):
    results = project.results(
        "check", "--backend", name, "--op", "subtract,less,cumsum,argmax", "--dtype", "int32", "--quick", "--jobs", "1"
    )
    assert [result["status"] for result in results] == ["pass"] * 4
    assert (
        ("stepped" in results[0]["layouts_copied"])
        == (name in ("jax", "onnxruntime"))
        != ("stepped" in results[0]["layouts"])
    )


@pytest.mark.parametrize(
    "name", [own for own in ADAPTERS if getattr(own, "values", [own])[0] not in ("jax", "onnxruntime")]
)
def test_a_view_keeps_its_strides(name):
    adapter = load_backend(name)
    view = adapter.as_strided(adapter.asarray(np.arange(20, dtype=np.float32)), (2, 3), (1, 4), 5)
    assert adapter.to_numpy(view).tolist() == [[5, 9, 13], [6, 10, 14]]


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "op", "rule"),
    [("mlx", "sin", "zero-sign"), ("torch", "sign", "special-value"), ("jax", "expm1", "accuracy")],
)
def test_a_real_deviation_has_a_script_that_needs_no_harness(project, name, op, rule):
    (result,) = project.results("check", "--backend", name, "--op", op, "--dtype", "float32", status=1)
    script = next(finding["script"] for finding in result["findings"] if finding["rule"] == rule)
    assert "conformance" not in script
    assert "AssertionError" in project.python(project.write("finding.py", script)).stderr


@pytest.mark.skipif(bool(importlib.util.find_spec("cupy")), reason="CuPy is installed")
def test_a_missing_library_says_how_to_get_it(project):
    assert "pip install 'kernel-conformance[cupy]'" in project.run("check", "--backend", "cupy", status=2)


@pytest.mark.gpu
def test_the_triton_example_passes_and_a_masking_bug_in_it_is_caught(project, root):
    example = root / "examples/triton_kernels.py"
    project.run("check", "--backend", example)
    for mask, rule in (("i <= n", "out-of-bounds"), ("i < n - 1", "unwritten")):
        project.write("masked.py", example.read_text().replace("i < n", mask))
        (result,) = project.results("check", "--backend", "masked.py", "--dtype", "float32", status=1)
        assert rule in [covered["rule"] for finding in result["findings"] for covered in finding["covers"]]


@pytest.mark.gpu
def test_a_poisoned_cuda_context_spoils_no_other_result(project):
    text = "import torch\nCONFORMANCE = {'arrays': 'torch:cuda', 'dtypes': 'float32'}\ndef negative(x): return -x\n"
    project.write(
        "kernels.py", text + "def abs(x): return x.abs() if x.dim() else x.reshape(1)[torch.tensor([9], device='cuda')]"
    )
    results = project.results("check", "--backend", "kernels.py", "--quick", "--jobs", "1", status=1)
    assert [result["status"] for result in results] == ["crash", "pass"]


@pytest.mark.parametrize("name", ADAPTERS)
def test_matmul_passes(project, name):
    (result,) = project.results("check", "--backend", name, "--op", "matmul", "--dtype", "float32", "--quick")
    assert (result["status"], result["cases"] > 30) == ("pass", True)


@pytest.mark.gpu
@pytest.mark.parametrize("kernel", ["FLASH", "CUDNN", "EFFICIENT"])
def test_pytorchs_fused_attention_passes_on_finite_inputs(project, root, kernel):
    arguments = ("--backend", root / "examples/sdpa_kernels.py", "--dtype", "half", "--timeout", "60")
    is_cudnn = kernel == "CUDNN"
    results = project.results("check", *arguments, status=int(is_cudnn), SDPA_BACKEND=f"{kernel}_ATTENTION")
    assert [result["cases"] > 500 for result in results] == [True, True]
    # cuDNN flushes subnormal terms to zero, and now and then raises over the strides of its own output.
    for finding in (finding for result in results for finding in result["findings"]):
        assert "output_names::O" in finding["message"] or abs(float(finding["wanted"].split()[0])) < 2**-120


@pytest.mark.peers
@pytest.mark.parametrize("name", ["mlx:tpu", "onnxruntime:CUDAExecutionProvider"])
def test_an_option_that_cannot_be_honoured_is_refused(project, name):
    assert name.partition(":")[2] in project.run("check", "--backend", name, "--op", "abs", status=2)


@pytest.mark.peers
@pytest.mark.parametrize(
    ("name", "op", "dtype"),
    [
        ("torch", "soft_relu", "float64"),
        ("jax", "atan2", "float64"),
        ("mlx", "softmax", "float16"),
        ("onnxruntime", "elu", "float32"),
        ("onnxruntime", "layer_norm", "float64"),
    ],
)
def test_documented_behaviour_is_no_finding(project, name, op, dtype):
    assert project.results("check", "--backend", name, "--op", op, "--dtype", dtype, "--quick")[0]["status"] == "pass"
