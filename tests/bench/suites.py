"""Which cases run: those with a target, a sweep of random shapes, or pairs that show growth."""

import math
import random
from collections.abc import Callable
from functools import partial

import torch
from cases import (
    ACTIVATIONS,
    VALUE_TYPES,
    Case,
    Shape,
    activation,
    detect,
    nms,
    pooling,
    resize,
    selection,
    softmax,
)

CHAIN = "linear(alpha=2, beta=1) | silu | clip(max=6)"
IN_ARM_NN = ("sigmoid", "softplus")
WITHOUT_EXPONENTIAL = ("relu", "leaky_relu", "hard_swish")


def gpu_targets() -> list[Case]:
    def large(name: str, dtype: torch.dtype = torch.float32) -> Case:
        return activation(name, ((256 << 20) // dtype.itemsize,), dtype).aims(copy=0.95)

    return [
        *(large("sigmoid", dtype) for dtype in VALUE_TYPES),
        large("gelu"),
        large("mish", torch.float16),
        large(CHAIN),
        softmax((65536, 1000)).aims(copy=0.95),
        softmax((6553600, 10)).aims(copy=0.95),
        softmax((2048, 32000)).aims(copy=0.9),
        softmax((1, 151936)).aims(peer=4),
        softmax((8, 21, 512, 512), axis=1).aims(copy=0.9),
        selection((8, 21, 512, 512), None, axis=1, after_softmax=True).aims(peer=4.5),
        softmax((65536, 1000), torch.uint8).aims(peer=1.5),
        selection((65536, 1000), 5, after_softmax=True).aims(peer=15),
        selection((64, 151936), 50, after_softmax=True).aims(peer=5),
        pooling(256, 1000).aims(peer=4),
        pooling(256, 1000, ratio=2).aims(peer=3),
        pooling(256, 1000, ratio=0).aims(peer=3),
        nms(5000).aims(peer=5),
        detect(32).aims(peer=5),
        resize((8, 21, 65, 65), 520, argmax=True).aims(peer=5),
    ]


def cpu_targets() -> list[Case]:
    shape = (256, 1000)
    names = [name for name in ACTIVATIONS if name not in (CHAIN, *WITHOUT_EXPONENTIAL)]
    bytewise = activation("sigmoid", shape, torch.uint8).aims(peer=2)
    bytewise.family = "8-bit activation"
    return [
        *(activation(name, shape).aims(peer=1) for name in names if name not in IN_ARM_NN),
        *(activation(name, shape).aims(peer=1, armnn=15) for name in IN_ARM_NN),
        bytewise,
        softmax(shape).aims(peer=1.2, armnn=15),
        softmax(shape, torch.uint8).aims(peer=5),
        selection(shape, 5, after_softmax=True).aims(peer=5),
        pooling(256, 1000).aims(peer=8),
        pooling(256, 1000, ratio=2).aims(peer=6),
        nms(5000).aims(peer=5),
        detect(1).aims(peer=5),
        resize((1, 21, 65, 65), 520, argmax=True).aims(peer=5),
    ]


def growth(gpu: bool) -> list[Case]:
    """Each family holds one case, and then the same with ten times the input."""
    n = 16 if gpu else 1
    families: dict[str, Callable[[int], Case]] = {
        "gelu": lambda times: activation("gelu", (times * n * 200_000,)),
        "softmax, more rows": lambda times: softmax((times * n * 200, 1000)),
        "softmax, longer rows": lambda times: softmax((n * 8, times * 25_000)),
        "softmax, longer columns": lambda times: softmax((n, times * 100, 2000), axis=1),
        "top_k, more rows": lambda times: selection((times * n * 200, 1000), 5),
        "top_k, longer rows": lambda times: selection((n * 8, times * 25_000), 100),
        "top_k, larger k": lambda times: selection((n * 8, 25_000), times * 100),
        "roi_pool, more boxes": lambda times: pooling(64, times * 200),
        "roi_align, more channels": lambda times: pooling(times * 32, 400, ratio=2),
        "resize | argmax": lambda times: resize((times, 21, 33, 33), 260, argmax=True),
        "nms": lambda times: nms(times * 1000),
        "detect": lambda times: detect(times),
    }
    cases = []
    for family, make in families.items():
        for times in (1, 10):
            cases.append(make(times))
            cases[-1].family = family
    return cases


class Sweep:
    """Random cases, from a few elements up to `most`. Half of them are FP32."""

    def __init__(self, seed: int, most: int) -> None:
        self.random = random.Random(seed)
        self.most = most

    def cases(self, count: int) -> list[Case]:
        kinds: list[Callable[[], Case]] = [
            self.activation,
            self.softmax,
            self.top_k,
            self.pooling,
            self.softmax,
            self.argmax,
            partial(self.pooling, align=True),
            self.top_k,
            self.resize,
            self.suppression,
        ]
        return [kinds[i % len(kinds)]().aims(peer=0.9) for i in range(count)]

    def size(self, low: int, high: int) -> int:
        """Even on a logarithmic scale. Half are powers of two or their neighbours."""
        exponent = self.random.uniform(math.log2(low), math.log2(max(high, low)))
        size = round(2**exponent)
        if self.coin():
            size = 2 ** round(exponent) + self.random.randint(-1, 1)
        return max(min(size, high), low)

    def coin(self, chance: float = 0.5) -> bool:
        return self.random.random() < chance

    def dtype(self) -> torch.dtype:
        return torch.float32 if self.coin() else self.random.choice(VALUE_TYPES[1:])

    def lines(self) -> tuple[Shape, int]:
        length = self.size(2, 262_144)
        count = self.size(1, min(100_000, self.most // length))
        if self.coin(0.6):
            return (count, length), -1
        inner = self.size(2, count)
        outer = max(count // inner, 1)
        return ((length, inner), 0) if outer == 1 else ((outer, length, inner), 1)

    def activation(self) -> Case:
        return activation(self.random.choice(list(ACTIVATIONS)), self.lines()[0], self.dtype())

    def softmax(self) -> Case:
        shape, axis = self.lines()
        return softmax(shape, self.dtype(), axis, log=self.coin(0.2))

    def top_k(self) -> Case:
        shape, axis = self.lines()
        return selection(
            shape, self.size(1, min(1000, shape[axis])), self.dtype(), axis, self.coin()
        )

    def argmax(self) -> Case:
        shape, axis = self.lines()
        return selection(shape, None, self.dtype(), axis, self.coin(0.3))

    def pooling(self, align: bool = False) -> Case:
        channels = self.size(3, 1024)
        bins = self.random.choice((2, 7, 7, 14))
        boxes = self.size(1, min(5000, self.most // (2 * channels * bins * bins)))
        stride = self.random.choice([s for s in (8, 16, 32) if channels << 20 <= self.most * s * s])
        ratio = self.random.choice((0, 2)) if align else None
        return pooling(channels, boxes, ratio, self.dtype(), self.coin(0.3), bins, stride)

    def resize(self) -> Case:
        channels = self.size(3, 256)
        side = self.size(16, min(1024, math.isqrt(self.most // channels)))
        images = self.size(1, min(8, self.most // (channels * side * side)))
        cells = self.size(4, side)
        shape = (images, channels, cells, cells)
        return resize(shape, side, self.dtype(), self.coin(0.3), argmax=self.coin())

    def suppression(self) -> Case:
        if self.coin(0.7):
            return nms(self.size(1, 5000), self.random.choice((0.3, 0.5, 0.7)))
        classes, anchors = self.size(1, 80), self.size(100, 25_200)
        return detect(self.size(1, min(8, self.most // (classes * anchors))), classes, anchors)
