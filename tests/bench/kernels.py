"""Times opserve's kernels beside PyTorch and a copy, on the same inputs, and checks the results.

Data is on the device before timing starts. Each figure is the median of several rounds, and a
round is the mean of back-to-back runs, by the device's own clock on a GPU.
"""

import argparse
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
from cases import Case, cpu_cases, gpu_cases
from kernel_timer import KernelTimer

ROUNDS = 5
REPEATS = 20


def time_us(run: Callable[[], object], device: str) -> float:
    def one_round() -> float:
        if device == "cpu":
            start = time.perf_counter()
            for _ in range(REPEATS):
                run()
            return 1e6 * (time.perf_counter() - start) / REPEATS
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        begin.record()
        for _ in range(REPEATS):
            run()
        end.record()
        end.synchronize()
        return 1e3 * float(begin.elapsed_time(end)) / REPEATS

    run()
    return statistics.median(one_round() for _ in range(ROUNDS))


def copy_us(moved_bytes: int, device: str) -> float:
    """The time of a copy that reads and writes `moved_bytes` in all."""
    source = torch.rand(moved_bytes // 8, device=device)
    target = torch.empty_like(source)
    return time_us(lambda: target.copy_(source), device)


def check(case: Case, y: torch.Tensor, expected: torch.Tensor) -> None:
    """The bounds are the interface's, plus as much again for the peer's own error."""
    y = y.to(expected.device)
    if case.exact:
        relative, absolute = 0.0, 0.0
    elif y.dtype == torch.int64:  # Indices may differ where rounding decides a tie.
        assert (y != expected).float().mean() < 1e-3, f"{case.name}: the indices differ"
        return
    elif y.dtype.is_floating_point:
        relative, absolute = 4e-5 + 2 * torch.finfo(y.dtype).eps, case.tolerance
    else:
        relative, absolute = 0.0, 1.0
    torch.testing.assert_close(y.float(), expected.float(), rtol=relative, atol=absolute)


def report(case: Case, timers: list[KernelTimer], device: str, devices: set[str]) -> None:
    inputs = {name: tensor.cpu() for name, tensor in case.make_inputs().items()}
    on_device = [tensor.to(device) for tensor in inputs.values()]
    # torchvision's results on a GPU can differ from those on a CPU, which opserve promises.
    result = case.peer(*(inputs.values() if case.exact else on_device))
    expected = result if isinstance(result, tuple) else (result,)
    peer = time_us(lambda: case.peer(*on_device), device)
    copy = copy_us(sum(tensor.nbytes for tensor in (*on_device, *expected)), device)

    for timer in timers:
        outputs = {
            f"y{i}": torch.zeros(y.shape, dtype=y.dtype, device="cpu")
            for i, y in enumerate(expected)
        }
        ours = timer.measure(case.model, inputs | outputs, ROUNDS, REPEATS)
        if ours is None:
            continue
        for y, wanted in zip(outputs.values(), expected, strict=True):
            check(case, y, wanted)
        devices.add(f"{timer.backend}: {ours.device}")
        print(
            f"| {case.name} | {timer.backend} | {ours.kernel_us:.1f} | {ours.prepare_us:.0f} "
            f"| {copy:.1f} | {copy / ours.kernel_us:.1%} | {peer:.1f} "
            f"| {peer / ours.kernel_us:.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+", help="cpu, or any of the GPU back ends")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument(
        "--library",
        nargs="+",
        type=Path,
        default=[Path(__file__).parents[2] / "build/bin/kernel_timer.so"],
        help="several builds can be compared in one run",
    )
    arguments = parser.parse_args()
    device = "cpu" if "cpu" in arguments.backends else "cuda"
    if device == "cpu" and len(arguments.backends) > 1:
        parser.error("cpu has its own cases and peer; run it alone")

    torch.manual_seed(0)
    torch.set_default_device(device)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    timers = [KernelTimer(path, name) for name in arguments.backends for path in arguments.library]
    devices: set[str] = set()
    print("| Case | Back end | Kernels, µs | Host, µs | Copy, µs | Of copy | Peer, µs | × peer |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for case in cpu_cases() if device == "cpu" else gpu_cases():
        if re.search(arguments.only, case.name):
            report(case, timers, device, devices)

    where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print("", *sorted(devices), sep="\n")
    print(f"Peer: PyTorch {torch.__version__}, torchvision {torchvision.__version__}, on {where}")


if __name__ == "__main__":
    main()
