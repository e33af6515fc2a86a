"""PyTorch's tensors as the operands and the results of the sets."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import backends
from conformance.errors import UsageError

X = torch.linspace(-3, 3, 12).reshape(3, 4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_tensor_is_read_in_place_and_gives_an_array(dtype):
    x, kernels = X.to(getattr(torch, dtype)).T[1:], backends.load("numpy")
    array = kernels.asarray(x)
    assert (array.dtype.name, array.ctypes.data) == (dtype, x.data_ptr())
    assert kernels.astype(x, dtype="float32").tolist() == x.float().tolist()
    assert type(kernels.astype(x, dtype="float32")) is np.ndarray
    back = backends.load("numpy", arrays="torch").astype(x.float(), x.dtype)
    assert (back.dtype, back.float().tolist()) == (x.dtype, x.float().tolist())


@pytest.mark.parametrize("name", ["numpy", "numba", "opencl"])
def test_tensors_in_give_tensors_out(name):
    kernels, x = backends.load(name, arrays="torch"), X.bfloat16()
    assert torch.equal(kernels.add(x, 1), x + 1)
    out = torch.zeros(4, 3, dtype=torch.bfloat16).T
    assert kernels.add(x, x, out=out) is out
    assert torch.equal(out, x + x)
    assert torch.equal(kernels.to_torch(kernels.add(kernels.asarray(x), x)), x + x)


def test_several_results_and_lone_numbers():
    kernels = backends.load("numpy", arrays="torch")
    quotient, rest = kernels.divmod(X, 2)
    assert torch.equal(quotient, X // 2)
    assert kernels.divmod(X, 4, out=(quotient, rest))[1] is rest
    assert torch.equal(rest, X % 4)
    assert torch.equal(kernels.max(X.bfloat16()), X.bfloat16().max())
    assert kernels.exp(X[:0]).shape == (0, 4)


def test_autograd_notices_a_write_to_a_tensor_that_it_saved():
    weight, x = torch.ones(3, 4, requires_grad=True), X.clone()
    loss = (weight * x).sum()
    backends.load("numpy", arrays="torch").exp(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("tensor", "message"),
    [(X.clone().requires_grad_(), "requires grad"), (X.to("meta"), "is on meta"), (X.to_sparse(), "to_dense")],
)
def test_a_tensor_that_cannot_be_used_says_what_to_do(tensor, message):
    with pytest.raises((ValueError, TypeError), match=f"the tensor.*{message}"):
        backends.load("numpy").exp(tensor)
    with pytest.raises((ValueError, TypeError), match=f"out.*{message}"):
        backends.load("numpy", arrays="torch").exp(X, out=tensor)


def test_pytorch_is_imported_only_when_asked_for():
    with pytest.raises(UsageError, match="torch"):
        backends.load("numpy", arrays="pytorch")
    code = "import sys, backends; backends.load('numpy').exp([1.0]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
