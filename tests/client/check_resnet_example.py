"""Sends the ResNet example's data through `opserve call`, and compares with PyTorch.

Needs numpy, torch and torchvision, and a running server:

    python tests/client/check_resnet_example.py build/bin/opserve 127.0.0.1:8001 opencl
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray

DATA = Path(__file__).resolve().parents[2] / "client/examples/resnet"


def load(name: str) -> torch.Tensor:
    return torch.from_numpy(np.load(DATA / f"{name}.npy"))


class Checker:
    def __init__(self, options: argparse.Namespace) -> None:
        self.command = [options.opserve, "--server", options.server, "call"]
        if options.pin:
            self.command += ["--backend", options.backend]
        self.backend = options.backend
        self.passed = True

    def expect(self, holds: bool, claim: str) -> None:
        print("ok  " if holds else "FAIL", claim)
        self.passed &= holds

    def call(self, model: str, **inputs: str) -> NDArray[Any]:
        files = [f"{name}={DATA / stem}.npy" for name, stem in inputs.items()]
        with tempfile.TemporaryDirectory() as folder:
            command = [*self.command, model, *files, "-o", f"y={folder}/y.npy"]
            printed = subprocess.check_output(command, text=True)
            y: NDArray[Any] = np.load(f"{folder}/y.npy")
        (backend,) = re.findall(r"^ran on (\S+),", printed, re.MULTILINE)
        self.expect(backend == self.backend, f"{model} ran on {backend}")
        return y

    def softmax(self) -> None:
        y = self.call("softmax", x="logits")
        expected = load("logits").double().softmax(-1).numpy()
        error = np.max(np.abs(y - expected) / expected)
        self.expect(y.shape == expected.shape, f"its shape is {y.shape}")
        self.expect(error <= 2e-5, f"its relative error is {error:.2g} (limit 2e-05)")

    def quantized_softmax(self) -> None:
        scale, zero_point = load("logits_scale").item(), load("logits_zero_point").item()
        y = self.call(f"softmax(x_scale={scale}, x_zero_point={zero_point})", x="logits_uint8")
        real = (load("logits_uint8").double() - zero_point) * scale
        steps = np.max(np.abs(y - 256 * real.softmax(-1).numpy()))
        self.expect(y.dtype == np.uint8, f"its type is {y.dtype}")
        self.expect(steps <= 1, f"its error is {steps:.2f} steps of 1/256 (limit 1)")

    def roi_pool(self, bins: int) -> None:
        model = f"roi_pool(pooled_h={bins}, pooled_w={bins}, spatial_scale=0.0625)"
        y = self.call(model, x="map", rois="boxes")
        expected = torchvision.ops.roi_pool(load("map"), load("boxes"), bins, 0.0625).numpy()
        same = y.shape == expected.shape and y.tobytes() == expected.tobytes()
        self.expect(same, f"its {y.size} values have torchvision's bits")


def main() -> int:
    parser = argparse.ArgumentParser(description="Compares the ResNet example with PyTorch.")
    parser.add_argument("opserve", help="the path of the opserve command")
    parser.add_argument("server", help="the server's address")
    parser.add_argument("backend", help="the back end that every response must name")
    parser.add_argument("--pin", action="store_true", help="ask for that back end in each request")
    checker = Checker(parser.parse_args())
    checker.softmax()
    checker.quantized_softmax()
    checker.roi_pool(bins=2)
    checker.roi_pool(bins=7)
    return 0 if checker.passed else 1


if __name__ == "__main__":
    sys.exit(main())
