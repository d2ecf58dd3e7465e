"""Measures the memory that one request takes on the CPU, with its inputs and outputs."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from kernel_timer import KernelTimer


def status_bytes(field: str) -> int:
    (kib,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kib)


def run_once(library: Path, model: str, tensors: dict[str, torch.Tensor]) -> int:
    timer = KernelTimer(library, "cpu", labelled=False)
    timer.measure("relu", {"x": torch.zeros(1), "y": torch.zeros(1)}, 1, 1)  # Opens the device.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = status_bytes("VmRSS")
    timer.measure(model, tensors, 1, 1)
    return status_bytes("VmHWM") - before


def peak_bytes(library: Path, model: str, tensors: dict[str, torch.Tensor]) -> int:
    """In a new process, since threads keep their scratch memory.

    The tensors reach it as shared memory, so they count once they are touched.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run_once, library, model, tensors).result()
