"""Times opserve's kernels beside their peers and a copy, on the same inputs, and checks them.

Data is on the device before timing starts. Each figure is the median of several rounds, and a
round is the mean of back-to-back runs, by the device's own clock on a GPU.
"""

import argparse
import dataclasses
import json
import os
import re
import sys
import time
import zlib
from pathlib import Path

import peers
import report
import suites
import torch
from cases import Case, Inputs
from kernel_timer import PROGRAMS, KernelTimer
from peak_memory import peak_bytes


def find_error(case: Case, inputs: Inputs, y: torch.Tensor, expected: torch.Tensor) -> str:
    """The bounds are the interface's, plus as much again for the peer's own error."""
    if y.dtype == torch.int64 and not case.exact:
        if (axis := case.index_axis) is not None:
            x = inputs["x"]
            y, expected = (i if i.dim() == x.dim() else i.unsqueeze(axis) for i in (y, expected))
            y, expected = (x.gather(axis, i.clamp(0, x.shape[axis] - 1)) for i in (y, expected))
        # Rounding can decide between interpolated values.
        differing = int((y != expected).sum())
        allowed = 1 + y.numel() // 1000 if axis is None else 0
        return f"{differing} indices differ" if differing > allowed else ""
    if case.exact:
        relative, absolute = 0.0, 0.0
    elif y.dtype.is_floating_point:
        relative, absolute = 4e-5 + 2 * torch.finfo(y.dtype).eps, case.tolerance
    else:
        relative, absolute = 0.0, 1.0 + (y.dtype == torch.int16) * round(4096 * case.tolerance)
    wrong = ~torch.isclose(y.float(), expected.float(), relative, absolute)
    return f"{int(wrong.sum())} values differ" if wrong.any() else ""


def expected_results(case: Case, inputs: Inputs, on_host: Inputs) -> list[torch.Tensor]:
    # torchvision's results on a GPU can differ from those on a CPU, which opserve promises.
    result = (case.expected or case.in_torch)(*(on_host if case.exact else inputs).values())
    results = result if isinstance(result, tuple) else (result,)
    device = next(iter(inputs.values())).device
    return [(y.float() if y.dtype == torch.float64 else y).to(device) for y in results]


def measure(
    case: Case, timers: list[KernelTimer], arguments: argparse.Namespace
) -> list[report.Result]:
    torch.manual_seed(arguments.seed + zlib.crc32(case.name.encode()))
    gpu = arguments.gpu
    device = torch.device("cuda" if gpu else "cpu")
    with device:
        inputs = case.make_inputs()
    on_host = {name: x.cpu() for name, x in inputs.items()}
    expected = expected_results(case, inputs, on_host)

    peers_us = {
        name: peers.time_us(run, gpu, arguments.rounds)
        for name in arguments.peers
        if (run := peers.PEERS[name](case, inputs))
    }
    copy = peers.copy(sum(tensor.nbytes for tensor in (*inputs.values(), *expected)), device)
    copy_us = peers.time_us(copy, gpu, arguments.rounds)

    if not gpu and torch.get_num_threads() > 1:
        time.sleep(0.3)  # The peers' threads spin for a while, on the cores that ours need.

    results = []
    outputs = {f"y{i}": torch.empty(y.shape, dtype=y.dtype) for i, y in enumerate(expected)}
    for timer in timers:
        repeats = peers.repeats_for(max(copy_us, min(peers_us.values()) / 10))
        ours = timer.measure(case.model, on_host | outputs, arguments.rounds, repeats)
        if ours is None:
            continue
        errors = [
            ours.error or find_error(case, inputs, y.to(wanted.device), wanted)
            for y, wanted in zip(outputs.values(), expected, strict=True)
        ]
        results.append(
            report.Result(
                case.family,
                case.name,
                timer.name,
                # On a GPU, the host prepares one request while the device runs another.
                ours.kernel_us + (0 if gpu else ours.prepare_us),
                ours.prepare_us,
                copy_us,
                peers_us,
                case.targets,
                "; ".join(filter(None, errors)),
            )
        )
        if arguments.growth and not gpu:
            results[-1].peak_bytes = peak_bytes(timer.library, case.model, on_host | outputs)
    return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backends", nargs="+", help="cpu, or any of the GPU back ends")
    suite = parser.add_mutually_exclusive_group()
    suite.add_argument("--sweep", type=int, metavar="COUNT", help="random shapes, not the targets")
    suite.add_argument("--growth", action="store_true", help="pairs with ten times the input")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument(
        "--peers",
        nargs="+",
        choices=peers.PEERS,
        help="all that run on the device by default; compiling takes seconds for each case",
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="writes every figure here")
    parser.add_argument("--chart", type=Path, help="draws the first back end's ratios here")
    parser.add_argument(
        "--library",
        nargs="+",
        type=Path,
        default=[PROGRAMS / "kernel_timer.so"],
        help="several builds can be compared in one run",
    )
    arguments = parser.parse_args()
    arguments.gpu = "cpu" not in arguments.backends
    if not arguments.gpu and len(arguments.backends) > 1:
        parser.error("cpu has its own cases and peers; run it alone")
    usual = ["compiled"] if arguments.gpu else ["compiled", "onnxruntime", "armnn"]
    arguments.peers = list(dict.fromkeys(["eager", *(arguments.peers or usual)]))
    return arguments


def choose_cases(arguments: argparse.Namespace) -> list[Case]:
    if arguments.sweep:
        most = 1 << (25 if arguments.gpu else 21)
        cases = suites.Sweep(arguments.seed, most).cases(arguments.sweep)
    elif arguments.growth:
        cases = suites.growth(arguments.gpu)
    else:
        cases = suites.gpu_targets() if arguments.gpu else suites.cpu_targets()
    return [case for case in cases if re.search(arguments.only, case.name)]


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    peers.keep_freed_memory()
    timers = [
        KernelTimer(path, backend, labelled=len(arguments.library) > 1)
        for backend in arguments.backends
        for path in arguments.library
    ]
    results: list[report.Result] = []
    try:
        for case in choose_cases(arguments):
            results += measure(case, timers, arguments)
    except KeyboardInterrupt:
        print("Interrupted: these are the cases so far.\n")

    report.print_table(results)
    (report.print_growth if arguments.growth else report.print_summary)(results)
    setting = {timer.name: timer.device for timer in timers} | peers.VERSIONS
    setting["peers on"] = torch.cuda.get_device_name() if arguments.gpu else "the CPU"
    print("", *(f"{name}: {value}" for name, value in setting.items()), sep="\n")
    if arguments.json:
        figures = [dataclasses.asdict(result) for result in results]
        arguments.json.write_text(json.dumps({"setting": setting, "results": figures}, indent=1))
    if arguments.chart:
        first = [result for result in results if result.backend == timers[0].name]
        report.draw_chart(first, timers[0].device, arguments.chart)
    sys.exit(any(result.error for result in results))


if __name__ == "__main__":
    main()
