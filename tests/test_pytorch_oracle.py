"""The PyTorch front end: PyTorch's own results lie in its enclosures, which are narrow, on either kind of array."""

import pytest
import torch
import torch.nn.functional as F

from conformance.oracle.pytorch import device_array, folds, interpreter, moves, parts, pointwise, pooling, products
from conformance.oracle.pytorch.step import Allowance

torch.set_num_threads(1)


def written_through_views(x, w):
    y = x.exp() + 1
    y[:, 1:3].mul_(y[:, :2].clone()).add_(1)
    y.transpose(0, 1)[0] = 0.1
    return y


def routed(x, w):
    weights, experts = x.flatten(1).softmax(1).topk(2)
    return (w.flatten(1).repeat(100, 1)[experts] * weights[..., None]).sum(1)


FUNCTIONS = {
    "activations": lambda x, w: F.mish(x) + F.gelu(x) * F.selu(x) - F.hardswish(x) / (2 + F.softplus(x)),
    "convolution": lambda x, w: F.group_norm(F.conv2d(x, w, w[:, 0, 0, 0], padding=1), 2).relu(),
    "transposed": lambda x, w: F.conv_transpose2d(x, w, stride=2),
    "pools": lambda x, w: F.avg_pool2d(F.max_pool2d(x.tanh(), 3, 2, 1, ceil_mode=True), 2, padding=1),
    "norms": lambda x, w: F.layer_norm(F.batch_norm(x, None, None, training=True), [8]) + F.normalize(x),
    "scans": lambda x, w: x.cumsum(2) + x.cumprod(3) + x.logcumsumexp(1) + x.prod(0) + x.logsumexp(0),
    "extremes": lambda x, w: x.sin().amax((1, 2)) + (x * 3).min(1).values.sort().values.mean(1),
    "attention": lambda x, w: F.scaled_dot_product_attention(x, x.flip(1), x, is_causal=True),
    "moves": lambda x, w: F.pad(torch.cat([x, x * 3], 1).roll(1, 2), [1, 2], value=0.5).tril().flip(0),
    "loss": lambda x, w: F.cross_entropy(x.flatten(1), torch.tensor([3, -100, 77]), label_smoothing=0.1),
    "views": written_through_views,
    "routing": routed,
}


def with_gradients(function, dtype):
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator) for shape in ((3, 4, 6, 8), (4, 4, 3, 3))]
    inputs = [x.to(dtype).requires_grad_() for x in inputs]

    def run():
        y = function(*inputs)
        upstream = torch.arange(y.numel()).remainder(7).sub(2).to(dtype).view(y.shape)
        return [y, *(x for x in torch.autograd.grad(y, inputs, upstream, allow_unused=True) if x is not None)]

    return run


def enclosed(function):
    run, reader = with_gradients(function, torch.float32), interpreter.Interpreter(Allowance("ml"))
    with reader.running():
        results = run()
    return [
        [parts.full(part, x) for part in (x.value, x.radius, x.undefined)] for x in map(reader.shadows.read, results)
    ]


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_an_enclosure_holds_pytorchs_result_and_is_narrow(function):
    rounded, wide = (with_gradients(function, dtype)() for dtype in (torch.float32, torch.float64))
    for (value, radius, undefined), y, true in zip(enclosed(function), rounded, wide, strict=True):
        assert not undefined.any()
        assert ((y - value).abs() <= radius).all()
        # Constants that the reference rounds to float32 keep the two from agreeing to float64's last bits.
        torch.testing.assert_close(value, true.detach(), rtol=1e-7, atol=1e-7)
        assert radius.median() < 2e-3 * value.abs().mean()


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_device_arrays_in_pieces_give_what_numpy_does(function, monkeypatch):
    in_numpy = enclosed(function)
    for module in (folds, interpreter, moves, parts, pointwise, pooling, products):
        monkeypatch.setattr(module, "from_tensor", device_array.DeviceArray)
    monkeypatch.setattr(parts, "_PIECE", 200)
    torch.testing.assert_close(enclosed(function), in_numpy, rtol=1e-6, atol=1e-12)
