"""The layer shapes of real networks. Shapes are NCHW, without the batch."""

from typing import Any, NamedTuple

from conformance.spec.families import Shape


class Layer(NamedTuple):
    name: str
    x: Shape
    weight: Shape = ()
    params: dict[str, Any] = {}  # noqa: RUF012 (never changed)


def _resnet(stage: str, channels: int, side: int, filters: int, taps: int, stride: int = 1) -> Layer:
    name = f"ResNet-50 {stage} {taps}×{taps} {channels}→{filters}" + f"/{stride}" * (stride > 1)
    params = {"stride": stride, "padding": taps // 2}
    return Layer(name, (channels, side, side), (filters, channels, taps, taps), params)


CONVOLUTIONS = (
    _resnet("conv1", 3, 224, 64, 7, 2),
    _resnet("conv2", 64, 56, 64, 3),
    _resnet("conv2", 64, 56, 256, 1),
    _resnet("conv3", 128, 56, 128, 3, 2),
    _resnet("conv3", 512, 28, 128, 1),
    _resnet("conv4", 256, 14, 256, 3),
    _resnet("conv4", 256, 14, 1024, 1),
    _resnet("conv5", 512, 7, 512, 3),
    _resnet("conv5", 2048, 7, 512, 1),
)
CHANNEL_NORMS = (
    Layer("ResNet-50 conv1", (64, 112, 112)),
    Layer("ResNet-50 conv2", (256, 56, 56)),
    Layer("ResNet-50 conv4", (1024, 14, 14)),
)
TOKEN_NORMS = (Layer("BERT-base", (512, 768)), Layer("Llama-2-7B", (1024, 4096)))
_ALEXNET = {"size": 5, "alpha": 1e-4, "beta": 0.75, "kappa": 2.0}
LOCAL_NORMS = (Layer("AlexNet 1", (96, 55, 55), (), _ALEXNET), Layer("AlexNet 2", (256, 27, 27), (), _ALEXNET))
FILTERS = tuple(Layer(f"1080p {side}×{side}", (1080, 1920), (side, side), {"scale": 4096}) for side in (3, 5, 9))
