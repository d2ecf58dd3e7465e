"""A benchmark case: a model name, random inputs, and the same computation for each peer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import NormalDist
from typing import Any

import torch
import torchvision
from kernel_timer import TYPE_NAMES
from torch.nn import functional

Inputs = dict[str, torch.Tensor]
Function = Callable[..., Any]
Shape = tuple[int, ...]


@dataclass
class Case:
    family: str
    name: str
    model: str
    make_inputs: Callable[[], Inputs]
    in_torch: Function
    # The body of an ONNX graph, from the inputs' names to y0 and perhaps y1.
    in_onnx: str | None = None
    # What the results must be, where `in_torch` rounds more often than opserve may.
    expected: Function | None = None
    exact: bool = False  # The bits of torchvision on a CPU.
    tolerance: float = 2e-6
    index_axis: int | None = None  # Of x, along which an index among ties is as good as another.
    compiles: bool = True
    targets: dict[str, float] = field(default_factory=dict)  # See Result.speed_over.

    def aims(self, **targets: float) -> "Case":
        self.targets = targets
        return self


@dataclass
class Quantization:
    scale: float
    zero_point: int

    def decode(self, x: torch.Tensor) -> torch.Tensor:
        return (x.float() - self.zero_point) * self.scale

    def encode(self, y: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        limits = torch.iinfo(dtype)
        steps = torch.round(y / self.scale) + self.zero_point
        return steps.clamp(limits.min, limits.max).to(dtype)


LOGITS = {
    torch.uint8: Quantization(1 / 16, 128),
    torch.int8: Quantization(1 / 16, 0),
    torch.int16: Quantization(1 / 4096, 0),
}
PROBABILITIES = {
    torch.uint8: Quantization(1 / 256, 0),
    torch.int8: Quantization(1 / 256, -128),
    torch.int16: Quantization(1 / 32768, 0),
}
VALUE_TYPES = (torch.float32, torch.float16, torch.bfloat16, *LOGITS)

# In PyTorch, and in ONNX from the real `r` to the real `s`.
ACTIVATIONS: dict[str, tuple[Function, str]] = {
    "sigmoid": (torch.sigmoid, "s = Sigmoid(r)"),
    "tanh": (torch.tanh, "s = Tanh(r)"),
    "gelu": (functional.gelu, "s = Gelu(r)"),
    "gelu_tanh": (partial(functional.gelu, approximate="tanh"), 's = Gelu<approximate="tanh">(r)'),
    "elu": (functional.elu, "s = Elu(r)"),
    "selu": (functional.selu, "s = Selu(r)"),
    "silu": (functional.silu, "g = Sigmoid(r) s = Mul(r, g)"),
    "softplus": (functional.softplus, "s = Softplus(r)"),
    "log_sigmoid": (functional.logsigmoid, "n = Neg(r) p = Softplus(n) s = Neg(p)"),
    "mish": (functional.mish, "s = Mish(r)"),
    "exp": (torch.exp, "s = Exp(r)"),
    "relu": (torch.relu, "s = Relu(r)"),
    "leaky_relu": (functional.leaky_relu, "s = LeakyRelu(r)"),
    "hard_swish": (functional.hardswish, "s = HardSwish(r)"),
    "linear(alpha=2, beta=1) | silu | clip(max=6)": (
        lambda x: functional.silu(2 * x + 1).clamp(max=6),
        "a = Constant<value_float=2.0>() b = Constant<value_float=1.0>() "
        "c = Constant<value_float=6.0>() m = Mul(r, a) l = Add(m, b) g = Sigmoid(l) "
        "u = Mul(l, g) s = Min(u, c)",
    ),
}


def integers(name: str, *values: int) -> str:
    return f"{name} = Constant<value_ints={list(values)}>() "


def random_x(shape: Shape, dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point:
        return (3 * torch.randn(shape)).to(dtype)
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min, limits.max + 1, shape, dtype=dtype)


def with_attributes(model: str, attributes: str) -> str:
    return f"{model[:-1]}, {attributes})" if model.endswith(")") else f"{model}({attributes})"


def title(model: str, shape: Shape, dtype: torch.dtype) -> str:
    return f"{model} {TYPE_NAMES[dtype]} {'×'.join(map(str, shape))}"


def with_x_scale(model: str, dtype: torch.dtype) -> str:
    q = LOGITS.get(dtype)
    return with_attributes(model, f"x_scale={q.scale}, x_zero_point={q.zero_point}") if q else model


def decoded(x: torch.Tensor) -> torch.Tensor:
    return LOGITS[x.dtype].decode(x) if x.dtype in LOGITS else x


def onnx_coding(operator: str, source: str, target: str, q: Quantization, name: str) -> str:
    return (
        f"{target}_scale = Constant<value=float {{{q.scale}}}>() "
        f"{target}_zero = Constant<value={name.lower()} {{{q.zero_point}}}>() "
        f"{target} = {operator}({source}, {target}_scale, {target}_zero) "
    )


def onnx_decoded(dtype: torch.dtype) -> str:
    if q := LOGITS.get(dtype):
        return onnx_coding("DequantizeLinear", "x", "r", q, TYPE_NAMES[dtype])
    return "r = Identity(x) "


def on_reals(
    family: str, model: str, shape: Shape, dtype: torch.dtype, function: Function, onnx: str
) -> Case:
    """From x to a y of its type. Peers dequantize integers first, and quantize their results."""
    case = Case(
        family,
        title(model, shape, dtype),
        with_x_scale(model, dtype),
        lambda: {"x": random_x(shape, dtype)},
        function,
        f"{onnx_decoded(dtype)} {onnx} y0 = Identity(s)",
        expected=lambda x, *others: function(x.float(), *others).to(dtype),
    )
    if dtype in LOGITS:
        q = (PROBABILITIES if model.startswith(("sigmoid", "softmax")) else LOGITS)[dtype]
        case.model = with_attributes(case.model, f"y_scale={q.scale}, y_zero_point={q.zero_point}")
        case.in_torch = lambda x, *others: q.encode(function(decoded(x), *others), dtype)
        case.expected = None
        encode = onnx_coding("QuantizeLinear", "s", "y0", q, TYPE_NAMES[dtype])
        case.in_onnx = f"{onnx_decoded(dtype)} {onnx} {encode}"
    return case


def activation(name: str, shape: Shape, dtype: torch.dtype = torch.float32) -> Case:
    return on_reals("activation", name, shape, dtype, *ACTIVATIONS[name])


def softmax(
    shape: Shape, dtype: torch.dtype = torch.float32, axis: int = -1, log: bool = False
) -> Case:
    model = ("log_softmax" if log else "softmax") + ("" if axis == -1 else f"(axis={axis})")
    function = partial(torch.log_softmax if log else torch.softmax, dim=axis)
    onnx = f"s = {'Log' if log else ''}Softmax<axis={axis}>(r)"
    case = on_reals("softmax", model, shape, dtype, function, onnx)
    if case.expected:  # PyTorch's own float32 sum drifts in long lines.
        case.expected = lambda x: function(x.double()).to(dtype)
    return case


def selection(
    shape: Shape,
    k: int | None,
    dtype: torch.dtype = torch.float32,
    axis: int = -1,
    after_softmax: bool = False,
) -> Case:
    """top_k, or without `k` argmax. Peers rank integers as they are, where they can."""
    where = [] if axis == -1 else [f"axis={axis}"]
    steps = [("softmax", where)] if after_softmax else []
    steps.append(("top_k", [f"k={k}", *where]) if k else ("argmax", where))
    model = " | ".join(f"{name}({', '.join(given)})" if given else name for name, given in steps)

    def in_torch(x: torch.Tensor) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
        x = decoded(x).softmax(axis) if after_softmax else x
        if not k:
            return x.argmax(axis)
        values, indices = x.topk(k, axis)
        return decoded(values), indices

    onnx = "s = Identity(x) "
    if after_softmax:
        onnx = f"{onnx_decoded(dtype)} s = Softmax<axis={axis}>(r) "
    if k:
        onnx += integers("k", k) + f"v, y1 = TopK<axis={axis}>(s, k) y0 = Cast<to=1>(v)"
    else:
        onnx += f"y0 = ArgMax<axis={axis}, keepdims=0>(s)"
    return Case(
        "top_k" if k else "argmax",
        title(model, shape, dtype),
        with_x_scale(model, dtype),
        lambda: {"x": random_x(shape, dtype)},
        in_torch,
        onnx,
        expected=lambda x: in_torch(decoded(x).double()),
        index_axis=axis,
    )


def random_boxes(count: int) -> torch.Tensor:
    """32 to 512 pixels a side, in an image of 1088×800."""
    sides = 32 + 480 * torch.rand(count, 2)
    corners = torch.rand(count, 2) * (torch.tensor([1088, 800]) - sides)
    return torch.cat([corners, corners + sides], dim=1)


def on_map(
    model: str, shape: Shape, dtype: torch.dtype, nhwc: bool, function: Function, onnx: str
) -> Case:
    """`shape`, `function` and `onnx` (from `m` to `p`) have channels first."""
    family = model.partition("(")[0]
    if not nhwc:
        return on_reals(
            family, model, shape, dtype, function, f"m = Identity(r) {onnx} s = Identity(p)"
        )
    return on_reals(
        family,
        with_attributes(model, "layout=nhwc"),
        (shape[0], *shape[2:], shape[1]),
        dtype,
        lambda x, *rois: function(x.permute(0, 3, 1, 2), *rois).permute(0, 2, 3, 1).contiguous(),
        f"m = Transpose<perm=[0, 3, 1, 2]>(r) {onnx} s = Transpose<perm=[0, 2, 3, 1]>(p)",
    )


def pooling(
    channels: int,
    boxes: int,
    ratio: int | None = None,
    dtype: torch.dtype = torch.float32,
    nhwc: bool = False,
    bins: int = 7,
    stride: int = 16,
) -> Case:
    """roi_align with a sampling `ratio`, else roi_pool, on the image's map at 1 / `stride`."""
    scale = 1 / stride
    if ratio is None:
        model = "roi_pool("
        pool = partial(torchvision.ops.roi_pool, output_size=bins, spatial_scale=scale)
        onnx = f"p = MaxRoiPool<pooled_shape=[{bins}, {bins}], spatial_scale={scale}>(m, rois)"
    else:
        model = f"roi_align(sampling_ratio={ratio}, aligned=true, "
        pool = partial(
            torchvision.ops.roi_align,
            output_size=bins,
            spatial_scale=scale,
            sampling_ratio=ratio,
            aligned=True,
        )
        onnx = (
            f"{integers('parts', 1, 4)} {integers('flat', -1)}"
            "first, corners = Split<axis=1>(rois, parts) whole = Cast<to=7>(first) "
            f"images = Reshape(whole, flat) p = RoiAlign<output_height={bins}, output_width={bins},"
            f" sampling_ratio={ratio}, spatial_scale={scale}>(m, corners, images)"
        )
    case = on_map(
        f"{model}pooled_h={bins}, pooled_w={bins}, spatial_scale={scale})",
        (1, channels, 800 // stride, 1088 // stride),
        dtype,
        nhwc,
        # In a narrower type, torchvision would round the boxes too.
        lambda x, rois: pool(x.float(), rois).to(x.dtype),
        onnx,
    )
    make_x = case.make_inputs
    case.make_inputs = lambda: make_x() | {"rois": functional.pad(random_boxes(boxes), (1, 0))}
    operator = "roi_pool" if ratio is None else f"roi_align(sampling_ratio={ratio})"
    tensor = case.name.rpartition(") ")[2] + (" nhwc" if nhwc else "")
    case.name = f"{operator} {tensor}, {boxes} boxes to {bins}×{bins}"
    case.exact, case.tolerance, case.compiles = ratio is None, 2e-3, False
    return case


def resize(
    shape: Shape,
    side: int,
    dtype: torch.dtype = torch.float32,
    nhwc: bool = False,
    argmax: bool = False,
) -> Case:
    model = f"resize(height={side}, width={side})"
    enlarge = partial(functional.interpolate, size=(side, side), mode="bilinear")
    onnx = integers("sizes", *shape[:2], side, side) + 'p = Resize<mode="linear">(m, , , sizes)'
    case = on_map(model, shape, dtype, nhwc, enlarge, onnx)
    case.tolerance = 2e-3
    if not argmax:
        return case

    def in_torch(x: torch.Tensor) -> torch.Tensor:
        return enlarge(decoded(x).permute(0, 3, 1, 2) if nhwc else decoded(x)).argmax(1)

    operator, _, tensor = case.name.rpartition(") ")
    model = f"{operator}) | argmax(axis={3 if nhwc else 1})"
    first = "m = Transpose<perm=[0, 3, 1, 2]>(r)" if nhwc else "m = Identity(r)"
    return Case(
        "resize | argmax",
        f"resize | argmax {tensor}{' nhwc' if nhwc else ''} to {side}×{side}",
        with_x_scale(model, dtype),
        case.make_inputs,
        in_torch,
        f"{onnx_decoded(dtype)} {first} {onnx} y0 = ArgMax<axis=1, keepdims=0>(p)",
        expected=lambda x: in_torch(decoded(x).float()),
    )


def nms(count: int, threshold: float = 0.5) -> Case:
    return Case(
        "nms",
        f"nms(iou_threshold={threshold}), {count} boxes",
        f"nms(iou_threshold={threshold})",
        lambda: {"boxes": random_boxes(count), "scores": (1 + torch.randperm(count)) / count},
        partial(torchvision.ops.nms, iou_threshold=threshold),
        f"{integers('one', 1, -1, 4)} {integers('class', 1, 1, -1)} {integers('all', count)}"
        f"iou = Constant<value_floats=[{threshold}]>() b = Reshape(boxes, one) "
        "s = Reshape(scores, class) y0 = NonMaxSuppression(b, s, all, iou)",
        exact=True,
        compiles=False,
    )


def yolo_head(images: int, classes: int, anchors: int) -> Inputs:
    """About one anchor in twelve has a score over 0.25."""
    centres = 640 * torch.rand(images, 2, anchors)
    sides = 20 + 200 * torch.rand(images, 2, anchors)
    shift = math.log(3) + NormalDist().inv_cdf(1 - 1 / (12 * classes))
    scores = torch.sigmoid(torch.randn(images, classes, anchors) - shift)
    return {"x": torch.cat([centres, sides, scores], 1)}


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


def detect(images: int, classes: int = 80, anchors: int = 8400) -> Case:
    return Case(
        "detect",
        title("detect", (images, 4 + classes, anchors), torch.float32),
        "detect(head=yolov8, score_threshold=0.25, iou_threshold=0.45)",
        partial(yolo_head, images, classes, anchors),
        detect_in_torch,
        tolerance=1e-4,
        compiles=False,
    )
