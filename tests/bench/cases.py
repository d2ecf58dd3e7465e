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
    peer: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]
    exact: bool = False
    tolerance: float = 2e-6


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

VALUE_TYPES = (torch.float32, torch.float16, torch.bfloat16, *QUANTIZATIONS)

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


def roi_align(ratio: int) -> Case:
    return Case(
        f"roi_align(sampling_ratio={ratio}) FP32 1x256x50x68, 1000 boxes",
        "roi_align(pooled_h=7, pooled_w=7, spatial_scale=0.0625, aligned=true, "
        f"sampling_ratio={ratio})",
        partial(map_and_boxes, 256, 1000),
        partial(
            torchvision.ops.roi_align,
            output_size=7,
            spatial_scale=0.0625,
            sampling_ratio=ratio,
            aligned=True,
        ),
        tolerance=1e-3,
    )


def chain(
    model: str,
    shape: tuple[int, ...],
    peer: Callable[[torch.Tensor], torch.Tensor | tuple[torch.Tensor, ...]],
) -> Case:
    name = f"{model} FP32 {'x'.join(map(str, shape))}".replace("|", "\\|")
    return Case(name, model, partial(random_x, shape, torch.float32), peer)


def softmax_top_k(rows: int, length: int, k: int) -> Case:
    return chain(f"softmax | top_k(k={k})", (rows, length), lambda x: x.softmax(-1).topk(k))


def resize_argmax(images: int) -> Case:
    return chain(
        "resize(height=520, width=520) | argmax(axis=1)",
        (images, 21, 65, 65),
        lambda x: functional.interpolate(x, (520, 520), mode="bilinear").argmax(1),
    )


def nms(count: int) -> Case:
    return Case(
        f"nms, {count} boxes",
        "nms(iou_threshold=0.5)",
        lambda: {
            "boxes": map_and_boxes(1, count)["rois"][:, 1:].contiguous(),
            "scores": torch.randperm(count) / count,
        },
        partial(torchvision.ops.nms, iou_threshold=0.5),
        exact=True,
    )


def yolo_head(images: int) -> Inputs:
    """About one anchor in twelve has a score over 0.25."""
    boxes = torch.cat(
        [640 * torch.rand(images, 2, 8400), 20 + 200 * torch.rand(images, 2, 8400)], 1
    )
    scores = torch.sigmoid(torch.randn(images, 80, 8400) - 4.2)
    return {"x": torch.cat([boxes, scores], 1)}


def detect_in_torch(x: torch.Tensor) -> torch.Tensor:
    rows = []
    for image, head in enumerate(x):
        scores, classes = head[4:].max(0)
        passed = scores > 0.25
        boxes = torchvision.ops.box_convert(head[:4].T[passed], "cxcywh", "xyxy")
        scores, classes = scores[passed], classes[passed]
        kept = torchvision.ops.batched_nms(boxes, scores, classes, 0.45)[:300]
        columns = [torch.full_like(scores, image), *boxes.T, scores, classes.float()]
        rows.append(torch.stack(columns, 1)[kept])
    return torch.cat(rows)


def detect(images: int) -> Case:
    model = "detect(head=yolov8, score_threshold=0.25, iou_threshold=0.45)"
    return Case(f"detect FP32 {images}x84x8400", model, partial(yolo_head, images), detect_in_torch)


def gpu_cases() -> list[Case]:
    size = 256 << 20
    return [
        *(unary("sigmoid", torch.sigmoid, (size // t.itemsize,), t) for t in VALUE_TYPES),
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
        roi_align(2),
        roi_align(0),
        softmax_top_k(65536, 1000, 5),
        softmax_top_k(64, 151936, 50),
        chain("top_k(k=1000)", (64, 32000), lambda x: x.topk(1000)),
        chain(
            "softmax(axis=1) | argmax(axis=1)", (8, 21, 512, 512), lambda x: x.softmax(1).argmax(1)
        ),
        resize_argmax(8),
        nms(5000),
        detect(32),
    ]


def cpu_cases() -> list[Case]:
    shape = (256, 1000)
    return [
        *(unary("sigmoid", torch.sigmoid, shape, dtype) for dtype in VALUE_TYPES),
        *(unary(name, function, shape) for name, function in ACTIVATIONS.items()),
        softmax(*shape),
        softmax(*shape, dtype=torch.uint8),
        softmax(25600, 10),
        softmax(1, 151936),
        softmax(1, 21, 128, 128, axis=1),
        roi_pool(256, 1000),
        roi_pool(64, 100),
        roi_align(2),
        softmax_top_k(256, 1000, 5),
        resize_argmax(1),
        nms(5000),
        detect(1),
    ]
