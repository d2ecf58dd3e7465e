"""The benchmark's cases: a model name, random inputs, and the same computation in PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torchvision
from kernel_timer import TYPE_NAMES
from torch.nn import functional

Inputs = dict[str, torch.Tensor]
Function = Callable[..., torch.Tensor]


@dataclass
class Case:
    name: str
    model: str
    make_inputs: Callable[[], Inputs]
    peer: Function
    exact: bool = False


@dataclass
class Quantization:
    x_scale: float
    x_zero_point: int
    y_scale: float
    y_zero_point: int


# The output halves are opserve's defaults for results in [0, 1].
QUANTIZATIONS = {
    torch.uint8: Quantization(1 / 16, 128, 1 / 256, 0),
    torch.int8: Quantization(1 / 16, 0, 1 / 256, -128),
    torch.int16: Quantization(1 / 4096, 0, 1 / 32768, 0),
}

ACTIVATIONS: dict[str, Function] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "elu": functional.elu,
    "silu": functional.silu,
    "softplus": functional.softplus,
    "mish": functional.mish,
}


def random_x(shape: tuple[int, ...], dtype: torch.dtype) -> Inputs:
    if dtype.is_floating_point:
        return {"x": (3 * torch.randn(shape)).to(dtype)}
    limits = torch.iinfo(dtype)
    return {"x": torch.randint(limits.min, limits.max + 1, shape, dtype=dtype)}


def quantized(function: Function, x: torch.Tensor) -> torch.Tensor:
    q, limits = QUANTIZATIONS[x.dtype], torch.iinfo(x.dtype)
    y = function((x.float() - q.x_zero_point) * q.x_scale)
    return (torch.round(y / q.y_scale) + q.y_zero_point).clamp(limits.min, limits.max).to(x.dtype)


def unary(
    operator: str,
    function: Function,
    shape: tuple[int, ...],
    dtype: torch.dtype = torch.float32,
    axis: int | None = None,
) -> Case:
    attributes = [] if axis is None else [f"axis={axis}"]
    label = f"{operator}({attributes[0]})" if attributes else operator
    if q := QUANTIZATIONS.get(dtype):
        attributes += [f"x_scale={q.x_scale}", f"x_zero_point={q.x_zero_point}"]
        function = partial(quantized, function)
    return Case(
        f"{label} {TYPE_NAMES[dtype]} {'x'.join(map(str, shape))}",
        f"{operator}({', '.join(attributes)})",
        partial(random_x, shape, dtype),
        function,
    )


def softmax(*shape: int, dtype: torch.dtype = torch.float32, axis: int | None = None) -> Case:
    return unary("softmax", partial(torch.softmax, dim=axis or -1), shape, dtype, axis)


def map_and_boxes(channels: int, boxes: int) -> Inputs:
    """Boxes of 32 to 512 pixels a side in a 1088x800 image, and its map at a sixteenth."""
    sides = 32 + 480 * torch.rand(boxes, 2)
    corners = torch.rand(boxes, 2) * (torch.tensor([1088, 800]) - sides)
    rois = torch.cat([torch.zeros(boxes, 1), corners, corners + sides], dim=1)
    return {"x": torch.randn(1, channels, 50, 68), "rois": rois}


def roi_pool(channels: int, boxes: int) -> Case:
    return Case(
        f"roi_pool FP32 1x{channels}x50x68, {boxes} boxes",
        "roi_pool(pooled_h=7, pooled_w=7, spatial_scale=0.0625)",
        partial(map_and_boxes, channels, boxes),
        partial(torchvision.ops.roi_pool, output_size=7, spatial_scale=0.0625),
        exact=True,
    )


def gpu_cases() -> list[Case]:
    size = 256 << 20
    return [
        *(unary("sigmoid", torch.sigmoid, (size // t.itemsize,), t) for t in TYPE_NAMES),
        unary("gelu", functional.gelu, (size // 4,)),
        unary("mish", functional.mish, (size // 2,), torch.float16),
        softmax(65536, 1000),
        softmax(65536, 1001),
        softmax(65536, 1000, dtype=torch.float16),
        softmax(65536, 1000, dtype=torch.uint8),
        softmax(6553600, 10),
        softmax(2048, 32000),
        softmax(1, 151936),
        softmax(8, 21, 512, 512, axis=1),
        roi_pool(256, 1000),
        roi_pool(64, 100),
    ]


def cpu_cases() -> list[Case]:
    shape = (256, 1000)
    return [
        *(unary("sigmoid", torch.sigmoid, shape, dtype) for dtype in TYPE_NAMES),
        *(unary(name, function, shape) for name, function in ACTIVATIONS.items()),
        softmax(*shape),
        softmax(*shape, dtype=torch.uint8),
        softmax(25600, 10),
        softmax(1, 151936),
        softmax(1, 21, 128, 128, axis=1),
        roi_pool(256, 1000),
        roi_pool(64, 100),
    ]
